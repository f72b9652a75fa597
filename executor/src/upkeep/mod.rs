//! Giving memory back, and following the CPUs that the process may use.
//!
//! A thread that is there anyway keeps the time: sysmon, or the driver of a current-thread
//! executor. At each turn it reads a few counters. Chores run on it too, in steps of half a
//! millisecond, and so do the parts that fall to other threads. Upkeep starts a thread only for
//! `on_reclaim`. Turns stop once the executor has been idle for a few, and its next poll starts
//! them again.
//!
//! # Going to rest
//!
//! No use may go unnoticed, or its memory would stay until the next. One word decides:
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
//! makes its own. Sysmon sees every poll before it dozes, and one that comes later notes a use.

mod chore;
pub(crate) mod heap;
#[cfg(all(test, unstall_loom))]
mod loom_upkeep;
mod plan;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use unstall_os::{CpuCounter, Resident};
use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicU8;

use crate::config::{self, BuildError, Hook};
use crate::handle::{Flavor, Handle};
use crate::settings::{self, Environment};
use crate::{Builder, unwind};
use chore::Progress;
use plan::{Plan, Reading};

/// How long a thread works on a chore at a time, and how long it then leaves it.
const STEP: Duration = Duration::from_micros(500);
const PAUSE: Duration = Duration::from_millis(1);
/// A queue with more items than this would take too long to copy under its lock.
const MAX_COPIED: usize = 16 << 10;

const QUIET: u8 = 0;
const USED: u8 = 1;
const RESTING: u8 = 2;

/// `None` leaves a setting to the environment, and then to its default.
#[derive(Clone, Default)]
pub(crate) struct Options {
    scavenge: Option<bool>,
    interval: Option<Duration>,
    on_reclaim: Option<Hook>,
    follow_cpus: Option<bool>,
    /// Set if the number of Ps follows the CPUs.
    cpus: Option<CpuCounter>,
}

impl Options {
    pub(crate) fn resolve(&mut self, env: &Environment) -> Result<(), BuildError> {
        env.fill(&mut self.scavenge, &settings::SCAVENGE)?;
        env.fill(&mut self.interval, &settings::UPKEEP_INTERVAL)?;
        settings::check_period("upkeep_interval", self.interval)
    }

    /// For when nobody has chosen the number of Ps.
    pub(crate) fn count_cpus(&mut self) {
        if self.follow_cpus != Some(false) {
            self.cpus = CpuCounter::new();
        }
    }

    fn scavenges(&self) -> bool {
        self.scavenge != Some(false)
    }

    fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(5))
    }
}

/// Upkeep.
impl Builder {
    /// Whether memory is given back after a burst, and deferred garbage is freed every two minutes.
    /// The default is `UNSTALL_SCAVENGE`, then on.
    pub fn scavenge(&mut self, on: bool) -> &mut Self {
        self.config.upkeep.scavenge = Some(on);
        self
    }

    /// Runs after each of those, on a thread of its own that calls the thread hooks. It is the
    /// place to ask an allocator other than the C library's to return memory.
    pub fn on_reclaim(&mut self, f: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.config.upkeep.on_reclaim = Some(Arc::new(f));
        self
    }

    /// How often an executor in use looks at its load, its memory and its CPUs. A reclaim is forced
    /// at every 24th look. The default is `UNSTALL_UPKEEP_INTERVAL`, then 5 s.
    pub fn upkeep_interval(&mut self, interval: Duration) -> &mut Self {
        self.config.upkeep.interval = Some(interval);
        self
    }

    /// Whether the number of Ps follows the affinity and the cgroup's quota as they change. It
    /// never does once a number has been chosen. The default is on.
    pub fn follow_cpus(&mut self, on: bool) -> &mut Self {
        self.config.upkeep.follow_cpus = Some(on);
        self
    }
}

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
    pub(crate) fn help(&self, options: &Options) {
        if self.flushes_due.load(Relaxed) > 0 {
            self.flush_garbage();
        } else if options.scavenges() {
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

impl Handle {
    /// Tells upkeep of work that is not a poll on a P.
    #[inline]
    pub(crate) fn note_use(&self) {
        if self.shared().upkeep.note_use() {
            // It fences, and wakes the timekeeper.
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
    chore: Option<Progress>,
    /// Set while it has a chore, or drives a sweep that began late. Turns wait meanwhile.
    next_step: Option<Instant>,
}

impl Timekeeper {
    /// Takes a turn or a step of a chore if one is due, and returns the time until the next.
    /// `polls` gives a count that grows while the executor is in use.
    pub(crate) fn tick(&mut self, handle: &Handle, polls: impl Fn() -> u64) -> Option<Duration> {
        let shared = handle.shared();
        let interval = shared.config.upkeep.interval();
        let now = Instant::now();
        if let Some(pause) = self.work(handle, now) {
            return Some(pause);
        }
        match self.next_turn {
            Some(turn) if now < turn => return Some(turn - now),
            Some(_) => self.turn(handle, polls()),
            None if shared.upkeep.is_resting() && polls() == self.polls => return None,
            None => {
                shared.upkeep.shift(RESTING, QUIET);
                self.plan.resume();
            }
        }
        let done =
            self.plan.is_done() && self.chore.is_none() && shared.upkeep.shift(QUIET, RESTING);
        self.next_turn = (!done).then(|| now + interval);
        (!done).then(|| self.chore.as_ref().map_or(interval, |_| PAUSE))
    }

    /// Returns the time until the next step, if there is one.
    fn work(&mut self, handle: &Handle, now: Instant) -> Option<Duration> {
        if let Some(step) = self.next_step.filter(|step| now < *step) {
            return Some(step - now);
        }
        let has_sweep = heap::is_sweeping() || self.next_step.is_some();
        let pause = match &mut self.chore {
            Some(chore) => chore.step(handle),
            None if has_sweep && handle.shared().config.upkeep.scavenges() => {
                chore::drive_sweeps(handle)
            }
            None => None,
        };
        self.chore.take_if(|_| pause.is_none());
        self.next_step = pause.map(|pause| Instant::now() + pause);
        pause
    }

    fn turn(&mut self, handle: &Handle, polls: u64) {
        let shared = handle.shared();
        let options = &shared.config.upkeep;
        let used = shared.upkeep.state.swap(QUIET, Relaxed) == USED;
        let reading = Reading {
            polls: polls - std::mem::replace(&mut self.polls, polls) + u64::from(used),
            tasks: handle.metrics().num_alive_tasks() as u64,
            bytes: Resident::now().map(|resident| resident.private),
        };
        let chore = self.plan.turn(reading, options.on_reclaim.is_some());
        self.chore = chore.filter(|_| options.scavenges()).map(Progress::new);
        follow_cpus(handle);
    }
}

impl Drop for Timekeeper {
    fn drop(&mut self) {
        if self.next_step.is_some() {
            heap::cancel();
        }
    }
}

fn follow_cpus(handle: &Handle) {
    let shared = handle.shared();
    let (Some(counter), Flavor::Multi(scheduler)) = (&shared.config.upkeep.cpus, &handle.0) else {
        return;
    };
    let Some(cpus) = counter.count().map(|cpus| cpus.min(config::MAX_PROCS)) else {
        return;
    };
    let by_hand = shared.upkeep.procs_by_hand.lock();
    if !*by_hand && cpus != scheduler.procs.count() {
        scheduler.set_procs(cpus);
    }
}
