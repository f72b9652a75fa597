//! Threads that cannot be seen into. None seems to use the CPU, so every long poll passes for a
//! blocked one, and is handed off.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::ThreadState;

/// A thread of this process.
#[derive(Clone, Copy, Debug)]
pub struct Thread(i32);

impl Thread {
    /// The calling thread.
    pub fn current() -> Self {
        static NEXT: AtomicI32 = AtomicI32::new(1);
        thread_local!(static ID: i32 = NEXT.fetch_add(1, Relaxed));
        Self(ID.with(|id| *id))
    }

    /// `None`: a thread is known only to itself.
    pub fn of<T>(_: &JoinHandle<T>) -> Option<Self> {
        None
    }

    /// A number that no other running thread has.
    pub fn id(&self) -> i32 {
        self.0
    }

    /// Zero, even once it has exited.
    pub fn cpu_time(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    pub(crate) fn state(&self) -> Option<ThreadState> {
        None
    }

    /// `None`: it is unknown.
    pub fn time_queued(&self) -> Option<Duration> {
        None
    }

    /// False: it is unknown.
    pub fn waits_for_lock(&self) -> bool {
        false
    }

    /// Does nothing.
    pub fn lengthen_slice(&self) {}

    /// Does nothing.
    pub fn shorten_slice(&self) {}

    /// Does nothing.
    pub fn restore_slice(&self) {}
}
