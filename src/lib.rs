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
//! An [`Executor`] runs *tasks* on a few *workers*, by default one for each CPU. When a task blocks
//! or computes for long, another thread takes over its worker, and the other tasks go on. That cannot
//! help futures in the same task, nor tasks that are tied to one thread.
//!
//! # A tour
//!
//! Start an executor with [`#[unstall::main]`](main) or a [`Builder`], and a task with [`spawn`].
//! The modules have tokio's names and signatures.
//!
//! ```
//! use std::time::Duration;
//! use unstall::io::{AsyncReadExt, AsyncWriteExt};
//! use unstall::net::{TcpListener, TcpStream};
//! use unstall::time::timeout;
//!
//! #[unstall::main]
//! async fn main() -> std::io::Result<()> {
//!     let listener = TcpListener::bind("127.0.0.1:0").await?;
//!     let address = listener.local_addr()?;
//!     let server = unstall::spawn(async move {
//!         let (mut stream, _) = listener.accept().await?;
//!         stream.write_all(b"hello").await
//!     });
//!
//!     let mut client = TcpStream::connect(address).await?;
//!     let mut greeting = String::new();
//!     timeout(Duration::from_secs(60), client.read_to_string(&mut greeting)).await??;
//!     assert_eq!(greeting, "hello");
//!     server.await?
//! }
//! ```
//!
//! # Features
//!
//! The default is `full`, which is all but the last two.
//!
//! | Feature | Adds |
//! |---|---|
//! | `rt` | [`Executor`], and [`task`]: spawning, joining, cancelling and blocking calls |
//! | `attributes` | [`#[unstall::main]`](main) and [`#[unstall::test]`](macro@test) |
//! | `macros` | [`select!`], [`join!`] and [`try_join!`] |
//! | `sync` | [`sync`]: channels, locks and semaphores, which work on any executor |
//! | `time` | [`time`]: sleeps, timeouts and intervals |
//! | `net` | [`net`]: TCP, UDP and Unix sockets |
//! | `io-util` | In [`io`], the extension traits, buffers and copying |
//! | `io-std` | In [`io`], standard input, output and error |
//! | `fs` | [`fs`]: files and directories |
//! | `process` | [`process`]: child processes |
//! | `signal` | [`signal`]: Ctrl-C and other signals |
//! | `futures-io` | [`compat`]: adapters for the I/O traits of `futures` |
//! | `futures-task` | The `Spawn` trait of `futures`, for [`Executor`] and [`Handle`] |
//! | `diagnostics` | In [`diagnostics`], stall reports and timelines |
//! | `test-util` | In [`time`], a clock that tests can pause and advance |
//! | `tracing` | Stall reports as `tracing` events |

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
