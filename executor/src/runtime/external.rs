//! Calls that wait on the outside world and cannot be interrupted: name look-ups and reads of
//! standard input.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use unstall_task::{self as task, JoinError, JoinHandle};

use super::Handle;
use crate::blocking::BlockingTask;

/// A call from [`spawn_external`]. Dropping it cancels the call, or abandons it if it has begun.
pub struct ExternalCall<R> {
    result: JoinHandle<R>,
    executor: Handle,
    key: u64,
}

/// Runs `call`, which may block for ever, on the blocking pool. It counts against a limit of its
/// own, and shutdown does not wait for it. A paused clock does. `call` must run no user code.
///
/// # Panics
///
/// Outside an executor.
#[track_caller]
pub fn spawn_external<F, R>(call: F) -> ExternalCall<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    let executor = Handle::current();
    let own = executor.clone();
    let (task, result) = task::create(BlockingTask(Some(move || {
        own.shared().threads.detached(call)
    })));
    let key = executor.shared().blocking.submit_call(&executor.0, task);
    ExternalCall {
        result,
        executor,
        key,
    }
}

/// Whether the current executor has shut down, and so refuses blocking calls.
///
/// # Panics
///
/// Outside an executor.
#[track_caller]
pub fn is_shut_down() -> bool {
    Handle::with_current(|scheduler| scheduler.shared().blocking.is_closed())
}

impl<R> Future for ExternalCall<R> {
    type Output = Result<R, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.result).poll(cx)
    }
}

impl<R> Drop for ExternalCall<R> {
    fn drop(&mut self) {
        let scheduler = &self.executor.0;
        scheduler
            .shared()
            .blocking
            .abandon_call(scheduler, self.key);
    }
}

impl<R> fmt::Debug for ExternalCall<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExternalCall").finish_non_exhaustive()
    }
}
