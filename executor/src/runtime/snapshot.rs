//! An executor's counters, copied out.

use std::sync::atomic::Ordering::Relaxed;

use unstall_sysmon::Limit;

use super::RuntimeMetrics;
use crate::scheduler::multi::{Allowance, Multi};
use crate::scheduler::{Histogram, ProcCounters, Scheduler};

/// An executor's counters at about one moment. They are read one by one while it runs, so they need
/// not add up exactly. Totals count from its start, and leave out the tasks of `LocalSet`s.
///
/// A *P* is what other pages call a worker: a run queue and the right to poll its tasks. A *worker
/// thread* holds one P, or none while it finishes a poll that stalled. *Sysmon* is the thread that
/// watches for those polls, and hands their Ps to other threads.
///
/// ```
/// let executor = unstall::Executor::builder().procs(2).build()?;
/// executor.spawn(std::future::pending::<()>());
/// let snapshot = executor.metrics().snapshot();
/// assert_eq!((snapshot.procs, snapshot.alive_tasks), (2, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The number of Ps.
    pub procs: usize,
    /// Ps whose thread is waiting for work.
    pub idle_procs: usize,
    /// Ps that are looking for a task to steal.
    pub spinning_procs: usize,
    /// Worker threads, whatever they are doing. Sysmon and the blocking pool are not included.
    pub threads: usize,
    /// Worker threads that are finishing a blocked poll without a P.
    pub blocked_threads: usize,
    /// Worker threads that are finishing a long poll without a P.
    pub long_threads: usize,
    /// Worker threads with nothing to do, of which each idle P has one.
    pub spare_threads: usize,
    /// Threads of the pool that serves `spawn_blocking` and handoffs, less those that are workers.
    pub blocking_threads: usize,
    /// Those of them that have no job.
    pub idle_blocking_threads: usize,
    /// `spawn_blocking` jobs that wait for a thread.
    pub queued_blocking_jobs: usize,
    /// Tasks that have been spawned and have not ended.
    pub alive_tasks: usize,
    /// Tasks in the queues that all Ps share.
    pub global_queue: usize,
    /// Tasks in each P's own queue. Empty for a current-thread executor.
    pub local_queues: Vec<usize>,
    /// Tasks that are expected to stall, and wait for a thread of their own. They count in
    /// `global_queue` too.
    pub queued_to_stall: usize,
    /// The limit that last kept a stalled poll, or such a task, from having a thread.
    pub last_limit: Option<Limit>,
    /// Total polls of tasks.
    pub polls: u64,
    /// Those of them that ran without a P, because their task had stalled just before.
    pub polls_aside: u64,
    /// Total batches of tasks that one P took from another.
    pub steals: u64,
    /// Total times that a P went idle.
    pub parks: u64,
    /// Total Ps taken from polls that were asleep in the kernel.
    pub handoffs_blocked: u64,
    /// Total Ps taken from polls that were computing.
    pub handoffs_long: u64,
    /// Total Ps given up by `block_in_place` or a nested `block_on`.
    pub handoffs_voluntary: u64,
    /// Total stalled polls that kept their P because of a [`Limit`].
    pub cap_hits: u64,
    /// Total threads that the OS would not start.
    pub thread_refusals: u64,
    /// Total tasks that I/O or timers woke.
    pub wakeups: u64,
    /// How many of those a P took at once.
    pub batch_sizes: Histogram,
    /// Microseconds from a task's spawn or wake to its poll, for about one in a thousand. Yields
    /// are not sampled.
    pub scheduling_delay: Histogram,
    /// Total stalls recorded. It stays 0 unless they are reported.
    pub stalls: u64,
    /// Total records of stalls that were dropped because reporting had fallen behind.
    pub stalls_dropped: u64,
    /// Total scavenges begun.
    pub scavenges: u64,
    /// Total scavenges and forced reclaims finished.
    pub reclaims: u64,
}

impl RuntimeMetrics {
    /// Copies all of the executor's counters.
    pub fn snapshot(&self) -> Snapshot {
        let shared = self.0.shared();
        let pool = shared.blocking.stats();
        let mut snapshot = Snapshot {
            procs: self.num_workers(),
            threads: pool.on_duty,
            blocking_threads: pool.threads,
            idle_blocking_threads: pool.idle,
            queued_blocking_jobs: pool.queued,
            alive_tasks: self.num_alive_tasks(),
            global_queue: self.global_queue_depth(),
            thread_refusals: shared.threads.refusals.load(Relaxed),
            ..Snapshot::default()
        };
        (snapshot.scavenges, snapshot.reclaims) = shared.upkeep.counts();
        for delays in &shared.delays {
            snapshot.scheduling_delay.merge(delays);
        }
        if let Some(observed) = shared.hooks().map(|hooks| hooks.observed()) {
            (snapshot.stalls, snapshot.stalls_dropped) = (observed.stalls, observed.stalls_dropped);
        }
        match &self.0.0 {
            Scheduler::Multi(scheduler) => snapshot.add_scheduler(scheduler),
            Scheduler::Single(scheduler) => {
                snapshot.add_proc(&scheduler.counters);
                snapshot.idle_procs = (self.worker_park_unpark_count(0) % 2) as usize;
            }
        }
        snapshot
    }
}

impl Snapshot {
    /// Handoffs of all three kinds.
    pub fn handoffs(&self) -> u64 {
        self.handoffs_blocked + self.handoffs_long + self.handoffs_voluntary
    }

    fn add_proc(&mut self, counters: &ProcCounters) {
        self.polls += counters.polls.get();
        self.steals += counters.steals.get();
        self.parks += counters.parks.get();
        self.wakeups += counters.wakeups.get();
        self.batch_sizes.merge(&counters.batches);
    }

    fn add_scheduler(&mut self, scheduler: &Multi) {
        for proc in scheduler.procs.iter() {
            self.add_proc(&proc.counters);
            self.local_queues.push(proc.stealer.len());
        }
        self.local_queues.truncate(self.procs);
        self.idle_procs = scheduler.idle.procs();
        self.spinning_procs = scheduler.idle.searching();
        self.spare_threads = self.idle_procs;
        self.blocked_threads = scheduler.lanes.count(|allowance| !allowance.is_long());
        self.long_threads = scheduler.lanes.count(Allowance::is_long);
        self.queued_to_stall = scheduler.lanes.queued();
        self.last_limit = scheduler.lanes.last_refusal();
        let counters = &scheduler.counters;
        self.polls_aside = counters.polls_aside.load(Relaxed);
        self.polls += self.polls_aside;
        self.handoffs_blocked = counters.handoffs_blocked.load(Relaxed);
        self.handoffs_long = counters.handoffs_long.load(Relaxed);
        self.handoffs_voluntary = counters.handoffs_voluntary.load(Relaxed);
        self.cap_hits = counters.cap_hits.load(Relaxed);
        self.wakeups += counters.overdue.load(Relaxed);
    }
}
