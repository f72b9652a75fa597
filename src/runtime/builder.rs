//! Configures and starts an executor.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use unstall_executor::hooks::Hooks;
use unstall_executor::{BuildError, Config, Handle, LocalExecutor, MAX_PROCS};
use unstall_os::CpuCounter;

use super::Executor;
use super::settings::{self, Environment};

/// Configures an [`Executor`]. What is set here wins over the environment.
///
/// ```
/// let executor = unstall::Executor::builder()
///     .procs(2)
///     .thread_name("orders")
///     .build()?;
/// let name = async { std::thread::current().name().map(String::from) };
/// assert_eq!(executor.block_on(executor.spawn(name))?.unwrap(), "orders");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Builder {
    config: Config,
    // `None` leaves a setting to the environment, and then to its default.
    procs: Option<usize>,
    handoff: Option<bool>,
    max_blocked_threads: Option<usize>,
    scavenge: Option<bool>,
    upkeep_interval: Option<Duration>,
    follow_cpus: Option<bool>,
    #[cfg(feature = "diagnostics")]
    pub(super) diagnostics: unstall_diagnostics::Options,
}

impl Builder {
    /// The number of workers, from 1 to 1,024. Each polls one task at a time, not counting polls
    /// that have stalled. The default is `UNSTALL_PROCS`, then `TOKIO_WORKER_THREADS`, then the
    /// CPUs that the process may use, whose changes it follows.
    pub fn procs(&mut self, procs: usize) -> &mut Self {
        self.procs = Some(procs);
        self
    }

    /// Runs tasks on the thread that calls `block_on`, with no workers and no handoff.
    pub fn current_thread(&mut self) -> &mut Self {
        self.config.current_thread = true;
        self
    }

    /// Whether another thread takes over the worker of a stalled poll. If not, only
    /// `block_in_place` and a nested `block_on` add polls beyond the number of workers. The default
    /// is `UNSTALL_HANDOFF`, then on.
    pub fn handoff(&mut self, on: bool) -> &mut Self {
        self.handoff = Some(on);
        self
    }

    /// How many blocked polls may have handed off their worker. Further ones keep theirs, and work
    /// queues. The default is `UNSTALL_MAX_BLOCKED_THREADS`, then
    /// [`max_blocking_threads`](Self::max_blocking_threads).
    pub fn max_blocked_threads(&mut self, limit: usize) -> &mut Self {
        self.max_blocked_threads = Some(limit);
        self
    }

    /// How many threads may be in `spawn_blocking` jobs, or in a `block_in_place` that has handed
    /// off its worker. The default is 512.
    pub fn max_blocking_threads(&mut self, limit: usize) -> &mut Self {
        self.config.max_blocking_threads = limit;
        self
    }

    /// How long an unneeded thread waits for work before it exits. The default is 10 s.
    pub fn thread_keep_alive(&mut self, duration: Duration) -> &mut Self {
        self.config.keep_alive = duration;
        self
    }

    /// The stack size of the executor's threads, in bytes.
    pub fn thread_stack_size(&mut self, bytes: usize) -> &mut Self {
        self.config.stack_size = Some(bytes);
        self
    }

    /// Names the worker and blocking threads. The default is `unstall-worker`.
    pub fn thread_name(&mut self, name: impl Into<String>) -> &mut Self {
        let name = name.into();
        self.thread_name_fn(move || name.clone())
    }

    /// Names each worker and blocking thread. A thread that is started for a stall repeats the last name.
    pub fn thread_name_fn(&mut self, f: impl Fn() -> String + Send + Sync + 'static) -> &mut Self {
        self.config.thread_name = Some(Arc::new(f));
        self
    }

