//! The multi-threaded scheduler.
//!
//! A P is the right to poll tasks: a `Core`, owned by one thread at a time, and a `Proc` that all
//! can see. A thread is a [`Worker`] to itself and a `Remote` to others.
//!
//! | File | Job |
//! |---|---|
//! | `worker` | The loop that polls tasks |
//! | `handoff` | How a P changes threads, and comes back |
//! | `search` | Where the next task comes from |
//! | `manners` | When a steal would cost more than it gains |
//! | `idle` | Idle workers, and the protocol that loses no wake-up |
//! | `lease` | How sysmon takes a `Core` from a thread that is inside a poll |
//! | `aside` | Polls that run without a P |
//! | `events` | From the poller's wakers to queued tasks |
//! | `monitor` | Sysmon's view of all this |
//! | `inspect` | What diagnostics and upkeep need |
//! | `shutdown` | Dropping every task |

mod aside;
mod deque;
mod events;
mod handoff;
mod idle;
mod inspect;
mod lease;
#[cfg(all(test, unstall_loom))]
#[path = "../../../models/multi.rs"]
mod loom_multi;
mod manners;
mod monitor;
mod pace;
mod proc;
mod search;
mod shutdown;
mod worker;

use std::io;
use std::sync::Arc;
use std::task::Waker;

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::{Ordering::SeqCst, fence};

use super::counters::SharedCounters;
use super::{Scheduler, poll};
use crate::scheduler::Shared;
use crate::scheduler::queue::SharedQueue;
pub(crate) use aside::Allowance;
use aside::Aside;
use idle::Idle;
pub(crate) use lease::prepare_fences;
use monitor::Sysmon;
use proc::{Core, Procs};
use shutdown::Phase;
use unstall_task::{Home, Runnable, Schedule};
use worker::Remote;
pub(crate) use worker::{Worker, with_worker};

pub(crate) struct Multi {
    pub(crate) shared: Shared,
    pub(crate) procs: Procs,
    /// Tasks that I/O or a timer woke while no P was free. They go before other queued tasks.
    pub(crate) overdue: SharedQueue,
    pub(crate) idle: Idle,
    pub(crate) aside: Aside,
    sysmon: CachePadded<Sysmon>,
    /// Read at every poll.
    shutdown: CachePadded<Phase>,
    /// Every worker, with a P or without.
    remotes: Mutex<Vec<Arc<Remote>>>,
    /// Held while the number of Ps changes.
    resizing: Mutex<()>,
    /// Counts for threads that hold no P.
    pub(crate) counters: CachePadded<SharedCounters>,
}

impl Multi {
    /// A scheduler with no Ps and no threads yet.
    pub(crate) fn new(shared: Shared) -> Self {
        Self {
            sysmon: CachePadded::new(Sysmon::new(&shared)),
            shared,
            procs: Procs::default(),
            overdue: SharedQueue::default(),
            idle: Idle::default(),
            aside: Aside::default(),
            shutdown: CachePadded::default(),
            remotes: Mutex::default(),
            resizing: Mutex::default(),
            counters: CachePadded::default(),
        }
    }

    /// Starts a thread for each P, and sysmon. On failure the caller shuts down.
    pub(crate) fn start(self: &Arc<Self>) -> io::Result<()> {
        self.shared.threads.prepare_for_sysmon();
        self.start_procs()?;
        self.start_monitor()
    }

    fn start_procs(self: &Arc<Self>) -> io::Result<()> {
        let (handle, pool) = (self.handle(), &self.shared.blocking);
        (0..self.resize(self.shared.config.procs)).try_for_each(|_| {
            pool.name_a_thread(&handle);
            pool.add_thread(&handle).map(drop)
        })
    }

    pub(crate) fn handle(self: &Arc<Self>) -> Scheduler {
        Scheduler::Multi(Arc::clone(self))
    }

    #[inline]
    fn home(&self) -> Home {
        Home::of(self)
    }

    /// Queues a new task, or returns it if the executor has shut down.
    #[inline]
    pub(crate) fn spawn(&self, task: Runnable) -> Option<Runnable> {
        if self.shutdown.has_begun() {
            return Some(task);
        }
        let task = with_worker(|worker| match worker {
            Some(worker) if worker.home() == self.home() => worker.push_next(task, true),
            _ => Some(task),
        })?;
        let refused = self.shared.global.spawn(task);
        self.announce();
        refused
    }

    /// Makes sure that a thread will look at what was just put in a shared queue.
    fn announce(&self) {
        // Pairs with the fence in `recheck`: see `idle`.
        fence(SeqCst);
        self.wake_searcher();
        if !self.idle.has_procs() {
            self.sysmon.alert();
        }
    }

    fn has_shared_backlog(&self) -> bool {
        !self.shared.global.is_empty() || !self.overdue.is_empty()
    }

    /// Whether a thread with a P could find a task.
    fn has_backlog(&self) -> bool {
        self.has_shared_backlog() || self.procs.iter().any(|proc| !proc.stealer.is_empty())
    }
}

impl Schedule for Multi {
    fn schedule_here(mut task: Runnable) -> Option<Runnable> {
        poll::note_queued(&mut task);
        with_worker(|worker| match worker {
            Some(worker) if worker.home() == task.home() => worker.push_next(task, false),
            _ => Some(task),
        })
    }

    fn schedule(self: Arc<Self>, task: Runnable) -> Option<Waker> {
        self.shared.global.extend([task]);
        self.announce();
        None
    }
}
