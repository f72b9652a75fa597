//! The values that own an executor.

use std::io;
use std::ops::Deref;
use std::time::Duration;

use unstall::task::JoinHandle;
use unstall::{Executor, LocalExecutor};

use super::{Builder, EnterGuard, Handle, LocalOptions, RuntimeMetrics};

/// An [`Executor`]. Dropping it drops its tasks and waits for its threads.
#[derive(Debug)]
pub struct Runtime(pub(super) Executor);

/// A current-thread runtime that stays on its thread, and so can run `!Send` tasks.
#[derive(Debug)]
pub struct LocalRuntime(pub(super) LocalExecutor);

impl Runtime {
    /// A multi-threaded runtime with I/O and timers. It fails as [`Builder::build`] does.
    #[cfg(feature = "rt-multi-thread")]
    pub fn new() -> io::Result<Self> {
        Builder::new_multi_thread().enable_all().build()
    }

    /// Starts a task.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.handle().spawn(future)
    }
}

/// This lets [`LocalSet::block_on`](crate::task::LocalSet::block_on) take a `&Runtime`.
impl Deref for Runtime {
    type Target = Executor;

    fn deref(&self) -> &Executor {
        &self.0
    }
}

impl LocalRuntime {
    /// A local runtime with I/O and timers. It fails as [`Builder::build`] does.
    pub fn new() -> io::Result<Self> {
        let options = LocalOptions::default();
        Builder::new_current_thread()
            .enable_all()
            .build_local(options)
    }

    /// Starts a task that need not be `Send`.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        self.0.spawn_local(future)
    }
}

macro_rules! methods_of_both {
    ($($runtime:ty),*) => {$(
        impl $runtime {
            /// A handle, which can be cloned and sent to other threads.
            pub fn handle(&self) -> &Handle {
                self.0.handle()
            }

            /// Runs `future` on this thread until it ends. See [`Executor::block_on`].
            #[track_caller]
            pub fn block_on<F: Future>(&self, future: F) -> F::Output {
                self.0.block_on(future)
            }

            /// Runs `func` on a thread where it may block.
            #[track_caller]
            pub fn spawn_blocking<F, R>(&self, func: F) -> JoinHandle<R>
            where
                F: FnOnce() -> R + Send + 'static,
                R: Send + 'static,
            {
                self.handle().spawn_blocking(func)
            }

            /// Makes this the thread's current runtime until the guard is dropped.
            pub fn enter(&self) -> EnterGuard<'_> {
                self.handle().enter()
            }

            /// A view of the runtime's counters.
            pub fn metrics(&self) -> RuntimeMetrics {
                self.handle().metrics()
            }

            /// Shuts down, and waits at most `duration` for threads that are still busy.
            pub fn shutdown_timeout(self, duration: Duration) {
                self.0.shutdown_timeout(duration);
            }

            /// Shuts down without waiting for any thread.
            pub fn shutdown_background(self) {
                self.shutdown_timeout(Duration::ZERO);
            }
        }

        impl std::panic::UnwindSafe for $runtime {}
        impl std::panic::RefUnwindSafe for $runtime {}
    )*};
}

methods_of_both!(Runtime, LocalRuntime);
