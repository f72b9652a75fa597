//! What both kinds of executor have.

use std::io;
use std::sync::{Arc, Weak};

use crate::blocking::Pool;
use crate::config::Config;
use crate::diagnostics::Diagnostics;
use crate::driver::Driver;
use crate::external::External;
use crate::handle::ExecutorId;
use crate::queue::SharedQueue;
use crate::task::{Runnable, Schedule, TaskList};
use crate::threads::Threads;
use crate::upkeep::Upkeep;

pub(crate) struct Shared {
    pub(crate) id: ExecutorId,
    pub(crate) config: Config,
    pub(crate) driver: Driver,
    /// Tasks from threads that hold no P.
    pub(crate) global: SharedQueue,
    pub(crate) blocking: Pool,
    pub(crate) external: External,
    pub(crate) threads: Threads,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) upkeep: Upkeep,
    lists: Box<[Arc<TaskList>]>,
}

impl Shared {
    /// Builds a scheduler around a new `Shared`. Ps beyond `shards` share timer queues and lists.
    pub(crate) fn build<S: Schedule + 'static>(
        config: Config,
        shards: usize,
        scheduler: impl FnOnce(Self) -> S,
    ) -> io::Result<Arc<S>> {
        let driver = Driver::new(shards, config.clock, config.io)?;
        Ok(Arc::new_cyclic(|home: &Weak<S>| {
            scheduler(Self {
                id: ExecutorId::next(),
                driver,
                global: SharedQueue::default(),
                blocking: Pool::new(config.max_blocking_threads),
                external: External::default(),
                threads: Threads::default(),
                diagnostics: Diagnostics::new(shards),
                upkeep: Upkeep::default(),
                lists: (0..shards).map(|_| TaskList::new(home.clone())).collect(),
                config,
            })
        }))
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
}
