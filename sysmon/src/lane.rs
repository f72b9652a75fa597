//! How many stalled polls of one kind may run without a P.
//!
//! An extra thread is worth having only if it lets short work through, or makes more polls finish.
//!
//! | Lane | Width at first | Then |
//! |---|---|---|
//! | Long | One for each P | The same: more threads add no CPU |
//! | Blocked | Two for each P, doubling while none finishes | What [`Width`] finds to pay |
//! | Locked | Two for each P | What [`Width`] finds to pay |
//!
//! When nothing finishes at all, the polls in flight may be waiting for one that is queued. They then
//! count as *stuck*, and the lane makes room for as many again.

use std::fmt;
use std::time::Duration;

use crate::Stall;
use crate::tuning::{FAST_TICK, LONG, MAX_LONG_PER_PROC, STUCK_AFTER, TICK};
use crate::width::Width;

/// Why a stalled poll got no thread of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// Long polls already use every CPU.
    Cpus,
    /// More blocked polls at once would finish no more of them.
    NoGain,
    /// The limit on blocked or blocking threads.
    Threads,
    /// The cgroup's memory limit is near.
    Memory,
    /// The limit on open descriptors is near.
    Descriptors,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpus => "long polls already use every CPU",
            Self::NoGain => "more blocked polls at once would finish no sooner",
            Self::Threads => "the limit on threads was reached",
            Self::Memory => "the memory limit is near",
            Self::Descriptors => "the limit on descriptors is near",
        })
    }
}

/// What a lane needs to know of its executor.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// The number of Ps.
    pub procs: usize,
    /// The poll holds a P, so short work may be waiting for it.
    pub holds_proc: bool,
    /// A socket has woken a task since a long poll last finished.
    pub serves_io: bool,
}

/// The polls of one kind that run without a P. It reads no clock: `now` counts from any fixed start.
#[derive(Debug)]
pub struct Lane {
    stall: Stall,
    in_flight: usize,
    /// How many of those were in flight at `stuck_since`.
    stuck: usize,
    stuck_since: Duration,
    /// When a poll last finished, or the lane last began to fill or made room.
    progress_at: Duration,
    /// How long it has lately been usual to wait for the next poll to finish.
    usual_wait: Duration,
    /// The CPU time of recent polls.
    usual_cpu: Duration,
    width: Option<Width>,
}

impl Lane {
    /// An empty lane.
    pub fn new(stall: Stall) -> Self {
        Self {
            stall,
            in_flight: 0,
            stuck: 0,
            stuck_since: Duration::ZERO,
            progress_at: Duration::ZERO,
            usual_wait: Duration::ZERO,
            usual_cpu: Duration::MAX,
            width: None,
        }
    }

    /// How many polls it has.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Whether it may widen within milliseconds, with no poll finishing.
    pub fn is_ramping(&self) -> bool {
        self.width.as_ref().is_some_and(Width::is_ramping)
    }

    /// Takes one more poll, which must later [`finish`](Self::finish) or [`cancel`](Self::cancel).
    ///
    /// # Errors
    ///
    /// If another thread would not help.
    pub fn admit(&mut self, now: Duration, demand: Demand) -> Result<(), Limit> {
        self.begin_burst(now);
        if self.in_flight >= self.room(now, demand) {
            self.width.iter_mut().for_each(|width| width.note_full(now));
            if now - self.progress_at >= STUCK_AFTER.max(2 * self.usual_wait) {
                (self.stuck, self.stuck_since, self.progress_at) = (self.in_flight, now, now);
            }
            if self.in_flight >= self.room(now, demand) {
                return Err(match self.stall {
                    Stall::Long => Limit::Cpus,
                    Stall::Blocked | Stall::Locked => Limit::NoGain,
                });
            }
        }
        self.in_flight += 1;
        Ok(())
    }

    /// Takes a poll that has its thread already, whatever the width.
    pub fn add(&mut self, now: Duration) {
        self.begin_burst(now);
        self.in_flight += 1;
    }

    fn begin_burst(&mut self, now: Duration) {
        if self.in_flight == 0 {
            if now - self.progress_at >= STUCK_AFTER {
                // What was learnt of the last burst says little about this one.
                *self = Self::new(self.stall);
            }
            self.progress_at = now;
        }
    }

    fn room(&mut self, now: Duration, demand: Demand) -> usize {
        let procs = demand.procs;
        let with_stuck = |width: usize| width.max(self.stuck) + self.stuck;
        if self.stall == Stall::Long {
            // Only a server that has stopped answering is worth the memory of many long polls.
            let per_proc = match (demand.holds_proc, demand.serves_io) {
                (false, _) => 2,
                (true, false) => 3,
                (true, true) => MAX_LONG_PER_PROC,
            };
            return with_stuck(procs).min(procs * per_proc);
        }
        let is_for_locks = self.stall == Stall::Locked;
        let width = (self.width).get_or_insert_with(|| Width::new(2 * procs, is_for_locks, now));
        with_stuck(width.get().max(procs))
    }

    /// Takes back an admission that led to no poll.
    pub fn cancel(&mut self) {
        self.in_flight -= 1;
        self.stuck = self.stuck.min(self.in_flight);
    }

    /// A poll that was admitted at `began` has ended, having used `cpu` if that is known. One that
    /// did not stall after all says nothing about how fast the others finish.
    pub fn finish(&mut self, now: Duration, began: Duration, cpu: Option<Duration>, procs: usize) {
        let was_stuck = began < self.stuck_since && self.stuck > 0;
        let (latency, gap) = (now - began, now - self.progress_at);
        if latency >= FAST_TICK {
            // Long polls share the CPUs, and so finish in waves. Blocked ones that waited for each
            // other finish together, and that wait must not lengthen the next.
            let wait = if self.stall == Stall::Long {
                latency
            } else {
                gap
            };
            self.usual_wait = wait.max(self.usual_wait / 4 * 3);
            if let Some(width) = self.width.as_mut().filter(|_| !was_stuck) {
                // Only a poll that began on a P has no CPU time. It ran unseen for up to two looks.
                let latency = latency + cpu.map_or(2 * TICK, |_| Duration::ZERO);
                width.note_finished(now, latency, self.in_flight - self.stuck, procs);
            }
        }
        // Short polls that were sent here by mistake must not draw in ever shorter ones.
        if let Some(cpu) = cpu.filter(|cpu| *cpu >= LONG / 2) {
            self.usual_cpu = match self.usual_cpu {
                Duration::MAX => cpu,
                usual => (usual * 7 + cpu) / 8,
            };
        }
        self.progress_at = now;
        self.stuck -= usize::from(was_stuck);
        self.cancel();
    }

    /// The CPU time from which a poll belongs in the long lane, while tasks wait there. Only a poll
    /// that is much shorter than theirs may pass them. Otherwise tasks that are all near [`LONG`]
    /// would fall on either side of it by chance, and be served unequally.
    pub fn long_from(&self) -> Duration {
        (self.usual_cpu / 4).clamp(FAST_TICK, LONG)
    }
}
