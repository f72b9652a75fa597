//! Configures and starts an executor.

use std::fmt;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use unstall_netpoll::ClockMode;

use crate::config::{self, BuildError, Config};
use crate::executor::{Executor, LocalExecutor};
use crate::handle::{Flavor, Handle, RuntimeFlavor};
use crate::multi::{self, Multi};
use crate::settings::{self, Environment};
use crate::shared::Shared;
use crate::single::Single;

/// Configures an [`Executor`]. What is set here wins over the environment.
#[derive(Clone, Default)]
pub struct Builder {
    pub(crate) config: Config,
    current_thread: bool,
    procs: Option<usize>,
    handoff: Option<bool>,
    max_blocked_threads: Option<usize>,
    global_queue_interval: Option<u32>,
    start_paused: bool,
}

impl Builder {
    /// How many tasks are polled at once, not counting stalled polls: from 1 to 1,024. The default
    /// is `UNSTALL_PROCS`, then `TOKIO_WORKER_THREADS`, then the CPUs that the process may use, whose
    /// changes it follows.
    pub fn procs(&mut self, procs: usize) -> &mut Self {
        self.procs = Some(procs);
        self
    }

    /// Runs tasks on the thread that calls `block_on`, with no workers and no handoff.
    pub fn current_thread(&mut self) -> &mut Self {
        self.current_thread = true;
        self
    }

    /// Whether a stalled poll loses its P. If not, only `block_in_place` and a nested `block_on`
    /// add polls beyond the number of Ps. The default is `UNSTALL_HANDOFF`, then on.
    pub fn handoff(&mut self, on: bool) -> &mut Self {
        self.handoff = Some(on);
        self
    }

    /// How many polls may be blocked without a P. Further ones keep theirs, and work queues. The
    /// default is `UNSTALL_MAX_BLOCKED_THREADS`, then [`max_blocking_threads`](Self::max_blocking_threads).
    pub fn max_blocked_threads(&mut self, limit: usize) -> &mut Self {
        self.max_blocked_threads = Some(limit);
        self
    }

    /// How many threads may be in `spawn_blocking` jobs, or in `block_in_place` without a P. The
    /// default is 512.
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

    /// Runs when a P is about to go idle. It may spawn or wake tasks.
    pub fn on_thread_park(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.on_park = Some(Arc::new(f));
        self
    }

    /// Runs when an idle P starts work again.
    pub fn on_thread_unpark(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.on_unpark = Some(Arc::new(f));
        self
    }

    /// Every how many polls a task from another thread goes first, at most. The default is 61, and
    /// 31 for a current-thread executor. A P whose polls are slow shortens it.
    pub fn global_queue_interval(&mut self, polls: u32) -> &mut Self {
        self.global_queue_interval = Some(polls);
        self
    }

    /// Every how many polls a busy P looks at I/O and timers. The default is 61.
    pub fn event_interval(&mut self, polls: u32) -> &mut Self {
        self.config.event_interval = polls;
        self
    }

    /// The most I/O events taken at once. The default is 1,024.
    pub fn max_io_events_per_tick(&mut self, events: usize) -> &mut Self {
        self.config.events_per_wait = events;
        self
    }

