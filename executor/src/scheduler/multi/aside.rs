//! Polls that run without a P.
//!
//! A poll gets there in three ways: sysmon evicts it, it steps aside because it is about to block,
//! or its task stalled recently and is sent straight to a spare thread. The last saves neighbours
//! the wait for sysmon. Each such poll is counted against an allowance until it returns.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use unstall_sysmon::{Intent, Limits};

use super::{Multi, Remote, Worker};
use crate::hooks::Handoff;
use crate::scheduler::poll;
use crate::upkeep::Host;
use unstall_task::{Polled, Runnable};

/// A poll shorter than this is cheaper to run on a P than to send aside.
const SHORT: Duration = Duration::from_micros(200);
/// Short polls in a row after which a task's offence is forgotten.
const PROBATION: u8 = 2;
const SITES: usize = 32;

/// The limit that a poll without a P counts against.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Allowance {
    Blocked,
    Long,
    /// That of `block_in_place`, which it shares with `spawn_blocking`.
    InPlace,
}

/// What is remembered of a task's last stall.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offence {
    polls_left: u8,
    computed: bool,
    very_long: bool,
}

impl Offence {
    #[inline(always)]
    pub(super) fn of(task: &Runnable) -> Self {
        let bits = task.notes().history;
        Self {
            polls_left: bits & 3,
            computed: bits & 4 != 0,
            very_long: bits & 8 != 0,
        }
    }

    fn store(self, task: &mut Runnable) {
        let bits = self.polls_left | u8::from(self.computed) << 2 | u8::from(self.very_long) << 3;
        task.update_notes(|notes| notes.history = bits);
    }

    fn new(computed: bool, very_long: bool) -> Self {
        Self {
            polls_left: PROBATION,
            computed,
            very_long,
        }
    }

    #[inline(always)]
    pub(super) fn is_none(self) -> bool {
        self.polls_left == 0
    }

    fn faded(self) -> Self {
        Self {
            polls_left: self.polls_left - 1,
            ..self
        }
    }
}

#[derive(Default)]
pub(crate) struct Aside {
    /// Polls in each allowance.
    polls: [AtomicUsize; 3],
    /// I/O or timers have woken tasks lately. Kept by sysmon.
    pub(super) responsive: AtomicBool,
    /// By a hash of its call site: the last `block_in_place` there was slow.
    slow_sites: [AtomicBool; SITES],
}

impl Aside {
    pub(crate) fn count(&self, allowance: Allowance) -> usize {
        self.polls[allowance as usize].load(Relaxed)
    }
}

impl Multi {
    /// Counts a poll in `allowance`, if that has fewer than `limit`. `block_in_place` has the
    /// pool's limit instead, which only `usize::MAX` overrides.
    fn reserve(&self, allowance: Allowance, mut limit: usize) -> bool {
        if allowance == Allowance::InPlace {
            if !self.shared.blocking.begin_in_place(limit == usize::MAX) {
                return false;
            }
            limit = usize::MAX;
        }
        let take_one = |count| (count < limit).then_some(count + 1);
        (self.aside.polls[allowance as usize].fetch_update(Relaxed, Relaxed, take_one)).is_ok()
    }

    pub(super) fn report(&self, remote: &Remote, handoff: Handoff) {
        if let Some((hooks, thread)) = self.shared.hooks().zip(remote.status.thread()) {
            hooks.handoff(thread.id(), handoff);
        }
    }

    fn unreserve(&self, allowance: Allowance) {
        self.aside.polls[allowance as usize].fetch_sub(1, Relaxed);
        if allowance == Allowance::InPlace && self.shared.blocking.end_in_place() {
            self.wake_sysmon();
        }
    }

    /// Takes the P from `remote`, if it is in user code and `still_wanted`, and restaffs it. The
    /// caller has checked the limit, and starts the thread if one is missing.
    pub(super) fn evict(
        self: &Arc<Self>,
        remote: &Remote,
        allowance: Allowance,
        still_wanted: impl FnOnce() -> bool,
    ) {
        // Both come first, since the thread undoes them as soon as it sees that it was evicted.
        self.reserve(allowance, usize::MAX);
        let computing = (remote.status.thread()).filter(|_| allowance == Allowance::Long);
        computing.inspect(|thread| thread.lengthen_slice());
        self.report(remote, Handoff::Begun);
        if let Some(core) = remote.revoker.repossess(allowance, still_wanted) {
            self.counters.note_handoff(allowance);
            let _ = self.reassign(core);
        } else {
            self.report(remote, Handoff::Withdrawn);
            computing.inspect(|thread| thread.restore_slice());
            self.unreserve(allowance);
        }
    }
}

impl Worker {
    /// Why the poll in progress has no P, if it has none.
    #[inline(always)]
    pub(super) fn without_proc(&self) -> Option<Allowance> {
        self.holder.taken().or(self.aside.get())
    }

    /// Marks a task whose poll is ending, if that poll was evicted without having declared it.
    #[inline(always)]
    pub(super) fn remember_eviction(&self, task: &mut Runnable) {
        if let Some(allowance) = self.without_proc() {
            if self.scheduler.shared.config.handoff && allowance != Allowance::InPlace {
                // How long it ran is not known. Its next poll is timed.
                let next = Offence::new(allowance == Allowance::Long, true);
                next.store(task);
            }
        }
    }

