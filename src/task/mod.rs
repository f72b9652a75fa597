//! Tasks: starting, awaiting and cancelling them, and running code that blocks.

pub mod coop;
mod join_set;
mod task_local;

pub use join_set::JoinSet;
pub use task_local::LocalKey;
pub use unstall_executor::TaskBuilder as Builder;
pub use unstall_executor::{
    AbortHandle, Id, JoinError, JoinHandle, LocalEnterGuard, LocalSet, block_in_place, id, spawn,
    spawn_blocking, spawn_local, try_id, yield_now,
};

/// The futures that this module's functions return.
pub mod futures {
    pub use super::task_local::TaskLocalFuture;
}
