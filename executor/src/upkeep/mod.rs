//! Giving memory back, and following the CPUs that the process may use.
//!
//! Upkeep has no thread of its own. It runs on the *timekeeper*, which is sysmon or the driver of a
//! current-thread executor. At each periodic turn that thread reads a few counters. It also runs
//! the *chores* that free memory, in steps of half a millisecond, and other threads do their parts
//! in such steps too. Upkeep starts a thread only for `on_reclaim`. Turns stop once the executor
//! has been idle for a few, and its next poll starts them again.
//!
//! # Stopping when idle
//!
//! Upkeep must notice every use of the executor, or memory would be kept until the next use. One
//! word decides:
//!
//! | `state` | Means | Set by |
//! |---|---|---|
//! | `USED` | There has been a use since the last turn | any thread, in `note_use` |
//! | `QUIET` | There has been none | the timekeeper, at each turn and when it resumes |
//! | `RESTING` | Turns have stopped | the timekeeper, and only from `QUIET` |
//!
//! Each change is a read-modify-write. So a use either keeps the timekeeper from resting, or finds
//! `RESTING` and wakes it. That wake-up may come before the timekeeper is asleep, so the caller
//! fences and looks at whether it is, while the timekeeper says that it is, fences and looks at
//! `state`. Sysmon says so in `try_doze`, and a driver in `Single::sleep`.
//!
//! Polls on a P are only counted, as long as the timekeeper is sure to see the count. A driver
//! makes its own. Sysmon sees every poll before it sleeps, and one that comes later notes a use.

mod chore;
pub(crate) mod heap;
mod plan;

#[cfg(all(test, unstall_loom))]
pub(crate) use plan::IDLE_TURNS;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use unstall_os::Resident;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicU8;

use unstall_primitives::unwind;

use crate::config::{MAX_PROCS, UpkeepConfig};
use crate::threads;
use chore::ChoreProgress;
use plan::{LoadSample, Plan};

/// How long a thread works on a chore at a time, and how long it then pauses.
const STEP: Duration = Duration::from_micros(500);
const PAUSE: Duration = Duration::from_millis(1);
/// A queue with more items than this would take too long to copy under its lock.
const MAX_COPIED: usize = 16 << 10;

const QUIET: u8 = 0;
const USED: u8 = 1;
const RESTING: u8 = 2;

/// The part that all threads see.
#[derive(Default)]
pub(crate) struct Upkeep {
    state: AtomicU8,
    /// The thread for `on_reclaim` is running.
    in_hook: AtomicBool,
    /// How often workers are still to flush crossbeam's collector.
    flushes_due: AtomicUsize,
    /// Threads shrink their own buffers when they see this change.
    scavenges: AtomicU64,
    reclaims: AtomicU64,
    /// Held while the number of Ps changes. True once `set_procs` has been called.
    procs_by_hand: Mutex<bool>,
}

impl Upkeep {
    /// Notes that the executor is in use. True if the timekeeper must be woken for that.
    #[inline]
    pub(crate) fn note_use(&self) -> bool {
        self.state.load(Relaxed) != USED && self.state.swap(USED, Relaxed) == RESTING
    }

    pub(crate) fn is_resting(&self) -> bool {
        self.state.load(Relaxed) == RESTING
    }

    /// False if the state was not `from`, because a use came first.
    fn shift(&self, from: u8, to: u8) -> bool {
        let shifted = self.state.compare_exchange(from, to, Relaxed, Relaxed);
        shifted.is_ok()
    }

    /// Whether there has been a scavenge since `seen`, which it updates.
    #[inline]
    pub(crate) fn has_scavenged(&self, seen: &std::cell::Cell<u64>) -> bool {
        let scavenges = self.scavenges.load(Relaxed);
        seen.replace(scavenges) != scavenges
    }

    /// A step of a worker's share of the chores.
    #[inline]
    pub(crate) fn help(&self, options: &UpkeepConfig) {
        if self.flushes_due.load(Relaxed) > 0 {
            self.flush_garbage();
        } else if options.scavenge {
            heap::step();
        }
    }

    /// Run queues leave their outgrown buffers to crossbeam's collector. So do other crates, whose
    /// destructors are user code.
    #[cold]
    fn flush_garbage(&self) {
        chore::repeat(Instant::now() + STEP, || {
            unwind::contain(|| crossbeam_epoch::pin().flush());
            let take_one = |due: usize| due.checked_sub(1);
            (self.flushes_due.fetch_update(Relaxed, Relaxed, take_one)).is_ok()
        });
    }

    /// How many scavenges have begun, and how many reclaims of either kind have ended.
    pub(crate) fn counts(&self) -> (u64, u64) {
        (self.scavenges.load(Relaxed), self.reclaims.load(Relaxed))
    }

