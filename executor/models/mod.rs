//! What loom needs to run the executor: stand-ins for the kernel and for the crates whose atomics it
//! cannot see, and the models of everything outside `multi`.
//!
//! Each stand-in orders no more than the real thing does, or it would hide a missing fence.

#![allow(dead_code, reason = "only the models use some of it")]

pub(crate) mod deque;
#[cfg(test)]
#[path = "external.rs"]
mod loom_external;
#[cfg(test)]
#[path = "tasks.rs"]
mod loom_tasks;
#[cfg(test)]
#[path = "threads.rs"]
mod loom_threads;
#[cfg(test)]
#[path = "upkeep.rs"]
mod loom_upkeep;
mod poller;

use std::sync::Mutex;
use std::task::Waker;

use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::AcqRel;

pub(crate) use poller::{Poller, Standby};

/// Stands in for `atomic_waker`'s, each of whose calls is a read-modify-write of one word.
#[derive(Default)]
pub(crate) struct AtomicWaker {
    word: AtomicUsize,
    waker: Mutex<Option<Waker>>,
}

impl AtomicWaker {
    fn swap(&self, waker: Option<Waker>) -> Option<Waker> {
        self.word.fetch_add(1, AcqRel);
        std::mem::replace(&mut self.waker.lock().unwrap(), waker)
    }

    pub(crate) fn register(&self, waker: &Waker) {
        self.swap(Some(waker.clone()));
    }

    pub(crate) fn take(&self) -> Option<Waker> {
        self.swap(None)
    }

    pub(crate) fn wake(&self) {
        self.take().into_iter().for_each(Waker::wake);
    }
}

#[cfg(test)]
pub(crate) fn config() -> crate::Config {
    crate::Config {
        stack_size: Some(unstall_primitives::model::STACK),
        events_per_wait: 1,
        ..crate::Config::default()
    }
}
