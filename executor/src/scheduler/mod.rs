//! The three schedulers, and what they share.
//!
//! | Module | Runs tasks on |
//! |---|---|
//! | `multi` | Worker threads, with stealing and handoff |
//! | `single` | The thread that is inside `block_on` |
//! | `set` | The thread that polls a `LocalSet` |

mod counters;
pub(crate) mod current;
mod histogram;
mod local_queue;
pub(crate) mod multi;
mod poll;
mod queue;
pub(crate) mod set;
mod shared;
pub(crate) mod single;
pub(crate) mod wait;

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use unstall_task::Runnable;

use crate::blocking::Pool;
use crate::config::Config;
use crate::driver::Driver;
use crate::hooks::TaskMeta;
use crate::threads::Threads;
use crate::upkeep::Upkeep;
use crate::{blocking, threads, upkeep};
pub(crate) use counters::ProcCounters;
pub use histogram::Histogram;
use multi::Multi;
pub(crate) use shared::Shared;
use single::Single;

/// How long a poll's nested `block_on` keeps I/O and timers during shutdown. tokio ends it at once,
/// and a program may count on that to exit.
const POLL_GRACE: Duration = Duration::from_millis(100);
/// The same for a destructor, and for `block_in_place`.
const CLEAN_UP_GRACE: Duration = Duration::from_secs(2);

/// The scheduler of an executor.
#[derive(Clone)]
pub(crate) enum Scheduler {
    Multi(Arc<Multi>),
    Single(Arc<Single>),
}

impl Scheduler {
    #[inline(always)]
    pub(crate) fn shared(&self) -> &Shared {
        match self {
            Self::Multi(scheduler) => &scheduler.shared,
            Self::Single(scheduler) => &scheduler.shared,
        }
    }

    /// Queues a new task, or returns it if the executor has shut down.
    pub(crate) fn spawn(&self, mut task: Runnable) -> Option<Runnable> {
        poll::note_queued(&mut task);
        if let Some(hooks) = self.shared().task_hooks() {
            hooks.spawn(TaskMeta::of(&task));
        }
        match self {
            Self::Multi(scheduler) => scheduler.spawn(task),
            Self::Single(scheduler) => scheduler.spawn(task),
        }
    }
}

impl threads::Host for Scheduler {
    fn config(&self) -> &Config {
        &self.shared().config
    }

    fn threads(&self) -> &Threads {
        &self.shared().threads
    }

    fn run_entered(&self, f: impl FnOnce()) {
        let _entered = current::enter(self);
        f();
    }
}

impl upkeep::Host for Scheduler {
    #[inline]
    fn upkeep(&self) -> &Upkeep {
        &self.shared().upkeep
    }

    fn has_sysmon(&self) -> bool {
        matches!(self, Self::Multi(_))
    }

    fn alive_tasks(&self) -> usize {
        // In this order, so that a task that is counted as finished is also counted as spawned.
        let (finished, spawned) = match self {
            Self::Multi(scheduler) => {
                let procs = || scheduler.procs.iter().map(|proc| &proc.counters);
                let others = &scheduler.counters;
                (
                    procs().map(|proc| proc.finished.get()).sum::<u64>()
                        + others.finished.load(Acquire),
                    procs().map(|proc| proc.spawned.get()).sum::<u64>()
                        + others.spawned.load(Acquire),
                )
            }
            Self::Single(scheduler) => (
                scheduler.counters.finished.get(),
                scheduler.counters.spawned.get(),
            ),
        };
        (spawned + self.shared().global.spawned()).saturating_sub(finished) as usize
    }

    fn is_shutting_down(&self) -> bool {
        self.shared().global.is_closed()
    }

    fn set_procs(&self, procs: usize) {
        match self {
            Self::Multi(scheduler) if procs != scheduler.procs.count() => {
                scheduler.set_procs(procs)
            }
            _ => {}
        }
    }

    fn shrink_queues(&self) {
        self.shared().global.shrink();
        self.shared().blocking.shrink();
        if let Self::Multi(scheduler) = self {
            scheduler.shrink_queues();
        }
    }

    fn shrink_poller(&self) -> bool {
        self.shared().driver.poller.shrink()
    }

    fn ask_workers(&self) {
        if let Self::Multi(scheduler) = self {
            scheduler.call_all();
        }
    }

    fn wake_timekeeper(&self) {
        match self {
            Self::Multi(scheduler) => scheduler.wake_sysmon(),
            Self::Single(scheduler) => scheduler.announce(),
        }
    }
}

impl blocking::Host for Scheduler {
    fn pool(&self) -> &Pool {
        &self.shared().blocking
    }

    fn driver(&self) -> &Driver {
        &self.shared().driver
    }
}
