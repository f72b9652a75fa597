//! Waiting for Unix signals.
//!
//! [`ctrl_c`] is all that most servers need. [`unix::signal`] listens for any signal that a process
//! may catch.
//!
//! Listening for a signal installs a handler for the rest of the process's life. From then on the
//! signal no longer has its default effect, such as ending the process, even when no listener is
//! left. A handler that was installed earlier keeps being called.

pub(crate) mod relay;
mod sys;
pub mod unix;

use std::io;

/// Waits for the next `SIGINT`, which a terminal sends on Ctrl-C.
///
/// Listening starts at the first poll. After that, Ctrl-C never again ends the process by itself.
/// A loop should keep one [`unix::Signal`] instead, which misses nothing between two waits.
///
/// # Errors
///
/// Fails if the handler cannot be installed, or the executor has shut down.
///
/// # Panics
///
/// Panics when first polled outside an executor, or in one with I/O disabled.
pub async fn ctrl_c() -> io::Result<()> {
    unix::signal(unix::SignalKind::interrupt())?.recv().await;
    Ok(())
}