    /// Runs `resize`, after which the number of Ps no longer follows the CPUs.
    pub(crate) fn by_hand(&self, resize: impl FnOnce()) {
        let mut by_hand = self.procs_by_hand.lock();
        *by_hand = true;
        resize();
    }
}

/// The executor that upkeep looks after.
pub(crate) trait Host: threads::Host {
    fn upkeep(&self) -> &Upkeep;

    /// If not, the thread that polls the tasks also keeps the time.
    fn has_sysmon(&self) -> bool;

    fn alive_tasks(&self) -> usize;

    fn is_shutting_down(&self) -> bool;

    fn set_procs(&self, procs: usize);

    fn shrink_queues(&self);

    /// Frees a bounded amount. True if there is more.
    fn shrink_poller(&self) -> bool;

    /// Has idle workers do their share of the chores.
    fn ask_workers(&self);

    /// Fences, and wakes the thread that keeps the time and starts missing threads.
    fn wake_timekeeper(&self);

    /// Tells upkeep of work that is not a poll on a P.
    #[inline]
    fn note_use(&self) {
        if self.upkeep().note_use() {
            self.wake_timekeeper();
        }
    }
}

/// Moves a short queue to a buffer that fits. Returns the old one, to be freed outside any lock.
#[must_use]
pub(crate) fn shrink<T>(queue: &mut VecDeque<T>) -> VecDeque<T> {
    if queue.len() > MAX_COPIED {
        return VecDeque::new();
    }
    let mut fitted = VecDeque::with_capacity(queue.len());
    fitted.append(queue);
    std::mem::replace(queue, fitted)
}

/// The part that the timekeeping thread owns.
#[derive(Default)]
pub(crate) struct Timekeeper {
    /// `None` while resting, and at first.
    next_turn: Option<Instant>,
    polls: u64,
    plan: Plan,
    chore: Option<ChoreProgress>,
    /// Set while it has a chore, or drives a sweep that began late. Turns wait meanwhile.
    next_step: Option<Instant>,
}

impl Timekeeper {
    /// Takes a turn or a step of a chore if one is due, and returns the time until the next.
    /// `polls` gives a count that grows while the executor is in use.
    pub(crate) fn tick(&mut self, host: &impl Host, polls: impl Fn() -> u64) -> Option<Duration> {
        let interval = host.config().upkeep.interval;
        let now = Instant::now();
        if let Some(pause) = self.work(host, now) {
            return Some(pause);
        }
        match self.next_turn {
            Some(turn) if now < turn => return Some(turn - now),
            Some(_) => self.turn(host, polls()),
            None if host.upkeep().is_resting() && polls() == self.polls => return None,
            None => {
                host.upkeep().shift(RESTING, QUIET);
                self.plan.resume();
            }
        }
        let done =
            self.plan.is_done() && self.chore.is_none() && host.upkeep().shift(QUIET, RESTING);
        self.next_turn = (!done).then(|| now + interval);
        (!done).then(|| self.chore.as_ref().map_or(interval, |_| PAUSE))
    }

    /// Returns the time until the next step, if there is one.
    fn work(&mut self, host: &impl Host, now: Instant) -> Option<Duration> {
        if let Some(step) = self.next_step.filter(|step| now < *step) {
            return Some(step - now);
        }
        let has_sweep = heap::is_sweeping() || self.next_step.is_some();
        let pause = match &mut self.chore {
            Some(chore) => chore.step(host),
            None if has_sweep && host.config().upkeep.scavenge => chore::drive_sweeps(host),
            None => None,
        };
        self.chore.take_if(|_| pause.is_none());
        self.next_step = pause.map(|pause| Instant::now() + pause);
        pause
    }

    fn turn(&mut self, host: &impl Host, polls: u64) {
        let options = &host.config().upkeep;
        let used = host.upkeep().state.swap(QUIET, Relaxed) == USED;
        let reading = LoadSample {
            polls: polls - std::mem::replace(&mut self.polls, polls) + u64::from(used),
            tasks: host.alive_tasks() as u64,
            bytes: Resident::now().map(|resident| resident.private),
        };
        let chore = self.plan.turn(reading, options.on_reclaim.is_some());
        self.chore = chore.filter(|_| options.scavenge).map(ChoreProgress::new);
        follow_cpus(host);
    }
}

impl Drop for Timekeeper {
    fn drop(&mut self) {
        if self.next_step.is_some() {
            heap::cancel();
        }
    }
}

fn follow_cpus(host: &impl Host) {
    let counter = host.config().upkeep.cpus.as_ref();
    let Some(cpus) = counter.and_then(|counter| counter.count()) else {
        return;
    };
    let by_hand = host.upkeep().procs_by_hand.lock();
    if !*by_hand {
        host.set_procs(cpus.min(MAX_PROCS));
    }
}
