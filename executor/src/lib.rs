//! The schedulers, threads and blocking pool of the unstall runtime. Programs use it through `unstall`.
//!
//! Each module imports only those above it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `config` | The settings, once checked |
//! | [`hooks`] | How an observer, such as diagnostics, sees tasks and threads |
//! | `driver` | The poller and the timers |
//! | `threads` | Starting, parking and joining threads |
//! | `upkeep` | Giving memory back, and following the CPUs |
//! | `blocking` | The pool of threads, which runs blocking jobs and the schedulers' duties |
//! | `scheduler` | The multi-threaded and current-thread schedulers, and that of a `LocalSet` |
//! | `runtime` | The public types and functions |
//!
//! `threads`, `upkeep` and `blocking` each reach the executor that they serve through a trait, `Host`.

mod blocking;
mod config;
mod driver;
pub mod hooks;
#[cfg(unstall_loom)]
#[path = "../models/mod.rs"]
mod models;
mod runtime;
mod scheduler;
mod threads;
mod upkeep;

pub use config::{BuildError, Config, ExecutorId, MAX_PROCS, RuntimeFlavor, UpkeepConfig};
pub use runtime::*;
pub use scheduler::Histogram;
pub use unstall_netpoll::{is_shutdown_error, shutdown_error};
pub use unstall_sysmon::Limit;
pub use unstall_task::coop::{self, yield_now};
pub use unstall_task::{
    AbortHandle, Id, JoinError, JoinHandle, box_if_large, id, poll_clock, try_id,
};
