//! Waiting for Unix signals.
//!
//! [`ctrl_c`] is all that most servers need. [`unix::signal`] listens for any signal that a process
//! may catch.
//!
//! Listening for a signal installs a handler for the rest of the process's life. From then on the
//! signal no longer has its default effect, such as ending the process, even when no listener is
//! left. A handler that was installed earlier keeps being called.
//!
//! A service should stop on `SIGTERM` as well as on Ctrl-C:
//!
//! ```
//! use unstall::signal::unix::{SignalKind, signal};
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut interrupt = signal(SignalKind::interrupt())?;
//! let mut terminate = signal(SignalKind::terminate())?;
//!
//! // Stands in for the service manager.
//! nix::sys::signal::raise(nix::sys::signal::SIGTERM)?;
//!
//! let reason = unstall::select! {
//!     _ = interrupt.recv() => "interrupted",
//!     _ = terminate.recv() => "terminated",
//! };
//! assert_eq!(reason, "terminated");
//! # Ok(()) }
//! ```

pub(crate) mod relay;
mod sys;
pub mod unix;

use std::io;

/// Waits for the next `SIGINT`, which a terminal sends on Ctrl-C.
///
/// Listening starts at the first poll. After that, Ctrl-C never again ends the process by itself.
/// A loop should keep one [`unix::Signal`] instead, which misses nothing between two waits.
///
/// ```
/// use std::future;
///
/// # #[unstall::main]
/// # async fn main() {
/// let serve = async {
///     // Stands in for the user.
///     nix::sys::signal::raise(nix::sys::signal::SIGINT).unwrap();
///     future::pending::<()>().await
/// };
/// let stopped = unstall::select! {
///     biased;
///     result = unstall::signal::ctrl_c() => result.is_ok(),
///     () = serve => false,
/// };
/// assert!(stopped);
/// # }
/// ```
///
/// # Errors
///
/// Fails if the handler cannot be installed, or the executor has shut down.
///
/// # Panics
///
/// Panics when first polled outside an executor, or in one with I/O disabled.
///
/// # Cancel safety
///
/// A signal that arrives after one call is dropped and before the next is polled is lost.
pub async fn ctrl_c() -> io::Result<()> {
    unix::signal(unix::SignalKind::interrupt())?.recv().await;
    Ok(())
}
