//! Runs [hyper] 1 on [unstall].
//!
//! hyper asks three things of a runtime, and each has one type here:
//!
//! | hyper needs | Pass it | Where |
//! |---|---|---|
//! | A connection | [`UnstallIo::new(stream)`](UnstallIo::new) | `serve_connection`, `handshake` |
//! | A way to spawn HTTP/2 streams | [`UnstallExecutor::new()`] | `http2::Builder::new` |
//! | A timer for timeouts and pings | [`UnstallTimer::new()`] | `Builder::timer` |
//!
//! The `hyper_server` example in this package is a whole server. A program that replaces tokio
//! through `[patch]` does not need this crate: hyper-util's tokio adapters then run on unstall.

mod io;
mod timer;

pub use io::UnstallIo;
pub use timer::UnstallTimer;

/// Spawns hyper's background futures as detached tasks on the current executor.
///
/// # Panics
///
/// `execute` panics outside an executor.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct UnstallExecutor;

impl UnstallExecutor {
    /// Makes the adapter. It holds nothing, so it can be made anywhere.
    pub const fn new() -> Self {
        Self
    }
}

impl<F> hyper::rt::Executor<F> for UnstallExecutor
where
    F: Future + Send + 'static,
    F::Output: Send,
{
    #[track_caller]
    fn execute(&self, future: F) {
        unstall::spawn(future);
    }
}
