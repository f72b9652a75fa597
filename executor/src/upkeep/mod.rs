//! Giving memory back, and following the CPUs that the process may use.
//!
//! A thread that is there anyway keeps the time: sysmon, or the driver of a current-thread
//! executor. At each turn it reads a few counters. Whatever may be slow runs on a thread that is
//! started for it. Turns stop once the executor has been idle for a few, and its next poll starts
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

#[cfg(all(test, unstall_loom))]
mod loom_upkeep;
mod plan;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use unstall_os::Resident;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicU8;

use crate::config::{self, BuildError, Hook};
use crate::handle::{Flavor, Handle};
use crate::settings::{self, Environment};
use crate::task::cache;
use crate::{Builder, unwind};
use plan::{Chore, Plan, Reading};

/// Each flush frees a few bags of garbage, and only those that are two epochs old.
const EPOCH_FLUSHES: usize = 128;

const QUIET: u8 = 0;
const USED: u8 = 1;
const RESTING: u8 = 2;

/// `None` leaves a setting to the environment, and then to its default.
#[derive(Clone, Default)]
pub(crate) struct Options {
    scavenge: Option<bool>,
    interval: Option<Duration>,
    on_reclaim: Option<Hook>,
    /// Nobody has chosen the number of Ps.
    pub(crate) follow_cpus: bool,
}

impl Options {
    pub(crate) fn resolve(&mut self, env: &Environment) -> Result<(), BuildError> {
        env.fill(&mut self.scavenge, &settings::SCAVENGE)?;
        env.fill(&mut self.interval, &settings::UPKEEP_INTERVAL)?;
        settings::check_period("upkeep_interval", self.interval)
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

    /// Runs after each of those, on a thread of its own. It is the place to ask an allocator other
    /// than the C library's to return memory.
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
}

/// The part that all threads see.
#[derive(Default)]
pub(crate) struct Upkeep {
    state: AtomicU8,
    /// The thread for chores is running.
    busy: AtomicBool,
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

/// The part that the timekeeping thread owns.
#[derive(Default)]
pub(crate) struct Timekeeper {
    /// `None` while resting, and at first.
    next_turn: Option<Instant>,
    polls: u64,
    plan: Plan,
    /// Left over because the last one was still running, or no thread could be had.
    chore: Option<Chore>,
}

impl Timekeeper {
    /// Takes a turn if one is due, and returns the time until the next. `polls` gives a count that
    /// grows while the executor is in use.
    pub(crate) fn tick(&mut self, handle: &Handle, polls: impl Fn() -> u64) -> Option<Duration> {
        let shared = handle.shared();
        let interval = shared
            .config
            .upkeep
            .interval
            .unwrap_or(Duration::from_secs(5));
        let now = Instant::now();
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
        (!done).then_some(interval)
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
        self.chore = self
            .chore
            .max(chore.filter(|_| options.scavenge != Some(false)));
        let wanted = self.chore.is_some() || options.follow_cpus;
        if !wanted || shared.upkeep.busy.swap(true, Relaxed) {
            return;
        }
        let (own, chore) = (handle.clone(), self.chore);
        let work = move || {
            follow_cpus(&own);
            chore.inspect(|chore| reclaim(&own, *chore));
            own.shared().upkeep.busy.store(false, Relaxed);
        };
        match shared
            .threads
            .start_internal("unstall-upkeep", handle.clone(), work)
        {
            Ok(()) => self.chore = None,
            Err(_) => shared.upkeep.busy.store(false, Relaxed),
        }
    }
}

fn follow_cpus(handle: &Handle) {
    let shared = handle.shared();
    let (true, Flavor::Multi(scheduler)) = (shared.config.upkeep.follow_cpus, &handle.0) else {
        return;
    };
    // A process that is out of descriptors cannot read its quota, and would seem to have none.
    let can_open = || std::fs::File::open("/").is_ok();
    let Some(cpus) = can_open().then(config::cpus).filter(|_| can_open()) else {
        return;
    };
    let by_hand = shared.upkeep.procs_by_hand.lock();
    if !*by_hand && cpus != scheduler.procs.count() {
        scheduler.set_procs(cpus);
    }
}

fn reclaim(handle: &Handle, chore: Chore) {
    let shared = handle.shared();
    cache::empty_depot();
    // Run queues leave their outgrown buffers to crossbeam's collector.
    (0..EPOCH_FLUSHES).for_each(|_| crossbeam_epoch::pin().flush());
    if chore == Chore::Scavenge {
        shared.upkeep.scavenges.fetch_add(1, Relaxed);
        shared.global.shrink();
        if let Flavor::Multi(scheduler) = &handle.0 {
            scheduler.overdue.shrink();
        }
        shared.blocking.shrink();
        shared.driver.poller.shrink();
        unstall_os::trim_heap();
    }
    unwind::contain(|| {
        shared
            .config
            .upkeep
            .on_reclaim
            .iter()
            .for_each(|hook| hook())
    });
    shared.upkeep.reclaims.fetch_add(1, Relaxed);
}
