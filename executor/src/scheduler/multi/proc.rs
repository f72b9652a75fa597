//! A P: the part that its thread owns, and the part that all threads see.

use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use unstall_primitives::atomic::{AtomicBool, AtomicUsize};

use super::deque::{self, RunQueue, Stealer};
use super::handoff::Ownership;
use super::manners::Manners;
use super::pace::Pace;
use crate::config::MAX_PROCS;
use crate::scheduler::ProcCounters;
use unstall_primitives::spin::Spinner;
use unstall_task::Runnable;

pub(crate) struct Proc {
    pub(super) index: usize,
    pub(crate) stealer: Stealer,
    /// Written only by the thread that has the `Core`.
    pub(crate) counters: CachePadded<ProcCounters>,
    pub(super) status: CachePadded<Status>,
}

/// For sysmon and thieves.
#[derive(Default)]
pub(super) struct Status {
    /// The P is in use and not idle.
    pub(super) held: AtomicBool,
    /// The run-next slot is full.
    pub(super) has_next: AtomicBool,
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
    /// The task that the last poll woke, whose data is still in the cache. Thieves cannot see it.
    next: Option<Runnable>,
    /// Polls in a row that came from `next`, and from the overdue queue.
    pub(super) next_streak: u32,
    pub(super) overdue_streak: u32,
    /// Polls until the global queue has its turn, and until I/O and timers have theirs.
    pub(super) until_global: u32,
    pub(super) until_events: u32,
    pub(super) pace: Pace,
    /// Counted in `Idle::searching`.
    pub(super) searching: bool,
    /// Sysmon listens to the poller for this P.
    pub(super) on_standby: bool,
    pub(super) spinner: Spinner,
    pub(super) manners: Manners,
    pub(super) random: unstall_primitives::Rng,
    /// Chaos mode: scheduling choices are made at random.
    pub(super) shuffles: bool,
}

impl Core {
    /// Puts `task` in the run-next slot. True if that pushed another task into the queue.
    #[inline(always)]
    pub(super) fn push_next(&mut self, task: Runnable) -> bool {
        self.proc.status.has_next.store(true, Relaxed);
        self.next
            .replace(task)
            .map(|displaced| self.queue.push(displaced))
            .is_some()
    }

    #[inline(always)]
    pub(super) fn take_next(&mut self) -> Option<Runnable> {
        let task = self.next.take()?;
        self.proc.status.has_next.store(false, Relaxed);
        Some(task)
    }

    /// Puts the run-next task where thieves can see it, and says whether there was one.
    pub(super) fn demote_next(&mut self) -> bool {
        self.take_next().map(|task| self.queue.push(task)).is_some()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.next.is_none() && self.queue.is_empty()
    }

    pub(super) fn drain(&mut self) -> Vec<Runnable> {
        self.take_next()
            .into_iter()
            .chain(std::iter::from_fn(|| self.queue.pop()))
            .collect()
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
        let (queue, stealer) = deque::new();
        let (counters, status) = Default::default();
        let proc = self.all[index].get_or_init(|| {
            Arc::new(Proc {
                index,
                stealer,
                counters,
                status,
            })
        });
        Box::new(Core {
            proc: Arc::clone(proc),
            queue,
            next: None,
            next_streak: 0,
            overdue_streak: 0,
            until_global: 1,
            until_events: 1,
            pace: Pace::default(),
            searching: false,
            on_standby: false,
            spinner: Spinner::default(),
            manners: Manners::default(),
            random: unstall_primitives::Rng::with_seed(
                chaos.unwrap_or(0).wrapping_add(index as u64),
            ),
            shuffles: chaos.is_some(),
        })
    }
}
