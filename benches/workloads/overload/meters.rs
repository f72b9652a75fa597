//! Counters that tasks update and the main thread reads. A process takes one sample.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// What has started and not ended.
pub static IN_FLIGHT: Gauge = Gauge {
    level: AtomicUsize::new(0),
    peak: AtomicUsize::new(0),
};
/// What has been completed.
pub static DONE: Counter = Counter::new();

pub struct Gauge {
    level: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    pub fn raise(&self) {
        let level = self.level.fetch_add(1, Relaxed) + 1;
        self.peak.fetch_max(level, Relaxed);
    }

    pub fn lower(&self) {
        self.level.fetch_sub(1, Relaxed);
    }

    /// The highest level since the last call.
    pub fn take_peak(&self) -> f64 {
        self.peak.swap(self.level.load(Relaxed), Relaxed) as f64
    }
}

pub struct Counter(AtomicUsize);

impl Counter {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Returns the count before.
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, Relaxed)
    }

    pub fn get(&self) -> f64 {
        self.0.load(Relaxed) as f64
    }

    /// Sleeps for `time`, and returns the additions a second meanwhile.
    pub fn rate_over(&self, time: Duration) -> f64 {
        let (started, before) = (Instant::now(), self.get());
        thread::sleep(time);
        (self.get() - before) / started.elapsed().as_secs_f64()
    }
}

pub fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

pub fn sleep_until(due: Instant) {
    thread::sleep(due.saturating_duration_since(Instant::now()));
}

/// Memory that is resident, since every page has been written.
pub fn scratch(bytes: usize) -> Vec<u8> {
    std::hint::black_box(vec![1; bytes])
}
