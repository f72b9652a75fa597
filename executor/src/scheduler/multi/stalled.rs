//! How a poll comes to run without a P, and what its thread does afterwards.
//!
//! There are three ways: sysmon evicts it, it steps aside because it is about to block, or its task is
//! expected to stall and goes to a lane. The last saves its neighbours the wait for sysmon.

use std::cell::Cell;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use unstall_sysmon::tuning::{FAST_TICK, LONG, WAKE_COST};
use unstall_sysmon::{Intent, Limit, Stall, Usage};
use unstall_task::{Polled, Runnable};

use super::{Allowance, Multi, Remote, Worker};
use crate::blocking::Duty;
use crate::hooks::Handoff;
use crate::upkeep::Host;

/// How the poll in progress lost its P.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Without {
    Evicted,
    SteppedAside,
    /// It never had one.
    InLane(Stall),
}

/// By a hash of its call site: the last `block_in_place` there was slow.
#[derive(Default)]
pub(super) struct SlowSites([AtomicBool; 32]);

impl Multi {
    pub(super) fn report(&self, remote: &Remote, handoff: Handoff) {
        if let Some((hooks, thread)) = self.shared.hooks().zip(remote.status.thread()) {
            hooks.handoff(thread.id(), handoff);
        }
    }

    /// Takes the P from `remote`, if it is in user code and `still_wanted`, and finds it another
    /// thread. The caller starts that if it is missing.
    pub(super) fn evict(
        self: &Arc<Self>,
        remote: &Arc<Remote>,
        allowance: Allowance,
        past_limits: bool,
        still_wanted: impl FnOnce() -> bool,
    ) -> Result<(), Limit> {
        // Both come first, since the thread undoes them as soon as it sees that it was evicted.
        self.enlist(remote, allowance, true, past_limits)?;
        let computing = remote.status.thread().filter(|_| allowance.is_long());
        computing.inspect(|thread| thread.lengthen_slice());
        self.report(remote, Handoff::Begun);
        if let Some(core) = remote.revoker.repossess(still_wanted) {
            self.counters.note_handoff(allowance);
            let _ = self.reassign(core);
        } else {
            self.report(remote, Handoff::Withdrawn);
            computing.inspect(|thread| thread.restore_slice());
            self.withdraw(remote);
        }
        Ok(())
    }

    /// The duty of a thread that has been admitted to a lane.
    pub(super) fn lane_duty(self: &Arc<Self>, stall: Stall) -> Duty {
        let scheduler = Arc::downgrade(self);
        Box::new(move || {
            let scheduler = scheduler.upgrade().expect("its threads keep it alive");
            Worker::serve(scheduler, |worker| {
                let first = worker.scheduler.begin_queued(&worker.remote, stall);
                worker.serve_lane(first, stall, false);
            });
        })
    }

    /// Has idle threads take the tasks that wait in a lane, and sysmon see to those that are left.
    fn staff_lane(self: &Arc<Self>, stall: Stall) {
        while self.lanes.queued() > 0 && self.admit_thread(stall) {
            if !self
                .shared
                .blocking
                .assign_to_idle(|| self.lane_duty(stall))
            {
                self.cancel_thread(stall);
                return self.wake_sysmon();
            }
        }
        if self.lanes.queued() > 0 {
            self.watch_lanes();
        }
    }

    /// Queues a task that is expected to stall, as [`queue_in_lane`](Self::queue_in_lane) does, and
    /// sees that it gets a thread.
    #[cold]
    pub(super) fn defer(
        self: &Arc<Self>,
        task: Runnable,
        stall: Stall,
        is_next: bool,
        proc_is_free: bool,
    ) -> Option<Runnable> {
        let refused = self.queue_in_lane(task, stall, is_next, proc_is_free);
        if refused.is_none() {
            self.staff_lane(stall);
        }
        refused
    }
}

impl Worker {
    /// Whether the poll in progress has no P.
    #[inline(always)]
    pub(super) fn is_without_proc(&self) -> bool {
        self.holder.is_taken() || self.without.get().is_some()
    }

    /// For a task that a poll without a P has woken. A consumer that computes for long must not wait
    /// behind all of its producers, where on tokio it would run next.
    #[cold]
    pub(super) fn offer_to_lane(&self, task: Runnable) -> Option<Runnable> {
        let scheduler = &self.scheduler;
        let is_long = self.without.get() == Some(Without::InLane(Stall::Long))
            || self.status().verdict() == Some(Stall::Long);
        match scheduler.records.expects(&task) {
            Some(Stall::Long) if is_long => scheduler.defer(task, Stall::Long, true, false),
            _ => Some(task),
        }
    }

    /// After a poll that lost its P. The thread stays in that poll's lane while tasks wait there.
    #[cold]
    pub(super) fn finish_without_proc(&self, polled: Polled) {
        let was_evicted = self.without.take() == Some(Without::Evicted);
        let (allowance, next) = self.settle(polled, was_evicted, None);
        if let Allowance::Lane(stall) = allowance {
            // It may have changed lanes since it was given a long slice.
            self.serve_lane(next, stall, was_evicted);
        }
    }

    fn settle(
        &self,
        polled: Polled,
        was_evicted: bool,
        cpu: Option<Duration>,
    ) -> (Allowance, Option<Runnable>) {
        let scheduler = &self.scheduler;
        let goes_on = !scheduler.shutdown.has_begun();
        let again = match polled {
            Polled::Done => {
                scheduler.counters.note_finished();
                scheduler.end_if_drained();
                None
            }
            Polled::Idle => None,
            Polled::Again(task) => match scheduler.records.expects(&task).filter(|_| goes_on) {
                // This thread is about to look at its own lane, and is the likeliest to take it.
                Some(stall) => scheduler.queue_in_lane(task, stall, false, false),
                None => Some(task),
            },
        };
        if let Some(task) = again {
            scheduler.shared.global.extend([task]);
            scheduler.announce();
        }
        let finished = scheduler.finish_stalled(&self.remote, was_evicted, cpu, goes_on);
        if scheduler.lanes.queued() > 0 {
            super::lanes::STALLS
                .into_iter()
                .for_each(|stall| scheduler.staff_lane(stall));
        }
        finished
    }

