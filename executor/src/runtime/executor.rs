//! The value that owns an executor, and shuts it down when dropped.

use std::marker::PhantomData;
use std::sync::{Arc, Once};
use std::thread::ThreadId;
use std::time::Duration;

use unstall_primitives::spin;
use unstall_task::{JoinHandle, cache, coop};

use super::Handle;
use crate::config::{BuildError, Config, MAX_PROCS};
use crate::hooks::{Hooks, Step};
use crate::scheduler::multi::{self, Multi};
use crate::scheduler::single::Single;
use crate::scheduler::{Scheduler, Shared, wait};

/// Makes an executor's hooks, if it is to have any, before it polls anything.
type Attach<'a> = &'a dyn Fn(&Handle) -> Result<Option<Arc<dyn Hooks>>, BuildError>;

/// Runs tasks, timers and I/O. `unstall::Executor` builds on it, and dereferences to it.
///
/// Dropping it drops every task, and waits for polls in progress, blocking jobs and all its threads
/// to end. Dropped on one of those threads, it waits for nothing.
#[derive(Debug)]
pub struct Executor(pub(crate) Handle);

impl Executor {
    /// Starts an executor.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, the OS refuses a thread or descriptor, or `attach` fails.
    pub fn start(config: Config, attach: Attach<'_>) -> Result<Self, BuildError> {
        Self::start_for(None, config, attach)
    }

    /// `owner` is the only thread that may drive it, if it takes `!Send` tasks.
    fn start_for(
        owner: Option<ThreadId>,
        config: Config,
        attach: Attach<'_>,
    ) -> Result<Self, BuildError> {
        config.check()?;
        prepare_process(&config);
        let scheduler = if config.current_thread {
            Shared::build(config, 1, |shared| Single::new(shared, owner)).map(Scheduler::Single)
        } else {
            let shards = config.procs.max(unstall_os::estimate_cpus().min(MAX_PROCS));
            Shared::build(config, shards, Multi::new).map(Scheduler::Multi)
        };
        let executor = Self(Handle(
            scheduler.map_err(BuildError::os("open the poller"))?,
        ));
        if let Some(hooks) = attach(&executor.0)? {
            let wants_tasks = hooks.wants_tasks();
            executor
                .0
                .shared()
                .hooks
                .get_or_init(|| (hooks, wants_tasks));
        }
        if let Scheduler::Multi(scheduler) = &executor.0.0 {
            scheduler
                .start()
                .map_err(BuildError::os("start a thread"))?;
        }
        Ok(executor)
    }

    /// A handle, which can be cloned and sent to other threads.
    pub fn handle(&self) -> &Handle {
        &self.0
    }

    /// Runs `future` on this thread until it ends. Called from a task, it lets another thread take
    /// over the worker meanwhile.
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
        let drive = |step: Step<'_>| match &self.0.0 {
            Scheduler::Multi(_) => wait::block_on(step),
            Scheduler::Single(scheduler) => scheduler.block_on(step),
        };
        wait::erased(future, |step| self.0.drive(site, step, &drive))
    }

    /// Shuts down, but waits at most `duration`. Threads that are still busy then exit when done.
    pub fn shutdown_timeout(self, duration: Duration) {
        self.0.shared().threads.limit_wait(duration);
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let shared = self.0.shared();
        let entered = self.0.enter();
        coop::without_budget(|| match &self.0.0 {
            Scheduler::Multi(scheduler) => scheduler.begin_shutdown(),
            Scheduler::Single(scheduler) => scheduler.shut_down(),
        });
        drop(entered);
        let mut join = || {
            let time_left = wait::waiting(|| shared.threads.join_all());
            cache::empty_depot();
            time_left
        };
        match shared.hooks() {
            Some(hooks) => hooks.shut_down(&mut join),
            None => drop(join()),
        }
    }
}

/// Does what is best done once, before the executor has threads.
fn prepare_process(config: &Config) {
    static COUNTED: Once = Once::new();
    // Counting CPUs reads files. Under a seccomp filter the number of workers has to stand for it.
    if !COUNTED.is_completed() && unstall_os::sandbox::is_harmless() {
        COUNTED.call_once(|| spin::allow(unstall_os::estimate_cpus() > 1));
    } else if !COUNTED.is_completed() && config.procs > 1 {
        spin::allow(true);
    }
    if config.io {
        unstall_netpoll::reserve_descriptors();
    }
    if !config.current_thread {
        multi::prepare_fences();
    }
}

/// A current-thread [`Executor`] that stays on its thread, and so can run `!Send` tasks without a
/// [`LocalSet`](crate::LocalSet). `Builder::build_local` makes one.
///
/// Its tasks run only during [`block_on`](Self::block_on), and one that blocks holds up the others.
/// Dropping it drops its tasks, and waits for its blocking jobs.
///
/// ```
/// use std::cell::Cell;
/// use std::rc::Rc;
///
/// let executor = unstall::Executor::builder().build_local()?;
/// let visits = Rc::new(Cell::new(0));
/// let counter = Rc::clone(&visits);
/// let task = executor.spawn_local(async move { counter.set(counter.get() + 1) });
/// executor.block_on(task)?;
/// assert_eq!(visits.get(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct LocalExecutor {
    executor: Executor,
    stays: PhantomData<*mut ()>,
}

impl LocalExecutor {
    #[doc(hidden)]
    pub fn start(config: Config, attach: Attach<'_>) -> Result<Self, BuildError> {
        let config = Config {
            current_thread: true,
            ..config
        };
        let owner = Some(std::thread::current().id());
        Ok(Self {
            executor: Executor::start_for(owner, config, attach)?,
            stays: PhantomData,
        })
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
