//! The view of an executor's counters that tokio's stable API gives.

use std::time::Duration;

use super::Handle;
use crate::scheduler::{ProcCounters, Scheduler};
use crate::upkeep::Host;

/// A live view of an executor's counters, from [`Handle::metrics`].
///
/// A worker is a run queue and the right to poll its tasks. It keeps its index and its counters when
/// another thread takes it over. [`snapshot`](Self::snapshot) has more counters.
///
/// ```
/// let executor = unstall::Executor::builder().procs(2).build()?;
/// let metrics = executor.metrics();
/// executor.spawn(std::future::pending::<()>());
/// assert_eq!(metrics.num_workers(), 2);
/// assert_eq!(metrics.num_alive_tasks(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct RuntimeMetrics(pub(crate) Handle);

impl RuntimeMetrics {
    /// The number of workers.
    pub fn num_workers(&self) -> usize {
        match &self.0.0 {
            Scheduler::Multi(scheduler) => scheduler.procs.count(),
            Scheduler::Single(_) => 1,
        }
    }

    /// Tasks that have been spawned and have not ended.
    pub fn num_alive_tasks(&self) -> usize {
        self.0.0.alive_tasks()
    }

    /// Tasks that wait in the queues that all workers share.
    pub fn global_queue_depth(&self) -> usize {
        let overdue = match &self.0.0 {
            Scheduler::Multi(scheduler) => scheduler.collected.len() + scheduler.lanes.queued(),
            Scheduler::Single(_) => 0,
        };
        self.0.shared().global.len() + overdue
    }

    /// How long the worker has been busy, up to this moment.
    ///
    /// # Panics
    ///
    /// If there is no such worker. The same goes for the other `worker_` methods.
    #[track_caller]
    pub fn worker_total_busy_duration(&self, worker: usize) -> Duration {
        self.proc(worker).busy.total()
    }

    /// How often the worker has gone idle.
    #[track_caller]
    pub fn worker_park_count(&self, worker: usize) -> u64 {
        self.proc(worker).parks.get()
    }

    /// How often the worker has gone idle or started again. It is odd while the worker is idle.
    #[track_caller]
    pub fn worker_park_unpark_count(&self, worker: usize) -> u64 {
        let proc = self.proc(worker);
        proc.unparks.get() + proc.parks.get()
    }

    #[track_caller]
    fn proc(&self, index: usize) -> &ProcCounters {
        let counters = match &self.0.0 {
            Scheduler::Multi(scheduler) => scheduler.procs.get(index).map(|proc| &*proc.counters),
            Scheduler::Single(scheduler) => (index == 0).then_some(&scheduler.counters),
        };
        counters.expect("the executor has no worker with that index")
    }
}
