//! Any system, with nothing but the standard library. Probes answer that they cannot tell, and
//! requests that would only make things faster do nothing.

pub mod sandbox;
pub mod signals;
mod thread;

use std::time::Instant;

pub use thread::Thread;

use crate::{Resident, Shortage};

/// The number of CPUs.
pub fn count_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// As [`count_cpus`].
pub fn estimate_cpus() -> usize {
    count_cpus()
}

/// Counts the CPUs again and again.
#[derive(Clone, Copy, Debug)]
pub struct CpuCounter(());

impl CpuCounter {
    /// Always gives one.
    pub fn new() -> Option<Self> {
        Some(Self(()))
    }

    /// `None` if the system does not say.
    pub fn count(&self) -> Option<usize> {
        std::thread::available_parallelism().ok().map(usize::from)
    }
}

/// False: [`fence_all_threads`] may not be used.
pub fn register_for_fences() -> bool {
    false
}

/// False: no thread has passed a fence.
pub fn fence_all_threads() -> bool {
    false
}

/// Does nothing.
pub fn tighten_timer_slack() {}

/// Does nothing.
pub fn become_ordinary() {}

/// Zero: sleeps are not counted.
pub fn sleeps_for_reports() -> i64 {
    0
}

/// `None`: what would die with the calling thread is unknown.
pub fn owns_resources() -> Option<bool> {
    None
}

impl Resident {
    /// `None`: it is unknown.
    pub fn now() -> Option<Self> {
        None
    }
}

impl Shortage {
    /// `None`: no limit is known.
    pub fn now() -> Option<Self> {
        None
    }
}

/// Names a thread's arena. No thread has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arena(());

impl Arena {
    /// `None`: the heap cannot be swept.
    pub fn current() -> Option<Self> {
        None
    }
}

/// One pass over an arena.
#[derive(Debug)]
pub struct Sweep(());

impl Sweep {
    /// `None`: the heap cannot be swept.
    pub fn new(_: Arena) -> Option<Self> {
        None
    }

    /// False: nothing is left.
    pub fn step(&mut self, _deadline: Instant) -> bool {
        false
    }

    /// Does nothing.
    pub fn abandon(&mut self) {}
}
