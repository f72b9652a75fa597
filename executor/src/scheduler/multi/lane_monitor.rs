//! Sysmon's part in the lanes: it starts their threads, and checks what their polls are doing.

use std::sync::Arc;
use std::time::Duration;

use unstall_os::{Shortage, Thread, ThreadState};
use unstall_sysmon::tuning::{FAST_TICK, LONG, RAMP_STEP, SLOW_TICK, STUCK_AFTER};
use unstall_sysmon::{Limit, Stall};

use super::lanes::STALLS;
use super::{Multi, Remote};

/// What the pool knows a lane's duty by. No P has this number.
const LANE_DUTY: usize = usize::MAX;

#[derive(Default)]
pub(super) struct LaneMonitor {
    /// The shortage that was found at the last check, and when to check again.
    shortage: Option<Limit>,
    next_check: Duration,
    /// The long polls' CPU clocks at the last review, and when to make the next.
    clocks: Vec<(Arc<Remote>, Option<Duration>)>,
    next_review: Duration,
}

impl LaneMonitor {
    /// Finds out whether the process is near a limit, before a thread is added for a stall.
    pub(super) fn check_limits(&mut self, scheduler: &Multi) {
        if scheduler.now() >= self.next_check {
            let shortage = Shortage::now().map(|shortage| match shortage {
                Shortage::Memory => Limit::Memory,
                Shortage::Descriptors => Limit::Descriptors,
            });
            self.set_shortage(
                scheduler,
                shortage,
                if shortage.is_some() { SLOW_TICK } else { LONG },
            );
        }
    }

    /// A lane may be counting on that thread, so its tasks go back to the Ps.
    pub(super) fn note_refused_thread(&mut self, scheduler: &Multi) {
        self.set_shortage(scheduler, Some(Limit::Threads), STUCK_AFTER);
    }

    fn set_shortage(&mut self, scheduler: &Multi, shortage: Option<Limit>, lasts: Duration) {
        if std::mem::replace(&mut self.shortage, shortage) != shortage {
            scheduler.lanes.set_shortage(shortage);
        }
        self.next_check = scheduler.now() + lasts;
    }

    /// Returns how soon to call again, if tasks wait in a lane.
    pub(super) fn tend(&mut self, scheduler: &Arc<Multi>) -> Option<Duration> {
        if scheduler.lanes.queued() == 0 {
            self.clocks.clear();
            return None;
        }
        let mut is_growing = false;
        if !scheduler.shutdown.has_begun() {
            if scheduler.now() >= self.next_review {
                self.next_review = scheduler.now() + SLOW_TICK;
                self.check_limits(scheduler);
                self.review_long_polls(scheduler);
                // Idle threads join a lane without sysmon, which has then seen none of their polls.
                if let Some(oldest) = scheduler.lanes.polls(Stall::Blocked).first() {
                    move_if_locked(scheduler, &oldest.remote);
                }
            }
            for stall in STALLS {
                is_growing |= self.grow(scheduler, stall);
            }
        }
        if self.shortage.is_some() || scheduler.has_starved_lane() || scheduler.shutdown.has_begun()
        {
            scheduler
                .shared
                .global
                .extend(scheduler.lanes.take_queued());
            scheduler.announce();
        }
        Some(match is_growing {
            true => FAST_TICK,
            false if scheduler.lanes.is_ramping() => RAMP_STEP,
            false => SLOW_TICK,
        })
    }

    /// A poll that computed and then blocked must not keep the long lane from the CPUs, nor from a task
    /// that it waits for.
    fn review_long_polls(&mut self, scheduler: &Multi) {
        let earlier = std::mem::take(&mut self.clocks);
        for poll in scheduler.lanes.polls(Stall::Long) {
            let Some(thread) = poll.remote.status.thread() else {
                continue;
            };
            let cpu = thread.cpu_time();
            let has_not_run = (earlier.iter())
                .any(|(remote, then)| Arc::ptr_eq(remote, &poll.remote) && *then == cpu);
            if has_not_run
                && thread
                    .probe()
                    .is_some_and(|probe| probe.state != ThreadState::Runnable)
            {
                let to = if thread.waits_for_lock() {
                    Stall::Locked
                } else {
                    Stall::Blocked
                };
                scheduler.change_lane(&poll.remote, Stall::Long, to);
            }
            self.clocks.push((poll.remote, cpu));
        }
    }

    /// Starts a thread for each P at most, if the lane wants more. True if it may want more soon.
    fn grow(&mut self, scheduler: &Arc<Multi>, stall: Stall) -> bool {
        let (pool, procs) = (&scheduler.shared.blocking, scheduler.procs.count());
        for _ in 0..procs {
            if !scheduler.admit_thread(stall) {
                return false;
            }
            self.check_limits(scheduler);
            if self.shortage.is_some() || !is_ready_to_grow(scheduler, stall) {
                scheduler.cancel_thread(stall);
                return true;
            }
            let _ = pool.assign(LANE_DUTY, scheduler.lane_duty(stall));
            if pool.add_thread(&scheduler.handle()).is_err() {
                if pool.withdraw_last(LANE_DUTY) {
                    scheduler.cancel_thread(stall);
                }
                self.note_refused_thread(scheduler);
                return false;
            }
        }
        true
    }
}

/// Blocked polls get their threads only as fast as they really block. So a burst that first allocates
/// or computes stays within the CPUs, and shows what it needs before more of it starts.
fn is_ready_to_grow(scheduler: &Multi, stall: Stall) -> bool {
    let (latest, starting) = scheduler.lanes.latest(stall);
    if starting > scheduler.procs.count() {
        return false;
    }
    let Some(remote) = latest.filter(|_| stall != Stall::Long) else {
        return true;
    };
    let Some(thread) = remote.status.thread() else {
        return true;
    };
    if thread
        .probe()
        .is_some_and(|probe| probe.state == ThreadState::Runnable)
    {
        // An endless one must not keep the lane from growing.
        return scheduler.lanes.age_of(&remote, scheduler.now()) >= SLOW_TICK;
    }
    stall != Stall::Blocked || !move_if_locked(scheduler, &remote)
}

/// Moves a poll out of the blocked lane if it waits for a lock, and says whether it does.
fn move_if_locked(scheduler: &Multi, remote: &Arc<Remote>) -> bool {
    let is_locked = remote.status.thread().is_some_and(Thread::waits_for_lock);
    if is_locked {
        scheduler.note_verdict(remote, Stall::Locked);
        scheduler.change_lane(remote, Stall::Blocked, Stall::Locked);
    }
    is_locked
}
