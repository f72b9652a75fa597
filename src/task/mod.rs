//! Tasks: starting, awaiting and cancelling them, and running code that blocks.
//!
//! A task is a future that the executor runs by itself, whether or not anyone awaits its
//! [`JoinHandle`]. Dropping the handle lets the task run on. A panic ends only that task, and comes
//! out of the handle as a [`JoinError`].
//!
//! | To | Use |
//! |---|---|
//! | Run a future in the background | [`spawn`] |
//! | Own a group of tasks | [`JoinSet`] |
//! | Run a future that is not `Send` | [`LocalSet`], [`spawn_local`] |
//! | Call code that is known to block | [`spawn_blocking`], [`block_in_place`] |
//! | Give other tasks a turn | [`yield_now`], [`coop`] |
//!
//! ```
//! use unstall::task;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let length = task::spawn(async { "four".len() });
//! assert_eq!(length.await?, 4);
//! # Ok(()) }
//! ```
//!
//! # Cancelling
//!
//! [`JoinHandle::abort`] drops the task's future where it is suspended, and does not interrupt a
//! poll that is under way. Await the handle to know that its destructors have run.
//!
//! ```
//! use std::future;
//! use unstall::task;
//!
//! # #[unstall::main]
//! # async fn main() {
//! let stuck = task::spawn(future::pending::<()>());
//! stuck.abort();
//! assert!(stuck.await.unwrap_err().is_cancelled());
//! # }
//! ```
//!
//! # Blocking
//!
//! When a task on a multi-thread executor blocks or computes for long, another thread takes over
//! its worker's other tasks. That does not help futures in the same task, such as the other
//! branches of a `select!`, nor tasks on a current-thread executor or in a [`LocalSet`]. Work that
//! is given to [`spawn_blocking`] holds up none of these:
//!
//! ```
//! use unstall::task;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let sorted = task::spawn_blocking(|| {
//!     let mut numbers = vec![3, 1, 2];
//!     numbers.sort();
//!     numbers
//! });
//! assert_eq!(sorted.await?, [1, 2, 3]);
//! # Ok(()) }
//! ```
//!
//! # Local tasks
//!
//! A future that is not `Send` has to stay on one thread. A [`LocalSet`] runs such tasks, but only
//! while it is itself awaited.
//!
//! ```
//! use std::rc::Rc;
//! use unstall::task::LocalSet;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let shared = Rc::new(7);
//! let local = LocalSet::new();
//! let task = local.spawn_local(async move { *shared });
//! assert_eq!(local.run_until(task).await?, 7);
//! # Ok(()) }
//! ```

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
///
/// ```
/// use unstall::task::futures::TaskLocalFuture;
///
/// # #[unstall::main]
/// # async fn main() {
/// unstall::task_local! {
///     static TRACE_ID: u64;
/// }
///
/// fn traced<F: Future>(future: F) -> TaskLocalFuture<u64, F> {
///     TRACE_ID.scope(7, future)
/// }
///
/// assert_eq!(traced(async { TRACE_ID.get() }).await, 7);
/// # }
/// ```
pub mod futures {
    pub use super::task_local::TaskLocalFuture;
}
