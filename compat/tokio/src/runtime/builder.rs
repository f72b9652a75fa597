//! tokio's builder over unstall's. Unlike that one it starts with I/O and timers off, and refuses
//! a bad value with a panic in the setter.

use std::marker::PhantomData;
use std::time::Duration;
use std::{fmt, io};

use super::{LocalRuntime, Runtime};

/// Configures a [`Runtime`]. Settings that only unstall has come from the environment.
pub struct Builder {
    inner: unstall::Builder,
    multi_thread: bool,
}

/// Options for [`Builder::build_local`]. There are none yet.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LocalOptions {
    not_send: PhantomData<*mut u8>,
}

impl Builder {
    fn new(multi_thread: bool) -> Self {
        let mut inner = unstall::Executor::builder();
        inner.io(false).time(false).thread_name("tokio-rt-worker");
        // Programs size tables by `num_workers`.
        inner.follow_cpus(false);
        if !multi_thread {
            inner.current_thread();
        }
        Self {
            inner,
            multi_thread,
        }
    }

    /// For a runtime whose tasks run on the thread that calls `block_on`. It has no handoff.
    pub fn new_current_thread() -> Self {
        Self::new(false)
    }

    /// For a runtime with worker threads, which are replaced when a task stalls them.
    #[cfg(feature = "rt-multi-thread")]
    pub fn new_multi_thread() -> Self {
        Self::new(true)
    }

    /// Starts the runtime.
    ///
    /// # Errors
    ///
    /// If a setting or environment variable is invalid, or the OS refuses a thread or descriptor.
    pub fn build(&mut self) -> io::Result<Runtime> {
        Ok(Runtime(self.inner.build()?))
    }

    /// Starts a runtime that can run `!Send` tasks. It fails as [`build`](Self::build) does.
    ///
    /// # Panics
    ///
    /// If this is the builder of a multi-threaded runtime.
    pub fn build_local(&mut self, _options: LocalOptions) -> io::Result<LocalRuntime> {
        assert!(
            !self.multi_thread,
            "multi_thread is not supported for LocalRuntime"
        );
        Ok(LocalRuntime(self.inner.build_local()?))
    }

    fn set(
        &mut self,
        set: impl FnOnce(&mut unstall::Builder) -> &mut unstall::Builder,
    ) -> &mut Self {
        set(&mut self.inner);
        self
    }

    /// Allows both I/O and timers.
    pub fn enable_all(&mut self) -> &mut Self {
        self.set(|inner| inner.io(true).time(true))
    }

    /// Allows sockets, pipes, child processes and signals.
    #[cfg(any(feature = "net", feature = "process", feature = "signal"))]
    pub fn enable_io(&mut self) -> &mut Self {
        self.set(|inner| inner.io(true))
    }

    /// Allows timers.
    #[cfg(feature = "time")]
    pub fn enable_time(&mut self) -> &mut Self {
        self.set(|inner| inner.time(true))
    }

    /// Starts a current-thread runtime with its clock [paused](crate::time::pause).
    #[cfg(feature = "test-util")]
    pub fn start_paused(&mut self, start_paused: bool) -> &mut Self {
        self.set(|inner| inner.start_paused(start_paused))
    }

    /// How many tasks are polled at once, not counting stalled polls. A current-thread runtime has
    /// no workers. The default is `UNSTALL_PROCS`, then `TOKIO_WORKER_THREADS`, then the CPUs.
    ///
    /// # Panics
    ///
    /// If `val` is zero.
    #[track_caller]
    pub fn worker_threads(&mut self, val: usize) -> &mut Self {
        assert!(val > 0, "Worker threads cannot be set to 0");
        if self.multi_thread {
            self.inner.procs(val);
        }
        self
    }

    /// How many `spawn_blocking` jobs may run at once. Zero panics.
    #[track_caller]
    pub fn max_blocking_threads(&mut self, val: usize) -> &mut Self {
        assert!(val > 0, "Max blocking threads cannot be set to 0");
        self.set(|inner| inner.max_blocking_threads(val))
    }

    /// Names the runtime. A blank name panics.
    #[track_caller]
    pub fn name(&mut self, val: impl Into<String>) -> &mut Self {
        let name = val.into();
        assert!(!name.trim().is_empty(), "runtime name shouldn't be empty");
        self.set(|inner| inner.name(name))
    }

    /// Names the worker and blocking threads. The default is `tokio-rt-worker`.
    pub fn thread_name(&mut self, val: impl Into<String>) -> &mut Self {
        self.set(|inner| inner.thread_name(val))
    }

    /// Calls `f` for the name of each worker and blocking thread.
    pub fn thread_name_fn<F: Fn() -> String + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|inner| inner.thread_name_fn(f))
    }

    /// The stack size of the runtime's threads, in bytes.
    pub fn thread_stack_size(&mut self, val: usize) -> &mut Self {
        self.set(|inner| inner.thread_stack_size(val))
    }

    /// How long an unneeded thread waits for work before it exits.
    pub fn thread_keep_alive(&mut self, duration: Duration) -> &mut Self {
        self.set(|inner| inner.thread_keep_alive(duration))
    }

    /// Runs `f` first on each worker and blocking thread, those started for a handoff included.
    pub fn on_thread_start<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|inner| inner.on_thread_start(f))
    }

    /// Runs `f` last on each worker and blocking thread.
    pub fn on_thread_stop<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|inner| inner.on_thread_stop(f))
    }

    /// Runs `f` when a worker is about to go idle.
    pub fn on_thread_park<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|inner| inner.on_thread_park(f))
    }

    /// Runs `f` when an idle worker starts work again.
    pub fn on_thread_unpark<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|inner| inner.on_thread_unpark(f))
    }

    /// Every how many polls a task from another thread goes first. Zero panics.
    #[track_caller]
    pub fn global_queue_interval(&mut self, val: u32) -> &mut Self {
        assert!(val > 0, "global_queue_interval must be greater than 0");
        self.set(|inner| inner.global_queue_interval(val))
    }

    /// Every how many polls a busy worker looks at I/O and timers. Zero panics.
    #[track_caller]
    pub fn event_interval(&mut self, val: u32) -> &mut Self {
        assert!(val > 0, "event_interval must be greater than 0");
        self.set(|inner| inner.event_interval(val))
    }

    /// The most I/O events taken at once. Zero panics.
    #[cfg(any(feature = "net", feature = "process", feature = "signal"))]
    #[track_caller]
    pub fn max_io_events_per_tick(&mut self, capacity: usize) -> &mut Self {
        assert!(capacity > 0, "max_io_events_per_tick must be non-zero");
        self.set(|inner| inner.max_io_events_per_tick(capacity))
    }

    /// A lower limit on I/O events for a worker that still has tasks queued. Zero panics.
    #[cfg(any(feature = "net", feature = "process", feature = "signal"))]
    #[track_caller]
    pub fn max_io_events_per_busy_tick(&mut self, capacity: usize) -> &mut Self {
        assert!(capacity > 0, "max_io_events_per_busy_tick must be non-zero");
        self.set(|inner| inner.max_io_events_per_busy_tick(capacity))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
