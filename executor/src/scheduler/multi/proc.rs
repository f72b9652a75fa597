//! A P: the part that its thread owns, and the part that all threads see.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use unstall_primitives::atomic::{AtomicBool, AtomicUsize};

use super::handoff::Ownership;
use super::run_queue::{self, RunQueue, Stealer};
use crate::config::MAX_PROCS;
use crate::scheduler::ProcCounters;
use unstall_primitives::spin::Spinner;
use unstall_sysmon::tuning::TURN;
use unstall_sysmon::{Intake, Load, Progress, StealBackOff};

pub(crate) struct Proc {
    pub(super) index: usize,
    pub(crate) stealer: Stealer,
    /// Written only by the thread that has the `Core`.
    pub(crate) counters: CachePadded<ProcCounters>,
    pub(super) status: CachePadded<Status>,
    /// How long its polls have lately taken, and when that was measured, in nanoseconds.
    timing: CachePadded<[AtomicU64; 2]>,
}

impl Proc {
    pub(super) fn load(&self, now: Duration) -> Load {
        let [poll_time, timed_at] =
            [0, 1].map(|field| Duration::from_nanos(self.timing[field].load(Relaxed)));
        Load {
            queued: self.stealer.len(),
            poll_time,
            age: now.saturating_sub(timed_at),
        }
    }
}

/// For sysmon and thieves.
#[derive(Default)]
pub(super) struct Status {
    /// The P is in use and not idle.
    pub(super) held: AtomicBool,
    /// A thief asks for half of the queue.
    pub(super) share_wanted: AtomicBool,
    /// The home thread waits for the `Core`.
    pub(super) wanted_back: AtomicBool,
    /// The next thread that the pool sends becomes the home thread.
    pub(super) needs_home: AtomicBool,
    pub(super) ownership: Mutex<Ownership>,
}

/// Aligned, so that two Ps never write one cache line.
#[repr(align(128))]
pub(super) struct Core {
    pub(super) proc: Arc<Proc>,
    pub(super) queue: RunQueue,
    /// Polls until its next turn, until the global queue's, and between two of those.
    pub(super) until_turn: u32,
    pub(super) until_global: u32,
    pub(super) global_interval: u32,
    /// How many more tasks to take from which P, and when to compare queues again.
    pub(super) polls_to_help: u32,
    pub(super) helped: usize,
    pub(super) next_comparison: Duration,
    /// How long its polls have lately taken, and the time and count from which the next are timed.
    pub(super) poll_time: Duration,
    timed_from: (Duration, u64),
    /// When the poll in progress first woke a task, if polls are slow. And whether the last one that
    /// did so then went on for longer than it takes to wake a thread.
    pub(super) woke_at: Option<Duration>,
    pub(super) wakes_early: bool,
    /// Counted in `Idle::searching`.
    pub(super) searching: bool,
    /// Sysmon listens to the poller for this P.
    pub(super) on_standby: bool,
    pub(super) spinner: Spinner,
    pub(super) back_off: StealBackOff,
    pub(super) intake: Intake,
    /// It has asked a P to put a batch in the global queue.
    pub(super) asked_to_share: bool,
    pub(super) random: unstall_primitives::Rng,
    /// Chaos mode: scheduling choices are made at random.
    pub(super) shuffles: bool,
}

impl Core {
    /// Times the polls since the last call, and shows the result to other threads.
    pub(super) fn time_polls(&mut self, now: Duration) -> Load {
        let (since, polls_then) = self.timed_from;
        let polls = self.proc.counters.polls.get() - polls_then;
        if let Some(nanos) = ((now - since).as_nanos() as u64).checked_div(polls) {
            self.poll_time = Duration::from_nanos(nanos);
            self.proc.timing[0].store(nanos, Relaxed);
        }
        self.restart_timing(now);
        self.own_load()
    }

    /// Leaves the time until `now` out of that of the polls.
    pub(super) fn restart_timing(&mut self, now: Duration) {
        self.timed_from = (now, self.proc.counters.polls.get());
        self.proc.timing[1].store(now.as_nanos() as u64, Relaxed);
    }

    pub(super) fn own_load(&self) -> Load {
        Load {
            queued: self.proc.stealer.len(),
            poll_time: self.poll_time,
            age: Duration::ZERO,
        }
    }

    /// Its counters, with the time at which it last began to time its polls.
    pub(super) fn progress(&self) -> Progress {
        Progress {
            now: self.timed_from.0,
            polls: self.proc.counters.polls.get(),
            finished: self.proc.counters.finished.get(),
        }
    }
}

/// Every P that the executor has had. Those past `count` are out of use.
pub(crate) struct Procs {
    all: Box<[OnceLock<Arc<Proc>>]>,
    created: AtomicUsize,
    count: AtomicUsize,
    /// Ps that have a home thread. It lags behind `count` while some are leaving.
    in_use: AtomicUsize,
}

impl Default for Procs {
    fn default() -> Self {
        let all = (0..MAX_PROCS).map(|_| OnceLock::new()).collect();
        Self {
            all,
            created: AtomicUsize::new(0),
            count: AtomicUsize::new(0),
            in_use: AtomicUsize::new(0),
        }
    }
}

impl Drop for Procs {
    fn drop(&mut self) {
        // A core holds its `Proc`, so a vacant one is a cycle.
        self.iter()
            .for_each(|proc| proc.status.ownership.lock().vacant = None);
    }
}

impl Procs {
    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub(crate) fn created(&self) -> usize {
        self.created.load(Acquire)
    }

    pub(crate) fn get(&self, index: usize) -> Option<&Arc<Proc>> {
        self.all.get(index)?.get()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Proc>> + Clone {
        self.all[..self.created()].iter().filter_map(OnceLock::get)
    }

    pub(super) fn in_use(&self) -> usize {
        self.in_use.load(Relaxed)
    }

    /// Returns the new number. Whoever brings it to zero sees all that the others did.
    pub(super) fn note_in_use(&self, change: isize) -> usize {
        let before = self.in_use.fetch_add(change as usize, AcqRel);
        before.wrapping_add_signed(change)
    }

    /// Sets the count. New Ps are vacant. Called under a lock.
    pub(super) fn resize(&self, count: usize, chaos: Option<u64>) {
        let created = self.created();
        for core in (created..count).map(|index| self.create(index, chaos)) {
            let proc = Arc::clone(&core.proc);
            proc.status.ownership.lock().vacant = Some(core);
        }
        // Pairs with the load in `created`.
        self.created.store(created.max(count), Release);
        self.count.store(count, Relaxed);
    }

    fn create(&self, index: usize, chaos: Option<u64>) -> Box<Core> {
        let (queue, stealer) = run_queue::new();
        let (counters, status, timing) = Default::default();
        let proc = self.all[index].get_or_init(|| {
            Arc::new(Proc {
                index,
                stealer,
                counters,
                status,
                timing,
            })
        });
        Box::new(Core {
            proc: Arc::clone(proc),
            queue,
            until_turn: 1,
            until_global: 1,
            global_interval: 1,
            polls_to_help: 0,
            helped: index,
            next_comparison: Duration::ZERO,
            // Slow, until they have been timed.
            poll_time: TURN,
            timed_from: (Duration::ZERO, 0),
            woke_at: None,
            wakes_early: false,
            searching: false,
            on_standby: false,
            spinner: Spinner::default(),
            back_off: StealBackOff::default(),
            intake: Intake::default(),
            asked_to_share: false,
            random: unstall_primitives::Rng::with_seed(
                chaos.unwrap_or(0).wrapping_add(index as u64),
            ),
            shuffles: chaos.is_some(),
        })
    }
}
