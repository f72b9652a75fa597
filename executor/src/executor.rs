//! The value that owns an executor, and shuts it down when dropped.

use std::marker::PhantomData;
use std::time::Duration;

use futures_task::{FutureObj, Spawn, SpawnError};

use crate::builder::Builder;
use crate::config::BuildError;
use crate::handle::{EnterGuard, Flavor, Handle};
use crate::metrics::RuntimeMetrics;
use crate::task::{JoinHandle, cache};
use crate::{coop, diagnostics, park};

/// Runs tasks, timers and I/O.
///
/// Dropping it drops every task, and waits for polls in progress, blocking jobs and all its threads
/// to end. Dropped on one of those threads, it waits for nothing.
#[derive(Debug)]
pub struct Executor(pub(crate) Handle);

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
        &self.0
    }

    /// Runs `future` on this thread until it ends. Called from a task, it lets another thread take
    /// over the P meanwhile.
    ///
    /// # Panics
    ///
    /// If `future` does, or on a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        crate::box_if_large!(pin(future: F) => self.run_to_end(future))
    }

    #[track_caller]
    fn run_to_end<F: Future>(&self, future: F) -> F::Output {
        let _entered = self.0.enter_to_block();
        let site = std::panic::Location::caller();
        let drive = |step: park::Step<'_>| match &self.0.0 {
            Flavor::Multi(_) => park::block_on(step),
            Flavor::Single(scheduler) => scheduler.block_on(step),
        };
        park::erased(future, |step| {
            diagnostics::block_on(&self.0, site, step, &drive)
        })
    }

    /// See [`Handle::spawn`].
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.0.spawn(future)
    }

    /// See [`Handle::spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking<F, R>(&self, func: F) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        self.0.spawn_blocking(func)
    }

    /// See [`Handle::enter`].
    pub fn enter(&self) -> EnterGuard<'_> {
        self.0.enter()
    }

    /// See [`Handle::metrics`].
    pub fn metrics(&self) -> RuntimeMetrics {
        self.0.metrics()
    }

    /// See [`Handle::set_procs`].
    ///
    /// # Errors
    ///
    /// If the executor cannot have that many Ps.
    pub fn set_procs(&self, procs: usize) -> Result<(), BuildError> {
        self.0.set_procs(procs)
    }

    /// Shuts down, but waits at most `duration`. Threads that are still busy then exit when done.
    pub fn shutdown_timeout(self, duration: Duration) {
        self.0.shared().threads.limit_wait(duration);
    }

    /// Shuts down without waiting for any thread.
    pub fn shutdown_background(self) {
        self.shutdown_timeout(Duration::ZERO);
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let shared = self.0.shared();
        let entered = self.0.enter();
        shared.external.close();
        coop::without_budget(|| match &self.0.0 {
            Flavor::Multi(scheduler) => scheduler.begin_shutdown(),
            Flavor::Single(scheduler) => scheduler.shut_down(),
        });
        drop(entered);
        let join = || shared.external.join(shared.threads.join_all());
        park::waiting(|| shared.diagnostics.outlast(join));
        cache::empty_depot();
        shared.diagnostics.enforce_strict_mode();
    }
}

impl Spawn for Executor {
    fn spawn_obj(&self, future: FutureObj<'static, ()>) -> Result<(), SpawnError> {
        self.0.spawn_obj(future)
    }
}

/// A current-thread [`Executor`] that stays on its thread, and so can run `!Send` tasks without a
/// [`LocalSet`](crate::LocalSet). [`Builder::build_local`] makes one.
#[derive(Debug)]
pub struct LocalExecutor {
    executor: Executor,
    stays: PhantomData<*mut ()>,
}

impl LocalExecutor {
    pub(crate) fn new(executor: Executor) -> Self {
        Self {
            executor,
            stays: PhantomData,
        }
    }

    /// See [`Executor::handle`].
    pub fn handle(&self) -> &Handle {
        self.executor.handle()
    }

    /// See [`Executor::block_on`].
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        crate::box_if_large!(pin(future: F) => self.executor.run_to_end(future))
    }

    /// Starts a task that need not be `Send`.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        crate::box_if_large!(pin(future: F) => self.handle().spawn_local(future))
    }

    /// See [`Executor::shutdown_timeout`].
    pub fn shutdown_timeout(self, duration: Duration) {
        self.executor.shutdown_timeout(duration);
    }
}
