//! Thread probes, fences, time slices, memory and limits, for each system.
//!
//! The system is chosen here and nowhere else. `fallback` has the same API as `linux`, and needs
//! only the standard library. Building with `--cfg unstall_fallback` selects it on Linux too.

mod filters;
mod probe;
#[cfg_attr(all(target_os = "linux", not(unstall_fallback)), path = "linux/mod.rs")]
#[cfg_attr(
    any(not(target_os = "linux"), unstall_fallback),
    path = "fallback/mod.rs"
)]
mod sys;

pub use probe::{Probe, Prober, ThreadState};
// By name, so that a system which lacks an item does not build.
pub use sys::{
    Arena, CpuCounter, Sweep, Thread, become_ordinary, count_cpus, estimate_cpus,
    fence_all_threads, owns_resources, register_for_fences, sandbox, signals, sleeps_for_reports,
    tighten_timer_slack,
};

/// The process's memory that is in RAM, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Resident {
    /// All of it.
    pub total: u64,
    /// The part that no file backs: heap and stacks.
    pub private: u64,
}

/// A limit that the process is close to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// Its cgroup, or an ancestor, uses over 80% of its memory, without what can be reclaimed.
    Memory,
    /// Over 75% of its soft limit of descriptors is in use.
    Descriptors,
}

/// Has `f` called when `main` returns or `process::exit` is called.
pub fn at_exit(f: extern "C" fn()) {
    // SAFETY: this is its declaration in standard C, and it has no precondition.
    unsafe extern "C" {
        safe fn atexit(f: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(f);
}
