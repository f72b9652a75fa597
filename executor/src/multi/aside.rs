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

use unstall_sysmon::{Intent, Limits, Stall};

use super::{Duty, Machine, Multi, Worker};
use crate::coop;
use crate::diagnostics::Response;
use crate::task::{Polled, Runnable};

/// A poll shorter than this is cheaper to run on a P than to send aside.
const SHORT: Duration = Duration::from_micros(200);
/// Short polls in a row after which a task's offence is forgotten.
const PROBATION: u8 = 2;
const SITES: usize = 32;

/// What is remembered of a task's last stall.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offence {
    polls_left: u8,
    computed: bool,
    very_long: bool,
}

impl Offence {
    fn new(stall: Stall, very_long: bool) -> Self {
        Self {
            polls_left: PROBATION,
            computed: stall == Stall::Long,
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
    blocked: AtomicUsize,
    long: AtomicUsize,
    /// I/O or timers have woken tasks lately. Kept by sysmon.
    pub(super) responsive: AtomicBool,
    /// By a hash of its call site: the last `block_in_place` there was slow.
    slow_sites: [AtomicBool; SITES],
}

impl Aside {
    fn counter(&self, stall: Stall) -> &AtomicUsize {
        match stall {
            Stall::Blocked => &self.blocked,
            Stall::Long => &self.long,
        }
    }

    pub(crate) fn count(&self, stall: Stall) -> usize {
        self.counter(stall).load(Relaxed)
    }

    pub(super) fn threads(&self) -> usize {
        self.count(Stall::Blocked) + self.count(Stall::Long)
    }

    fn reserve(&self, stall: Stall, limit: usize) -> bool {
        let take_one = |count| (count < limit).then_some(count + 1);
        self.counter(stall)
            .fetch_update(Relaxed, Relaxed, take_one)
            .is_ok()
    }

    fn release(&self, stall: Stall) {
        self.counter(stall).fetch_sub(1, Relaxed);
    }
}

impl Multi {
    /// Takes the P from `machine`, if it is in user code and `still_wanted`, and restaffs it.
    pub(super) fn evict(
        self: &Arc<Self>,
        machine: &Machine,
        stall: Stall,
        still_wanted: impl FnOnce() -> bool,
    ) {
        // Both come first, since the thread undoes them as soon as it sees that it was evicted.
        self.aside.reserve(stall, usize::MAX);
        let computing = machine.watch.thread().filter(|_| stall == Stall::Long);
        computing.inspect(|thread| thread.lengthen_slice());
        machine.watch.note(Response::HandedOff, true);
        if let Some(core) = machine.landlord.repossess(stall, still_wanted) {
            self.tally.note_handoff(stall);
            self.restaff(core);
        } else {
            machine.watch.note(Response::HandedOff, false);
            computing.inspect(|thread| thread.restore_slice());
            self.aside.release(stall);
        }
    }
}

impl Worker {
    /// Why the poll in progress has no P, if it has none.
    #[inline(always)]
    fn without_proc(&self) -> Option<Stall> {
        self.tenant.taken().or(self.aside.get())
    }

    /// Marks a task whose poll is ending, if that poll was evicted.
    #[inline(always)]
    pub(super) fn remember_eviction(&self, task: &mut Runnable) {
        if let Some(stall) = self.without_proc() {
            if self.scheduler.shared.config.handoff {
                // How long it ran is not known. Its next poll is timed.
                task.set_offence(Offence::new(stall, true));
            }
        }
    }

    /// Has another thread poll an offender, or returns it if none may.
    #[cold]
    pub(super) fn send_aside(&self, mut task: Runnable) -> Option<Runnable> {
        let scheduler = &self.scheduler;
        let offence = task.offence();
        let larger = offence.very_long && scheduler.aside.responsive.load(Relaxed);
        let (stall, limit) = match offence.computed {
            true => (
                Stall::Long,
                Limits::max_long(scheduler.procs.count(), larger),
            ),
            false => (Stall::Blocked, scheduler.shared.config.max_blocked_threads),
        };
        if scheduler.aside.reserve(stall, limit) {
            let Err(Duty::Aside(refused, _)) = scheduler.assign_aside(Duty::Aside(task, stall))
            else {
                return None;
            };
            scheduler.aside.release(stall);
            task = refused;
        }
        task.set_offence(offence.faded());
        Some(task)
    }

    /// The duty of polling an offender, timed to see whether it still is one.
    pub(super) fn poll_aside(&self, task: Runnable, stall: Stall) -> Duty {
        let watch = &self.machine.watch;
        let thread = watch.thread().expect("attached at the start");
        self.aside.set(Some(stall));
        self.scheduler.tally.polls_aside.fetch_add(1, Relaxed);
        self.scheduler.handle().note_use();
        if stall == Stall::Long {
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
            task.set_offence(if cpu >= Limits::LONG {
                Offence::new(Stall::Long, cpu >= Limits::VERY_LONG)
            } else if slow && unstall_os::sleeps_so_far() > sleeps {
                Offence::new(Stall::Blocked, false)
            } else {
                task.offence().faded()
            });
        };
        watch.begin(Some(&task));
        let polled = coop::with_budget(|| task.run(self.scheduler.shared.list(0), judge));
        watch.end();
        self.settle_without_proc(polled);
        self.finish_aside()
    }

    #[cold]
    pub(super) fn settle_without_proc(&self, polled: Polled) {
        match polled {
            Polled::Done => self.scheduler.tally.note_finished(),
            Polled::Idle => {}
            // Standing down comes next, and finds it a P.
            Polled::Again(task) => self.scheduler.shared.global.extend([task]),
        }
    }

    /// Gives back the allowance, and the ordinary time slice.
    pub(super) fn finish_aside(&self) -> Duty {
        let stall = self
            .aside
            .take()
            .expect("a thread in user code has a P or an allowance");
        if stall == Stall::Long {
            self.machine
                .watch
                .thread()
                .inspect(|thread| thread.restore_slice());
        }
        self.scheduler.aside.release(stall);
        Duty::StandDown
    }

    /// From user code that is about to block: gives the P to another thread now, if the cap allows.
    pub(crate) fn step_aside(&self) {
        let scheduler = &self.scheduler;
        let Some(core) = self.reclaim() else { return };
        if scheduler
            .aside
            .reserve(Stall::Blocked, scheduler.shared.config.max_blocked_threads)
        {
            self.aside.set(Some(Stall::Blocked));
            scheduler.tally.handoffs_voluntary.fetch_add(1, Relaxed);
            self.machine.watch.note(Response::HandedOff, true);
            scheduler.restaff(core);
        } else {
            self.tenant.lend(core);
        }
    }

    /// Runs `f` and keeps the P, which is free if `f` is short. Sysmon steps in if it is not, and
    /// then the next call from `site` steps aside at once.
    #[inline]
    pub(crate) fn block_in_place<R>(&self, site: &Location<'_>, f: impl FnOnce() -> R) -> R {
        let hash = std::ptr::from_ref(site).addr() / size_of::<Location<'_>>();
        let was_slow = &self.scheduler.aside.slow_sites[hash % SITES];
        let start = (was_slow.load(Relaxed) || self.without_proc().is_some()).then(|| {
            self.step_aside();
            Instant::now()
        });
        let result = self.machine.watch.declare(Intent::Blocking, f);
        if self.without_proc().is_some() {
            was_slow.store(
                start.is_none_or(|start| start.elapsed() >= SHORT / 4),
                Relaxed,
            );
        }
        result
    }
}