    /// A lower limit on I/O events for a P that still has tasks queued.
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
        self.start_paused = paused;
        self
    }

    /// For tests: evicts healthy polls at random and shuffles scheduling choices, from `seed`. The
    /// default is `UNSTALL_CHAOS`, then off.
    pub fn chaos(&mut self, seed: u64) -> &mut Self {
        self.config.chaos = Some(seed);
        self
    }

    /// Starts the executor.
    ///
    /// # Errors
    ///
    /// If a setting or environment variable is invalid, or the OS refuses a thread or descriptor.
    pub fn build(&self) -> Result<Executor, BuildError> {
        if self.current_thread {
            return self.build_single(None);
        }
        let config = self.resolve(RuntimeFlavor::MultiThread)?;
        multi::prepare_fences();
        let shards = config.procs.max(config::cpus());
        let scheduler = Shared::build(config, shards, Multi::new).map_err(no_poller())?;
        let executor = with_diagnostics(scheduler.handle())?;
        scheduler
            .start()
            .map_err(BuildError::os("start a thread"))?;
        Ok(executor)
    }

    /// Starts a current-thread executor that also takes `!Send` tasks.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn build_local(&self) -> Result<LocalExecutor, BuildError> {
        self.build_single(Some(std::thread::current().id()))
            .map(LocalExecutor::new)
    }

    fn build_single(&self, owner: Option<ThreadId>) -> Result<Executor, BuildError> {
        let config = self.resolve(RuntimeFlavor::CurrentThread)?;
        let scheduler = Shared::build(config, 1, |shared| Single::new(shared, owner));
        with_diagnostics(Handle(Flavor::Single(scheduler.map_err(no_poller())?)))
    }

    /// Adds the environment and the defaults, and checks the result.
    fn resolve(&self, flavor: RuntimeFlavor) -> Result<Config, BuildError> {
        let mut config = self.config.clone();
        let single = flavor == RuntimeFlavor::CurrentThread;
        let env = Environment::capture();
        if env.read(&settings::TRUST_SECCOMP)? == Some(true) {
            unstall_os::sandbox::trust();
        }
        config.diagnostics.resolve(&env)?;
        config.upkeep.resolve(&env)?;
        let mut procs = env.read(&settings::PROCS)?;
        config.procs = match self.procs {
            Some(procs) => config::check_procs("procs", procs, flavor)?,
            None if single => 1,
            None => {
                if procs.is_none() {
                    procs = env.read(&settings::TOKIO_WORKER_THREADS)?;
                }
                if procs.is_none() {
                    config.upkeep.count_cpus();
                }
                procs.unwrap_or_else(config::default_procs)
            }
        };
        let handoff = self.handoff.or(env.read(&settings::HANDOFF)?);
        config.handoff = handoff.unwrap_or(config.handoff);
        let cap = self
            .max_blocked_threads
            .or(env.read(&settings::MAX_BLOCKED_THREADS)?);
        config.max_blocked_threads = cap.unwrap_or(config.max_blocking_threads);
        env.fill(&mut config.chaos, &settings::CHAOS)?;
        // A model must take the same path every time, whatever the clock says.
        config.paces_global_queue = self.global_queue_interval.is_none() && !cfg!(unstall_loom);
        config.global_queue_interval =
            self.global_queue_interval
                .unwrap_or(if single { 31 } else { 61 });
        config.clock = match (single, self.start_paused) {
            (true, true) => ClockMode::Paused,
            (true, false) => ClockMode::Pausable,
            (false, false) => ClockMode::Real,
            (false, true) => {
                let expected = "false unless the executor is current-thread";
                return Err(BuildError::setting("start_paused", true, expected));
            }
        };
        let counts = [
            ("max_blocking_threads", config.max_blocking_threads),
            (
                "global_queue_interval",
                config.global_queue_interval as usize,
            ),
            ("event_interval", config.event_interval as usize),
            ("max_io_events_per_tick", config.events_per_wait),
            ("max_io_events_per_busy_tick", config.events_per_poll(false)),
        ];
        if let Some((name, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(BuildError::setting(name, 0, "at least 1"));
        }
        crate::spin::prepare(config.procs);
        if config.io {
            unstall_netpoll::reserve_descriptors();
        }
        Ok(config)
    }
}

fn with_diagnostics(handle: Handle) -> Result<Executor, BuildError> {
    let executor = Executor(handle);
    executor.0.shared().diagnostics.start(&executor.0)?;
    Ok(executor)
}

fn no_poller() -> impl FnOnce(std::io::Error) -> BuildError {
    BuildError::os("open the poller")
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.config.name)
            .field("current_thread", &self.current_thread)
            .field("procs", &self.procs)
            .field("handoff", &self.handoff)
            .finish_non_exhaustive()
    }
}
