//! The value that owns an executor.

use std::ops::Deref;
use std::time::Duration;

#[cfg(feature = "futures-task")]
use futures_task::{FutureObj, Spawn, SpawnError};
use unstall_executor::{BuildError, EnterGuard, Handle, JoinHandle, RuntimeMetrics, box_if_large};

use super::Builder;

/// Runs tasks, timers and I/O.
///
/// A multi-threaded executor starts its workers at once, and they run tasks whether or not a thread
/// is in [`block_on`](Self::block_on). When a poll blocks or computes for long, another thread takes
/// over its worker, so the other tasks go on.
///
/// ```
/// let executor = unstall::Executor::builder().procs(1).build()?;
/// let (sender, receiver) = std::sync::mpsc::channel();
/// // This task blocks the only worker, and the next one still runs.
/// let blocked = executor.spawn(async move { receiver.recv() });
/// executor.spawn(async move { sender.send(42) });
/// assert_eq!(executor.block_on(blocked)??, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Shutdown
///
/// Dropping the executor refuses new work and drops every task. It then waits for polls in progress,
/// blocking jobs and all its threads to end. Dropped on one of those threads, it waits for nothing.
#[derive(Debug)]
pub struct Executor(pub(super) unstall_executor::Executor);

impl Executor {
    /// A multi-threaded executor with default settings.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn new() -> Result<Self, BuildError> {
        Self::builder().build()
    }

    /// A builder with default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A handle, which can be cloned and sent to other threads.
    pub fn handle(&self) -> &Handle {
        self.0.handle()
    }

    /// Runs `future` on this thread until it ends. Called from a task, it lets another thread take
    /// over the worker meanwhile.
    ///
    /// # Panics
    ///
    /// If `future` does, or on a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        box_if_large!(pin(future: F) => self.0.block_on(future))
    }

    /// See [`Handle::spawn`].
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        box_if_large!(pin(future: F) => self.handle().spawn(future))
    }

    /// See [`Handle::spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking<F, R>(&self, func: F) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        box_if_large!(new(func: F) => self.handle().spawn_blocking(func))
    }

    /// See [`Handle::enter`].
    pub fn enter(&self) -> EnterGuard<'_> {
        self.handle().enter()
    }

    /// See [`Handle::metrics`].
    pub fn metrics(&self) -> RuntimeMetrics {
        self.handle().metrics()
    }

    /// See [`Handle::set_procs`].
    ///
    /// # Errors
    ///
    /// If the executor cannot have that many workers.
    pub fn set_procs(&self, procs: usize) -> Result<(), BuildError> {
        self.handle().set_procs(procs)
    }

    /// Shuts down, but waits at most `duration`. Threads that are still busy then exit when done.
    pub fn shutdown_timeout(self, duration: Duration) {
        self.0.shutdown_timeout(duration);
    }

    /// Shuts down without waiting for any thread.
    pub fn shutdown_background(self) {
        self.shutdown_timeout(Duration::ZERO);
    }
}

/// This lets [`LocalSet::block_on`](crate::task::LocalSet::block_on) take an `&Executor`.
impl Deref for Executor {
    type Target = unstall_executor::Executor;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[cfg(feature = "futures-task")]
impl Spawn for Executor {
    fn spawn_obj(&self, future: FutureObj<'static, ()>) -> Result<(), SpawnError> {
        self.handle().spawn_obj(future)
    }
}
