//! What the schedulers count.

use std::sync::PoisonError;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use unstall_sysmon::Stall;

use super::histogram::Buckets;
use super::multi::Allowance;

/// A count with one writer at a time, which therefore needs no read-modify-write.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// Pairs with `get`, so that a reader who sees a task finished also sees it spawned.
    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.0.load(Relaxed) + amount, Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

/// What one P has done.
#[derive(Default)]
pub(crate) struct ProcCounters {
    pub(crate) polls: Counter,
    pub(crate) spawned: Counter,
    pub(crate) finished: Counter,
    pub(crate) steals: Counter,
    pub(crate) netpolls: Counter,
    /// Tasks that I/O or timers woke.
    pub(crate) wakeups: Counter,
    pub(crate) parks: Counter,
    pub(crate) unparks: Counter,
    pub(crate) batches: Buckets,
    pub(crate) busy: Stopwatch,
}

/// Adds up busy spells, the present one included. The clock is read under the lock, so that the
/// total never falls and never grows faster than time.
#[derive(Default)]
pub(crate) struct Stopwatch(std::sync::Mutex<(Duration, Option<Instant>)>);

impl Stopwatch {
    fn with<R>(&self, f: impl FnOnce(&mut Duration, &mut Option<Instant>) -> R) -> R {
        let (total, since) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        f(total, since)
    }

    pub(crate) fn start(&self) {
        self.with(|_, since| _ = since.get_or_insert_with(Instant::now));
    }

    pub(crate) fn stop(&self) {
        self.with(|total, since| *total += since.take().map_or(Duration::ZERO, |t| t.elapsed()));
    }

    pub(crate) fn total(&self) -> Duration {
        self.with(|total, since| *total + since.map_or(Duration::ZERO, |t| t.elapsed()))
    }
}

impl ProcCounters {
    pub(crate) fn note_parked(&self) {
        self.busy.stop();
        self.parks.add(1);
    }

    pub(crate) fn note_unparked(&self) {
        self.busy.start();
        self.unparks.add(1);
    }

    pub(crate) fn note_batch(&self, tasks: usize) {
        if tasks > 0 {
            self.wakeups.add(tasks as u64);
            self.batches.add_alone(tasks as u64);
        }
    }
}

/// What was done without a P.
#[derive(Default)]
pub(crate) struct SharedCounters {
    pub(super) spawned: AtomicU64,
    pub(super) finished: AtomicU64,
    /// Tasks that I/O or timers woke while no P was free.
    pub(crate) overdue: AtomicU64,
    pub(crate) handoffs_blocked: AtomicU64,
    pub(crate) handoffs_long: AtomicU64,
    pub(crate) handoffs_voluntary: AtomicU64,
    /// Polls that ran in a lane from their start.
    pub(crate) polls_aside: AtomicU64,
    pub(crate) cap_hits: AtomicU64,
}

impl SharedCounters {
    pub(crate) fn note_finished(&self) {
        self.finished.fetch_add(1, Release);
    }

    pub(crate) fn note_spawned(&self, tasks: usize) {
        self.spawned.fetch_add(tasks as u64, Relaxed);
    }

    pub(crate) fn note_overdue(&self, tasks: usize, with_new_task: bool) {
        self.note_spawned(usize::from(with_new_task));
        self.overdue
            .fetch_add(tasks as u64 + u64::from(with_new_task), Relaxed);
    }

    pub(crate) fn note_handoff(&self, allowance: Allowance) {
        let counter = match allowance {
            Allowance::Lane(Stall::Long) => &self.handoffs_long,
            Allowance::Lane(_) => &self.handoffs_blocked,
            Allowance::Waiting | Allowance::InPlace => &self.handoffs_voluntary,
        };
        counter.fetch_add(1, Relaxed);
    }
}
