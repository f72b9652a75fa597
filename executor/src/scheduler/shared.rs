//! What both kinds of executor have.

use std::io;
use std::sync::{Arc, OnceLock, Weak};

use crossbeam_utils::CachePadded;
use unstall_netpoll::ClockMode;
use unstall_primitives::Mutex;
use unstall_task::{Runnable, Schedule, TaskList};

use super::histogram::Buckets;
use super::queue::SharedQueue;
use crate::blocking::Pool;
use crate::config::{Config, ExecutorId};
use crate::driver::Driver;
use crate::hooks::{self, Hooks};
use crate::threads::Threads;
use crate::upkeep::Upkeep;

pub(crate) struct Shared {
    pub(crate) id: ExecutorId,
    pub(crate) config: Config,
    pub(crate) driver: Driver,
    /// Tasks from threads that hold no P.
    pub(crate) global: SharedQueue,
    pub(crate) blocking: Pool,
    pub(crate) threads: Threads,
    pub(crate) upkeep: Upkeep,
    /// Set before any poll, with whether they want to see tasks.
    pub(crate) hooks: OnceLock<(Arc<dyn Hooks>, bool)>,
    /// Scheduling delays in microseconds, by P.
    pub(crate) delays: Box<[CachePadded<Buckets>]>,
    lists: Box<[Arc<TaskList>]>,
    /// For dumps: the lists of the `LocalSet`s that were polled in this executor.
    sets: Mutex<Vec<Weak<TaskList>>>,
}

impl Shared {
    /// Builds a scheduler around a new `Shared`. Ps beyond `shards` share timer queues and lists.
    pub(crate) fn build<S: Schedule + 'static>(
        config: Config,
        shards: usize,
        scheduler: impl FnOnce(Self) -> S,
    ) -> io::Result<Arc<S>> {
        let clock = match (config.start_paused, config.current_thread) {
            (true, _) => ClockMode::Paused,
            (false, true) => ClockMode::Pausable,
            (false, false) => ClockMode::Real,
        };
        let driver = Driver::new(shards, clock, config.io)?;
        Ok(Arc::new_cyclic(|home: &Weak<S>| {
            scheduler(Self {
                id: ExecutorId::next(),
                driver,
                global: SharedQueue::default(),
                blocking: Pool::new(config.max_blocking_threads),
                threads: Threads::default(),
                upkeep: Upkeep::default(),
                hooks: OnceLock::new(),
                delays: (0..shards).map(|_| CachePadded::default()).collect(),
                lists: (0..shards).map(|_| TaskList::new(home.clone())).collect(),
                sets: Mutex::default(),
                config,
            })
        }))
    }

    pub(crate) fn hooks(&self) -> Option<&Arc<dyn Hooks>> {
        self.hooks.get().map(|(hooks, _)| hooks)
    }

    /// The hooks, if they want to see tasks.
    #[inline]
    pub(crate) fn task_hooks(&self) -> Option<&Arc<dyn Hooks>> {
        let (hooks, wants_tasks) = self.hooks.get()?;
        wants_tasks.then_some(hooks)
    }

    /// Runs `f` with the hooks, which see this thread's polls meanwhile. It gets `None` without them.
    pub(crate) fn with_task_hooks(&self, f: impl FnOnce(Option<&dyn Hooks>)) {
        match self.task_hooks() {
            Some(own) => hooks::enter(own, || f(Some(&**own))),
            None => f(None),
        }
    }

    pub(crate) fn list(&self, proc: usize) -> &Arc<TaskList> {
        &self.lists[proc % self.lists.len()]
    }

    pub(crate) fn lists(&self) -> impl Iterator<Item = &Arc<TaskList>> {
        self.lists.iter()
    }

    /// Cancels every task before any is dropped, so that no destructor can get one polled.
    pub(crate) fn close_lists(&self) -> Vec<Runnable> {
        self.lists.iter().flat_map(|list| list.close()).collect()
    }

    /// Forgets dead sets only when the vector would grow, so that adding stays cheap.
    pub(crate) fn add_set(&self, list: &Arc<TaskList>) {
        let mut sets = self.sets.lock();
        if sets.len() == sets.capacity() {
            sets.retain(|set| set.strong_count() > 0);
            let alive = sets.len();
            sets.reserve(alive);
        }
        sets.push(Arc::downgrade(list));
    }

    pub(crate) fn sets(&self) -> Vec<Arc<TaskList>> {
        self.sets.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
