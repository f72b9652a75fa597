//! Tasks, run queues and handoff for the unstall runtime. Programs use it through `unstall`.
//!
//! `task` is the task cell. `multi` is the scheduler with Ps and handoff, `single` the
//! current-thread one, and `local_set` runs `!Send` tasks inside either.

/// Declares thread-locals that loom's threads do not share.
macro_rules! per_thread {
    ($($(#[$doc:meta])* $vis:vis static $name:ident: $type:ty = $value:expr;)*) => {
        #[cfg(not(unstall_loom))]
        std::thread_local!($($(#[$doc])* $vis static $name: $type = const { $value };)*);
        #[cfg(unstall_loom)]
        loom::thread_local!($($vis static $name: $type = $value;)*);
    };
}

mod blocking;
mod builder;
mod config;
mod context;
pub mod coop;
mod current;
pub mod diagnostics;
mod driver;
mod executor;
mod external;
mod handle;
mod local;
mod local_set;
mod mailbox;
mod metrics;
#[cfg(unstall_loom)]
mod model;
mod multi;
mod park;
mod queue;
mod scoped;
mod settings;
mod shared;
mod single;
mod spin;
mod task;
mod teardown;
mod threads;
mod unwind;
mod upkeep;
mod watch;

pub use builder::Builder;
pub use config::BuildError;
pub use coop::yield_now;
pub use current::{
    block_in_place, current_poller, spawn, spawn_blocking, spawn_mandatory_blocking,
    try_current_poller, try_with_timers, with_clock, with_timers, worker_index,
};
pub use diagnostics::names::Builder as TaskBuilder;
pub use executor::{Executor, LocalExecutor};
pub use external::{ExternalCall, is_shut_down, spawn_external};
pub use handle::{EnterGuard, ExecutorId, Handle, RuntimeFlavor, TryCurrentError};
pub use local_set::{LocalEnterGuard, LocalSet, spawn_local};
pub use metrics::RuntimeMetrics;
pub use park::wait;
pub use task::{AbortHandle, Id, JoinError, JoinHandle, id, try_id};
#[doc(hidden)]
pub use task::{is_large, poll_clock};
pub use unstall_netpoll::{is_shutdown_error, shutdown_error};
