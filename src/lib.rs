//! An async runtime with Go's scheduler: one blocked task does not stall the rest.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let executor = unstall::Executor::builder().procs(2).build()?;
//! let answer = executor.block_on(async { unstall::spawn(async { 42 }).await })?;
//! assert_eq!(answer, 42);
//! # Ok(())
//! # }
//! ```
//!
//! When a poll blocks or computes for long, a monitor thread gives its run queue to another thread,
//! and the other tasks go on. The modules have tokio's names and signatures, and each has a Cargo
//! feature of the same name as in tokio. All are on by default.

#[cfg(any(
    feature = "rt",
    feature = "sync",
    feature = "io-util",
    feature = "macros"
))]
mod bridge;
#[cfg(any(feature = "net", feature = "process"))]
mod evented;
#[cfg(feature = "rt")]
mod runtime;

#[cfg(feature = "futures-io")]
pub mod compat;
#[cfg(feature = "rt")]
pub mod diagnostics;
#[cfg(feature = "fs")]
pub mod fs;
pub mod io;
pub mod net;
#[cfg(feature = "process")]
pub mod process;
#[cfg(feature = "signal")]
pub mod signal;

#[doc(hidden)]
pub mod macros;
#[cfg(feature = "sync")]
pub mod sync;
#[cfg(feature = "rt")]
pub mod task;
#[cfg(feature = "time")]
pub mod time;

#[cfg(feature = "rt")]
pub use runtime::{Builder, Executor};
#[cfg(feature = "rt")]
pub use unstall_executor::{
    BuildError, EnterGuard, ExecutorId, Handle, LocalExecutor, RuntimeFlavor, RuntimeMetrics,
    TryCurrentError, is_shutdown_error, spawn, worker_index,
};

/// Makes an `async fn` a plain function that starts an [`Executor`] and runs the body on it.
///
/// The body runs on the calling thread, so it need not be `Send`. When it ends the executor shuts
/// down, and tasks that have not finished are dropped. Any function can have the attribute, and
/// each call starts a new executor.
///
/// ```
/// #[unstall::main(procs = 2)]
/// async fn main() -> Result<(), unstall::task::JoinError> {
///     let sum = unstall::spawn(async { (1..=10).sum::<u32>() });
///     assert_eq!(sum.await?, 55);
///     Ok(())
/// }
/// ```
///
#[cfg(feature = "attributes")]
pub use unstall_macros::main;

/// Makes an `async fn` a test with an [`Executor`] of its own.
///
/// Attributes such as `#[should_panic]` and `#[ignore]` work as on any test.
///
/// ```test_harness
/// use std::time::Duration;
/// use unstall::time::{Instant, sleep};
///
/// #[unstall::test(start_paused = true)]
/// async fn an_hour_passes_at_once() {
///     let start = Instant::now();
///     sleep(Duration::from_secs(3600)).await;
///     assert_eq!(start.elapsed().as_secs(), 3600);
/// }
/// ```
///
#[cfg(feature = "attributes")]
pub use unstall_macros::test;
