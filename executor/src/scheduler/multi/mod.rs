//! The multi-threaded scheduler.
//!
//! A P is the right to poll tasks: a `Core`, owned by one thread at a time, and a `Proc` that all
//! can see. A thread is a [`Worker`] to itself and a `Remote` to others.
//!
//! | File | Job |
//! |---|---|
//! | `worker` | The loop that polls tasks |
//! | `proc`, `run_queue` | A P, and the order of its tasks |
//! | `search` | Where the next task comes from |
//! | `events` | From the poller's wakers to queued tasks |
//! | `idle` | Idle workers, and the protocol that loses no wake-up |
//! | `lease`, `handoff` | How a P leaves a thread that is inside a poll, and comes back |
//! | `stalled`, `lanes` | Polls that run without a P, and their limits |
//! | `predict` | Which polls are expected to stall |
//! | `monitor`, `lane_monitor`, `doze` | Sysmon's view of all this, and when it may sleep |
//! | `inspect` | What dumps and upkeep need |
//! | `shutdown` | Dropping every task |

mod doze;
mod events;
mod handoff;
mod idle;
mod inspect;
mod lane_monitor;
mod lanes;
mod lease;
#[cfg(all(test, unstall_loom))]
#[path = "../../../models/multi.rs"]
mod loom_multi;
mod monitor;
mod predict;
mod proc;
mod run_queue;
mod search;
mod shutdown;
mod stalled;
mod worker;

use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::{Ordering::SeqCst, fence};

use super::counters::SharedCounters;
use super::{Scheduler, poll};
use crate::scheduler::Shared;
use crate::scheduler::queue::SharedQueue;
use doze::Sysmon;
use idle::Idle;
pub(crate) use lanes::Allowance;
use lanes::Lanes;
pub(crate) use lease::prepare_fences;
use predict::TypeRecords;
use proc::{Core, Procs};
use shutdown::Phase;
use stalled::SlowSites;
use unstall_task::{Home, Runnable, Schedule};
use worker::Remote;
pub(crate) use worker::{Worker, with_worker};

pub(crate) struct Multi {
    pub(crate) shared: Shared,
    pub(crate) procs: Procs,
    /// Tasks that sysmon has collected from I/O and timers. The next P to finish a poll takes them.
    pub(crate) collected: SharedQueue,
    pub(crate) idle: Idle,
    pub(crate) lanes: CachePadded<Lanes>,
    records: TypeRecords,
    slow_sites: SlowSites,
    started: Instant,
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
            collected: SharedQueue::default(),
            idle: Idle::default(),
            lanes: CachePadded::default(),
            records: TypeRecords::default(),
            slow_sites: SlowSites::default(),
            started: Instant::now(),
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

    /// The time for the policy. It stands still in a model, which must take the same path each time.
    #[inline]
    fn now(&self) -> Duration {
        match cfg!(unstall_loom) {
            true => Duration::ZERO,
            false => self.started.elapsed(),
        }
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
        !self.shared.global.is_empty() || !self.collected.is_empty()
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