    /// Names the executor.
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.config.name = Some(name.into());
        self
    }

    /// Runs first on each worker and blocking thread.
    pub fn on_thread_start(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.on_start = Some(Arc::new(f));
        self
    }

    /// Runs last on each worker and blocking thread.
    pub fn on_thread_stop(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.on_stop = Some(Arc::new(f));
        self
    }

    /// Runs when a worker is about to go idle. It may spawn or wake tasks.
    pub fn on_thread_park(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.on_park = Some(Arc::new(f));
        self
    }

    /// Runs when an idle worker starts work again.
    pub fn on_thread_unpark(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.on_unpark = Some(Arc::new(f));
        self
    }

    /// Every how many polls a task from another thread goes first, at most. The default is 61, and
    /// 31 for a current-thread executor. A worker whose polls are slow shortens it.
    pub fn global_queue_interval(&mut self, polls: u32) -> &mut Self {
        self.config.global_queue_interval = Some(polls);
        self
    }

    /// Every how many polls a busy worker looks at I/O and timers. The default is 61.
    pub fn event_interval(&mut self, polls: u32) -> &mut Self {
        self.config.event_interval = polls;
        self
    }

    /// The most I/O events taken at once. The default is 1,024.
    pub fn max_io_events_per_tick(&mut self, events: usize) -> &mut Self {
        self.config.events_per_wait = events;
        self
    }

    /// A lower limit on I/O events for a worker that still has tasks queued.
    pub fn max_io_events_per_busy_tick(&mut self, events: usize) -> &mut Self {
        self.config.events_per_busy_poll = Some(events);
        self
    }

    /// Whether sockets and other I/O may be used. The default is true.
    pub fn io(&mut self, enabled: bool) -> &mut Self {
        self.config.io = enabled;
        self
    }

    /// Whether timers may be used. The default is true.
    pub fn time(&mut self, enabled: bool) -> &mut Self {
        self.config.time = enabled;
        self
    }

    /// Starts a current-thread executor with its clock paused, for tests. The clock then jumps to
    /// the next timer whenever there is nothing else to do.
    pub fn start_paused(&mut self, paused: bool) -> &mut Self {
        self.config.start_paused = paused;
        self
    }

    /// For tests: hands off healthy polls at random and shuffles scheduling choices, from `seed`.
    /// The default is `UNSTALL_CHAOS`, then off.
    pub fn chaos(&mut self, seed: u64) -> &mut Self {
        self.config.chaos = Some(seed);
        self
    }

    /// Whether memory is given back after a burst, and deferred garbage is freed every two minutes.
    /// The default is `UNSTALL_SCAVENGE`, then on.
    pub fn scavenge(&mut self, on: bool) -> &mut Self {
        self.scavenge = Some(on);
        self
    }

    /// Runs each time that [`scavenge`](Self::scavenge) has freed memory, on a thread of its own
    /// that calls the thread hooks. It is the place to ask an allocator other than the C library's
    /// to return memory.
    pub fn on_reclaim(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.upkeep.on_reclaim = Some(Arc::new(f));
        self
    }

    /// How often an executor in use looks at its load, its memory and its CPUs. Deferred garbage is
    /// freed every 24th time. The default is `UNSTALL_UPKEEP_INTERVAL`, then 5 s.
    pub fn upkeep_interval(&mut self, interval: Duration) -> &mut Self {
        self.upkeep_interval = Some(interval);
        self
    }

    /// Whether the number of workers follows the affinity and the cgroup's quota as they change. It
    /// never does once a number has been chosen. The default is on.
    pub fn follow_cpus(&mut self, on: bool) -> &mut Self {
        self.follow_cpus = Some(on);
        self
    }

    /// Starts the executor.
    ///
    /// # Errors
    ///
    /// If a setting or environment variable is invalid, or the OS refuses a thread or descriptor.
    pub fn build(&self) -> Result<Executor, BuildError> {
        let env = Environment::capture();
        let config = self.resolve(&env, self.config.current_thread)?;
        unstall_executor::Executor::start(config, &|handle| self.hooks(&env, handle)).map(Executor)
    }

    /// Starts a current-thread executor that also takes `!Send` tasks.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn build_local(&self) -> Result<LocalExecutor, BuildError> {
        let env = Environment::capture();
        LocalExecutor::start(self.resolve(&env, true)?, &|handle| {
            self.hooks(&env, handle)
        })
    }

    /// Adds the environment and the defaults.
    fn resolve(&self, env: &Environment, current_thread: bool) -> Result<Config, BuildError> {
        let mut config = self.config.clone();
        if env.read(&settings::TRUST_SECCOMP)? == Some(true) {
            unstall_os::sandbox::trust();
        }
        let mut procs = env.read(&settings::PROCS)?;
        config.procs = match self.procs {
            Some(procs) => procs,
            None if current_thread => 1,
            None => {
                if procs.is_none() {
                    procs = env.read(&settings::TOKIO_WORKER_THREADS)?;
                }
                if procs.is_none() && self.follow_cpus != Some(false) {
                    config.upkeep.cpus = CpuCounter::new();
                }
                // This reads files, as tokio does for its default.
                procs.unwrap_or_else(|| unstall_os::count_cpus().min(MAX_PROCS))
            }
        };
        let upkeep = &mut config.upkeep;
        config.handoff = env
            .or(self.handoff, &settings::HANDOFF)?
            .unwrap_or(config.handoff);
        config.max_blocked_threads = (env
            .or(self.max_blocked_threads, &settings::MAX_BLOCKED_THREADS)?)
        .unwrap_or(config.max_blocking_threads);
        config.chaos = env.or(config.chaos, &settings::CHAOS)?;
        upkeep.scavenge = env
            .or(self.scavenge, &settings::SCAVENGE)?
            .unwrap_or(upkeep.scavenge);
        upkeep.interval = env
            .or(self.upkeep_interval, &settings::UPKEEP_INTERVAL)?
            .unwrap_or(upkeep.interval);
        settings::check_period("upkeep_interval", self.upkeep_interval)?;
        Ok(config)
    }

    #[cfg(feature = "diagnostics")]
    fn hooks(
        &self,
        env: &Environment,
        handle: &Handle,
    ) -> Result<Option<Arc<dyn Hooks>>, BuildError> {
        unstall_diagnostics::attach(handle, &self.resolve_diagnostics(env)?)
    }

    #[cfg(not(feature = "diagnostics"))]
    fn hooks(&self, _: &Environment, _: &Handle) -> Result<Option<Arc<dyn Hooks>>, BuildError> {
        Ok(None)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.config.name)
            .field("current_thread", &self.config.current_thread)
            .field("procs", &self.procs)
            .field("handoff", &self.handoff)
            .finish_non_exhaustive()
    }
}
