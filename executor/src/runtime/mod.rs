//! The public types and functions, over whichever scheduler an executor has.

mod current;
mod dump;
mod executor;
mod external;
mod handle;
pub mod inspect;
mod local_set;
mod metrics;
mod names;
mod snapshot;

pub use current::{
    block_in_place, current_poller, spawn, spawn_blocking, spawn_mandatory_blocking,
    try_current_poller, try_with_timers, wait, with_clock, with_timers, worker_index,
};
pub use dump::{TaskDump, TaskInfo, TaskState};
pub use executor::{Executor, LocalExecutor};
pub use external::{ExternalCall, is_shut_down, spawn_external};
pub use handle::{EnterGuard, Handle, TryCurrentError};
pub use local_set::{LocalEnterGuard, LocalSet, spawn_local};
pub use metrics::RuntimeMetrics;
pub use names::Builder as TaskBuilder;
pub use snapshot::Snapshot;
