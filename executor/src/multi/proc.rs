//! A P: the part that its thread owns, and the part that all threads see.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use unstall_primitives::atomic::{AtomicBool, AtomicUsize};

use super::Machine;
use super::deque::{self, RunQueue, Stealer};
use super::manners::Manners;
use super::pace::Pace;
use crate::config::MAX_PROCS;
use crate::metrics::ProcCounters;
use crate::spin::Spinner;
use crate::task::Runnable;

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
    /// The `Core` is with a thread, or on its way to one.
    pub(super) held: AtomicBool,
    /// The run-next slot is full.
    pub(super) has_next: AtomicBool,
    /// A thief asks for half of the queue.
    pub(super) share_wanted: AtomicBool,
    /// The last thread to have the `Core`.
    pub(super) holder: Mutex<Option<Arc<Machine>>>,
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
    /// Has been idle since its last poll.
    pub(super) parked: bool,
    /// When it last became busy or idle.
    pub(super) since: Instant,
    pub(super) spinner: Spinner,
    pub(super) manners: Manners,
    pub(super) random: fastrand::Rng,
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

    /// Puts the run-next task where thieves can see it.
    pub(super) fn demote_next(&mut self) {
        if let Some(task) = self.take_next() {
            self.queue.push(task);
        }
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

    /// Notes the start of an idle spell.
    pub(super) fn note_parked(&mut self) {
        if !std::mem::replace(&mut self.parked, true) {
            let now = Instant::now();
            self.proc.counters.note_parked(now - self.since);
            self.since = now;
        }
    }

    /// Notes the end of one, and says whether there was one.
    pub(super) fn note_unparked(&mut self) -> bool {
        let was_parked = std::mem::take(&mut self.parked);
        if was_parked {
            self.since = Instant::now();
            self.proc.counters.unparks.add(1);
        }
        was_parked
    }
}

/// Every P that the executor has had. Those past `count` are out of use.
pub(crate) struct Procs {
    all: Box<[OnceLock<Arc<Proc>>]>,
    created: AtomicUsize,
    count: AtomicUsize,
}

impl Default for Procs {
    fn default() -> Self {
        let all = (0..MAX_PROCS).map(|_| OnceLock::new()).collect();
        Self {
            all,
            created: AtomicUsize::new(0),
            count: AtomicUsize::new(0),
        }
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

    /// Sets the count, and returns the cores of Ps that did not exist yet. Called under a lock.
    #[allow(clippy::vec_box, reason = "a core is passed around as a box")]
    pub(super) fn resize(&self, count: usize, chaos: Option<u64>) -> Vec<Box<Core>> {
        let created = self.created();
        let cores = (created..count)
            .map(|index| self.create(index, chaos))
            .collect();
        // Pairs with the load in `created`.
        self.created.store(created.max(count), Release);
        self.count.store(count, Relaxed);
        cores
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
            parked: false,
            since: Instant::now(),
            spinner: Spinner::default(),
            manners: Manners::default(),
            random: fastrand::Rng::with_seed(chaos.unwrap_or(0).wrapping_add(index as u64)),
            shuffles: chaos.is_some(),
        })
    }
}
