//! Keeps the records from which stalls are expected, and times polls for them.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use unstall_os::Thread;
use unstall_sysmon::tuning::FAST_TICK;
use unstall_sysmon::{History, Stall, TypeRecord};
use unstall_task::{Polled, Runnable, TaskList};

use super::Worker;
use crate::scheduler::poll;

/// Types that share a slot share a record. That is rare, and only makes the guesses worse.
const SLOT_BITS: u32 = 12;

/// A record for each type of future, spawn location and number of the poll. They are hints, so a lost
/// update does no harm.
pub(super) struct TypeRecords {
    /// Until the first stall, polls skip the records.
    is_in_use: AtomicBool,
    slots: Box<[AtomicU8]>,
}

impl Default for TypeRecords {
    fn default() -> Self {
        Self {
            is_in_use: AtomicBool::new(false),
            slots: (0..1 << SLOT_BITS).map(|_| AtomicU8::new(0)).collect(),
        }
    }
}

impl TypeRecords {
    #[inline(always)]
    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    #[inline]
    fn slot(&self, type_key: usize, history: History) -> &AtomicU8 {
        let hash = (type_key as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - SLOT_BITS);
        &self.slots[(hash as usize + usize::from(history.polls())) % self.slots.len()]
    }

    /// How the next poll of `task` is expected to stall.
    #[inline]
    pub(super) fn expects(&self, task: &Runnable) -> Option<Stall> {
        let history = history_of(task);
        history.expects(|| TypeRecord::from_bits(self.slot(task.type_key(), history).load(Relaxed)))
    }

    /// Notes how a poll went that began with `history`.
    #[inline]
    pub(super) fn note(&self, type_key: usize, history: History, outcome: Option<Stall>) {
        if outcome.is_some() && !self.is_in_use() {
            self.is_in_use.store(true, Relaxed);
        }
        if history.is_new() {
            let slot = self.slot(type_key, history);
            let before = slot.load(Relaxed);
            let after = TypeRecord::from_bits(before).after(outcome).to_bits();
            // Healthy types never write, so their line stays in every cache.
            if after != before {
                slot.store(after, Relaxed);
            }
        }
    }
}

#[inline(always)]
pub(super) fn history_of(task: &Runnable) -> History {
    History::from_bits(task.notes().history)
}

#[inline(always)]
pub(super) fn update_history(task: &mut Runnable, change: impl FnOnce(History) -> History) {
    task.update_notes(|notes| notes.history = change(History::from_bits(notes.history)).to_bits());
}

/// A thread's CPU clock, which costs a system call, and when it was last read.
#[derive(Default)]
pub(super) struct CpuClock(Cell<Option<(Duration, Duration)>>);

impl CpuClock {
    /// The most that it can show at `now`. It is read again only if that may be far off.
    pub(super) fn at_most(&self, thread: &Thread, now: Duration) -> Duration {
        let recent = self.0.get().filter(|(at, _)| now - *at < FAST_TICK / 2);
        let (at, cpu) = recent.unwrap_or_else(|| (now, thread.cpu_time().unwrap_or_default()));
        self.0.set(Some((at, cpu)));
        cpu + (now - at)
    }
}

impl Worker {
    /// Polls `task`, and adds to the records what sysmon made of the poll, or else what `judge` does.
    #[inline(always)]
    pub(super) fn poll_and_record(
        &self,
        task: Runnable,
        list: &Arc<TaskList>,
        judge: impl Fn() -> Option<Stall>,
    ) -> Polled {
        let (status, type_key, history) = (self.status(), task.type_key(), history_of(&task));
        let mut judged = None;
        status.begin(&task);
        let polled = poll::run(task, list, |task| {
            let outcome = *judged.insert(status.verdict().or_else(&judge));
            update_history(task, |history| history.after(outcome));
        });
        // Sysmon has recorded its own verdict.
        if status.verdict().is_none() {
            (self.scheduler.records).note(type_key, history, judged.unwrap_or_else(judge));
        }
        status.end();
        polled
    }

    /// While tasks wait in the long lane, sysmon's looks are too coarse to say which may pass them.
    #[cold]
    pub(super) fn poll_timed(
        &self,
        task: Runnable,
        list: &Arc<TaskList>,
        long_from: Duration,
    ) -> Polled {
        let (thread, start) = (self.thread(), self.scheduler.now());
        let before = self.cpu_clock.at_most(thread, start);
        // Wall time alone would convict a short poll that lost its CPU.
        let has_computed = || {
            thread
                .cpu_time()
                .is_some_and(|cpu| cpu >= before + long_from)
        };
        let judge =
            || (self.scheduler.now() - start >= long_from && has_computed()).then_some(Stall::Long);
        self.poll_and_record(task, list, judge)
    }
}