    /// Has an idle thread poll an offender, or returns it if none may.
    #[cold]
    pub(super) fn send_aside(&self, mut task: Runnable) -> Option<Runnable> {
        let scheduler = &self.scheduler;
        let offence = Offence::of(&task);
        let larger = offence.very_long && scheduler.aside.responsive.load(Relaxed);
        let (allowance, limit) = match offence.computed {
            true => (
                Allowance::Long,
                Limits::max_long(scheduler.procs.count(), larger),
            ),
            false => (
                Allowance::Blocked,
                scheduler.shared.config.max_blocked_threads,
            ),
        };
        if scheduler.reserve(allowance, limit) {
            task = scheduler.shared.blocking.assign_to_idle(task, |task| {
                let scheduler = Arc::clone(scheduler);
                Box::new(move || {
                    Self::serve(scheduler, |worker| worker.poll_aside(task, allowance))
                })
            })?;
            scheduler.unreserve(allowance);
        }
        offence.faded().store(&mut task);
        Some(task)
    }

    /// Polls an offender, and times it to see whether it still is one.
    fn poll_aside(&self, task: Runnable, allowance: Allowance) {
        let watch = &self.remote.status;
        let thread = watch.thread().expect("attached at the start");
        self.aside.set(Some(allowance));
        self.scheduler.counters.polls_aside.fetch_add(1, Relaxed);
        self.scheduler.handle().note_use();
        if allowance == Allowance::Long {
            thread.lengthen_slice();
        }
        let (sleeps, cpu, start) = (
            unstall_os::sleeps_so_far(),
            thread.cpu_time(),
            Instant::now(),
        );
        let judge = |task: &mut Runnable| {
            let slow = start.elapsed() >= SHORT;
            let cpu = thread
                .cpu_time()
                .zip(cpu)
                .map_or(Duration::ZERO, |(now, then)| now - then);
            let next = if cpu >= Limits::LONG {
                Offence::new(true, cpu >= Limits::VERY_LONG)
            } else if slow && unstall_os::sleeps_so_far() > sleeps {
                Offence::new(false, false)
            } else {
                Offence::of(task).faded()
            };
            next.store(task);
        };
        watch.begin(&task);
        let polled = poll::run(task, self.scheduler.shared.list(0), judge);
        watch.end();
        self.settle_without_proc(polled);
        self.finish_aside();
    }

    #[cold]
    pub(super) fn settle_without_proc(&self, polled: Polled) {
        let scheduler = &self.scheduler;
        match polled {
            Polled::Done => {
                scheduler.counters.note_finished();
                scheduler.end_if_drained();
            }
            Polled::Idle => {}
            Polled::Again(task) => {
                scheduler.shared.global.extend([task]);
                scheduler.announce();
            }
        }
    }

    /// Gives back the allowance, and the ordinary time slice.
    pub(super) fn finish_aside(&self) {
        let allowance = self.aside.take();
        let allowance = allowance.expect("a thread in user code has a P or an allowance");
        if allowance == Allowance::Long {
            (self.remote.status.thread()).inspect(|thread| thread.restore_slice());
        }
        self.scheduler.unreserve(allowance);
    }

    /// From user code that is about to block: gives the P to another thread now, if the cap allows.
    pub(crate) fn step_aside(&self) {
        let scheduler = &self.scheduler;
        let Some(core) = self.reclaim() else { return };
        let (allowance, limit) = match self.remote.status.is_in_place() {
            true => (Allowance::InPlace, 0),
            false => (
                Allowance::Blocked,
                scheduler.shared.config.max_blocked_threads,
            ),
        };
        if !scheduler.reserve(allowance, limit) {
            return self.holder.lend(core);
        }
        self.aside.set(Some(allowance));
        scheduler.counters.handoffs_voluntary.fetch_add(1, Relaxed);
        scheduler.report(&self.remote, Handoff::Begun);
        if scheduler.reassign(core) {
            scheduler
                .shared
                .blocking
                .ask_for_thread(&scheduler.handle());
        }
    }

    /// Runs `f` and keeps the P, which is free if `f` is short. Sysmon steps in if it is not, and
    /// then the next call from `site` steps aside at once.
    #[inline]
    pub(crate) fn block_in_place<R>(&self, site: &Location<'_>, f: impl FnOnce() -> R) -> R {
        let hash = std::ptr::from_ref(site).addr() / size_of::<Location<'_>>();
        let was_slow = &self.scheduler.aside.slow_sites[hash % SITES];
        let mut start = None;
        let result = self.remote.status.declare(Intent::Blocking, || {
            if was_slow.load(Relaxed) || self.without_proc().is_some() {
                self.step_aside();
                start = Some(Instant::now());
            }
            f()
        });
        if self.without_proc().is_some() {
            was_slow.store(
                start.is_none_or(|start| start.elapsed() >= SHORT / 4),
                Relaxed,
            );
        }
        result
    }
}
