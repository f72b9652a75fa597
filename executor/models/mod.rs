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

pub(crate) use poller::{Poller, Standby};

#[cfg(test)]
pub(crate) fn config() -> crate::Config {
    crate::Config {
        stack_size: Some(unstall_primitives::model::STACK),
        events_per_wait: 1,
        ..crate::Config::default()
    }
}