    /// Polls `first`, and then the tasks that its lane gives this thread.
    fn serve_lane(&self, first: Option<Runnable>, mut stall: Stall, mut may_be_lengthened: bool) {
        let (mut next, mut is_lengthened) = (first, false);
        while let Some(task) = next {
            if is_lengthened != (stall == Stall::Long) || std::mem::take(&mut may_be_lengthened) {
                is_lengthened = stall == Stall::Long;
                match is_lengthened {
                    true => self.thread().lengthen_slice(),
                    false => self.thread().restore_slice(),
                }
            }
            let (polled, cpu) = self.poll_in_lane(task, stall);
            let (allowance, following) = self.settle(polled, false, cpu);
            next = following;
            if let Allowance::Lane(latest) = allowance {
                stall = latest;
            }
        }
        if is_lengthened || may_be_lengthened {
            self.thread().restore_slice();
        }
    }

    /// Polls a task, and times it to see whether it still stalls. Also returns its CPU time.
    fn poll_in_lane(&self, task: Runnable, stall: Stall) -> (Polled, Option<Duration>) {
        let (scheduler, thread) = (&self.scheduler, self.thread());
        if scheduler.shutdown.has_begun() {
            // A P drops it.
            return (Polled::Again(task), None);
        }
        self.without.set(Some(Without::InLane(stall)));
        scheduler.counters.polls_aside.fetch_add(1, Relaxed);
        scheduler.handle().note_use();
        // Only procfs tells waiting for a CPU from sleeping. It costs as much as a short poll, so it is
        // read only once a long one has spent time off the CPU.
        let is_in_doubt = stall == Stall::Long && self.was_off_cpu.get();
        let time_queued = || is_in_doubt.then(|| thread.time_queued()).flatten();
        let (queued, start) = (time_queued(), scheduler.now());
        let (before, used) = (self.cpu_clock.at_most(thread, start), Cell::new(None));
        let judge = || {
            let wall = scheduler.now() - start;
            let cpu = thread.cpu_time().unwrap_or_default().saturating_sub(before);
            used.set(Some(cpu));
            self.was_off_cpu.set(wall >= cpu + LONG);
            let queued = match (stall, queued.zip(time_queued())) {
                (_, Some((then, now))) => now - then,
                (Stall::Long, None) => wall,
                // The polls without a P share the CPUs.
                _ => cpu * (scheduler.lanes.count(|_| true) / scheduler.procs.count()) as u32,
            };
            let long_from = scheduler.lanes.long_from().unwrap_or(LONG);
            match (Usage { wall, cpu, queued }).classify(FAST_TICK, long_from) {
                Some(Stall::Blocked) if stall == Stall::Locked => Some(stall),
                outcome => outcome,
            }
        };
        let polled = self.poll_and_record(task, scheduler.shared.list(0), judge);
        self.without.set(None);
        (polled, used.get())
    }

    /// From user code that is about to block: gives the P to another thread now, if the limit allows.
    pub(crate) fn step_aside(&self) {
        let scheduler = &self.scheduler;
        let Some(core) = self.reclaim() else { return };
        let allowance = match self.status().is_in_place() {
            true => Allowance::InPlace,
            false => Allowance::Waiting,
        };
        if scheduler
            .enlist(&self.remote, allowance, false, false)
            .is_err()
        {
            return self.holder.lend(core);
        }
        self.without.set(Some(Without::SteppedAside));
        scheduler.counters.note_handoff(allowance);
        scheduler.report(&self.remote, Handoff::Begun);
        if scheduler.reassign(core) {
            scheduler
                .shared
                .blocking
                .ask_for_thread(&scheduler.handle());
        }
    }

    /// Inside `block_in_place`, with tasks queued on this P. The call may be about to wait for them, so
    /// they go to a spare worker, or else the P goes to another thread.
    #[cold]
    pub(super) fn release_queued_tasks(&self) {
        let scheduler = &self.scheduler;
        if !scheduler.idle.has_spare_worker() {
            return self.step_aside();
        }
        if let Some(mut core) = self.reclaim() {
            let has_tasks = core.queue.demote_next() || !core.queue.is_empty();
            self.holder.lend(core);
            if has_tasks {
                scheduler.announce();
            }
        }
    }

    /// Runs `f` and keeps the P, which is free if `f` is short. Sysmon steps in if it is not, and
    /// then the next call from `site` lets the P's tasks go at once.
    #[inline]
    pub(crate) fn block_in_place<R>(&self, site: &Location<'_>, f: impl FnOnce() -> R) -> R {
        let (scheduler, sites) = (&self.scheduler, &self.scheduler.slow_sites.0);
        let was_slow =
            &sites[std::ptr::from_ref(site).addr() / size_of::<Location<'_>>() % sites.len()];
        let mut start = None;
        let result = self.status().declare(Intent::Blocking, || {
            if was_slow.load(Relaxed) || self.is_without_proc() {
                self.release_queued_tasks();
                start = Some(scheduler.now());
            }
            f()
        });
        if start.is_some() || self.is_without_proc() {
            // A call that waited for another thread at all takes longer than this.
            let is_slow = start.is_none_or(|start| scheduler.now() - start >= WAKE_COST / 4);
            was_slow.store(is_slow, Relaxed);
        }
        result
    }
}
