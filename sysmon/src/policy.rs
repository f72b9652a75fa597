//! When a poll has stalled, and should lose its P. Reads no clock and makes no system call.
//!
//! A poll seen at two looks in a row is probed, and is one of:
//!
//! | Its thread is | Verdict | Action |
//! |---|---|---|
//! | asleep | blocked | Hand off if anything waits, and after 10 ms regardless |
//! | using CPU | long, from 1 ms of it | The same |
//! | runnable, but not running | starved | Nothing: another thread would make it worse |
//!
//! The poll's [`Lane`](crate::Lane) may still refuse.

use std::time::Duration;

use unstall_os::{Probe, ThreadState};

use crate::observation::{Intent, Observation, PollId};
use crate::pace::{Findings, Pace, Rest};
use crate::tuning::{FAST_TICK, LONG, SLOW_TICK, STUCK_AFTER, TICK};
use crate::{Stall, Usage};

/// What the policy may ask of a scheduler. An index is one into [`Observation::procs`], at the last
/// observation. No method may run user code.
pub trait Scheduler {
    /// Looks at the thread that holds the P.
    fn probe(&mut self, index: usize) -> Option<Probe>;

    /// Whether that thread, which is asleep, waits for a lock.
    fn waits_for_lock(&mut self, index: usize) -> bool;

    /// Gives the P to another thread. False if a limit forbids that, unless `past_limits`.
    fn hand_off(&mut self, index: usize, stall: Stall, past_limits: bool) -> bool;

    /// Polls for I/O and timers, because no worker has.
    fn poll_network(&mut self);
}

/// The monitor's memory between looks.
#[derive(Debug)]
pub struct Policy {
    suspects: Vec<Option<Suspect>>,
    pace: Pace,
    skipped_last: bool,
    /// The count of netpolls, and when it last moved.
    netpolls: (u64, Option<Duration>),
}

/// A poll that was in progress at the last look.
#[derive(Clone, Copy, Debug)]
struct Suspect {
    poll: PollId,
    first_seen: Duration,
    /// The time and CPU clock at the first probe.
    baseline: Option<(Duration, Duration)>,
    /// The CPU clock at the latest probe, and since when it has stood there.
    still: (Duration, Duration),
    /// The stall for which a handoff was refused.
    refused: Option<Stall>,
}

impl Suspect {
    fn new(poll: PollId, now: Duration) -> Self {
        Self {
            poll,
            first_seen: now,
            baseline: None,
            still: (Duration::MAX, now),
            refused: None,
        }
    }

    /// Where the poll's time has gone, as far as probes can tell.
    fn usage(&mut self, now: Duration, probe: Probe) -> Usage {
        let wall = now - self.first_seen;
        if probe.cpu != self.still.0 {
            self.still = (probe.cpu, now);
        }
        let (probed_at, cpu_then) = *self.baseline.get_or_insert((now, probe.cpu));
        let used = probe.cpu.saturating_sub(cpu_then);
        let is_asleep = match probe.state {
            ThreadState::Asleep => true,
            ThreadState::Runnable => false,
            // Blocked and starved look alike then, so it takes longer to say. A loop of short sleeps
            // uses some CPU, but very little.
            ThreadState::Unknown => {
                now - self.still.1 >= SLOW_TICK / 2 || wall >= STUCK_AFTER && used < wall / 100
            }
        };
        if is_asleep {
            return Usage {
                wall,
                ..Usage::default()
            };
        }
        // Before the first probe it is assumed to have run as it has since.
        let share = used
            .div_duration_f64((now - probed_at).max(FAST_TICK))
            .min(1.0);
        let cpu = used + (probed_at - self.first_seen).min(TICK).mul_f64(share);
        Usage {
            wall,
            cpu,
            queued: wall.saturating_sub(cpu),
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            suspects: Vec::new(),
            pace: Pace::new(),
            skipped_last: false,
            netpolls: (0, None),
        }
    }
}

impl Policy {
    /// Acts on `seen`, and says when to look again. `now` is the time since any fixed start.
    pub fn step(
        &mut self,
        now: Duration,
        seen: &Observation,
        scheduler: &mut impl Scheduler,
    ) -> Rest {
        // Never twice running, or an overloaded machine would get no handoffs at all.
        let skip = self.pace.overslept(now) && !self.skipped_last;
        self.skipped_last = skip;
        let all_idle = seen.procs.iter().all(|proc| !proc.busy);
        if seen.netpolls != self.netpolls.0 {
            self.netpolls = (seen.netpolls, Some(now));
        }
        let is_unpolled = self.netpolls.1.is_none_or(|at| now - at >= TICK / 2);
        if !seen.poller_attended && (all_idle || is_unpolled) {
            scheduler.poll_network();
        }
        let mut found = Findings {
            all_idle,
            helpless: !all_idle,
            ..Findings::default()
        };
        self.suspects.resize(seen.procs.len(), None);
        for (index, (proc, slot)) in seen.procs.iter().zip(&mut self.suspects).enumerate() {
            let anything_waits = proc.backlog || seen.shared_backlog || !seen.poller_attended;
            let suspect = match slot {
                Some(suspect) if Some(suspect.poll) == proc.poll => suspect,
                _ => {
                    *slot = proc.poll.map(|poll| Suspect::new(poll, now));
                    found.helpless = false;
                    // Woken because a poll may hold others up: it is a suspect already.
                    found.wants_second_look |=
                        self.pace.was_dozing() && anything_waits && slot.is_some();
                    continue;
                }
            };
            let age = now - suspect.first_seen;
            found.helpless &= suspect.refused.is_some() && age >= SLOW_TICK;
            if skip {
                suspect.still.1 = now;
            }
            if skip || age < FAST_TICK / 2 {
                continue;
            }
            let stall = match proc.intent {
                Intent::Async if !seen.handoff => None,
                Intent::Async => scheduler.probe(index).and_then(|probe| {
                    let is_first = suspect.baseline.is_none();
                    let stall = suspect.usage(now, probe).classify(Duration::ZERO, LONG);
                    // The second probe shows how fast it computes.
                    found.wants_second_look |=
                        is_first && stall.is_none() && anything_waits && age >= TICK;
                    stall
                }),
                Intent::Blocking | Intent::Waiting => Some(Stall::Blocked),
            };
            let Some(mut stall) = stall.filter(|_| anything_waits || age >= SLOW_TICK) else {
                continue;
            };
            if stall == Stall::Blocked && proc.intent == Intent::Async {
                let was_locked = suspect.refused == Some(Stall::Locked);
                if was_locked || scheduler.waits_for_lock(index) {
                    stall = Stall::Locked;
                }
            }
            // A nested `block_on` may be waiting for a queued task, so the limits yield to it, slowly.
            let tasks_wait = proc.backlog || seen.shared_backlog;
            let past_limits = proc.intent == Intent::Waiting && tasks_wait && age >= STUCK_AFTER;
            if scheduler.hand_off(index, stall, past_limits) {
                found.handed_off |= stall != Stall::Long;
                found.helpless = false;
            } else {
                suspect.refused = Some(stall);
            }
        }
        self.pace.next(now, found)
    }
}
