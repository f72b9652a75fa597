//! When a thief leaves a P alone.
//!
//! Tiny tasks that all wake each other run several times slower when split between CPUs, because
//! each wake is then a cache miss. Independent groups of them run faster. The two look alike from
//! outside, so a thief tries. If its loot soon stops to wait for the others, it waits longer before
//! the next try.

use std::time::{Duration, Instant};

use super::proc::Proc;

/// For how long a thief watches a P before it decides.
const GLANCE: Duration = Duration::from_micros(1);
/// A try was worth it if it kept the thief busy for this long.
const WORTHWHILE: Duration = Duration::from_micros(200);
/// Or if each task taken led to this many polls, and they ran to their end.
const POLLS_PER_TASK: u64 = 4;
/// The most refusals between two tries.
const MAX_RESTRAINT: u8 = 63;

/// One thief's recent luck.
#[derive(Default)]
pub(super) struct Manners {
    /// It has asked a P to put a batch in the global queue.
    pub(super) asked: bool,
    /// It has decided on a try, and has no task from it yet.
    trying: bool,
    /// The last try that brought work, until it is judged.
    last: Option<Try>,
    restraint: u8,
    refusals: u8,
}

/// The thief's counts when it got its tasks.
struct Try {
    at: Instant,
    taken: u64,
    polls: u64,
    finished: u64,
}

impl Try {
    fn was_worthwhile(&self, thief: &Proc) -> bool {
        let polls = thief.counters.polls.get() - self.polls;
        let finished = thief.counters.finished.get() - self.finished;
        (finished >= self.taken && polls >= POLLS_PER_TASK * self.taken)
            || self.at.elapsed() >= WORTHWHILE
    }
}

impl Manners {
    /// Whether to leave `victim` its tasks for now.
    pub(super) fn spares(&mut self, thief: &Proc, victim: &Proc) -> bool {
        if let Some(last) = self.last.take() {
            self.restraint = match last.was_worthwhile(thief) {
                true => self.restraint / 4,
                false => (4 * self.restraint + 3).min(MAX_RESTRAINT),
            };
        }
        if self.trying || !races_through_short_queue(victim) {
            return false;
        }
        self.trying = self.refusals >= self.restraint;
        self.refusals = if self.trying { 0 } else { self.refusals + 1 };
        !self.trying
    }

    pub(super) fn found_work(&mut self, thief: &Proc) {
        self.asked = false;
        if std::mem::take(&mut self.trying) {
            self.last = Some(Try {
                at: Instant::now(),
                taken: thief.stealer.len() as u64 + 1,
                polls: thief.counters.polls.get(),
                finished: thief.counters.finished.get(),
            });
        }
    }
}

/// Tasks that yield are independent, so their polls are not counted.
fn races_through_short_queue(proc: &Proc) -> bool {
    const MIN_POLLS: u64 = 2;
    const GLANCES_TO_DRAIN: u64 = 20;
    let counters = &proc.counters;
    let progress = || counters.polls.get().saturating_sub(counters.yields.get());
    let (before, start) = (progress(), Instant::now());
    while start.elapsed() < GLANCE {
        std::hint::spin_loop();
    }
    let polls = progress().saturating_sub(before);
    // A thief that lost its CPU meanwhile has measured nothing.
    start.elapsed() < 2 * GLANCE
        && polls >= MIN_POLLS
        && proc.stealer.len() as u64 <= polls * GLANCES_TO_DRAIN
}
