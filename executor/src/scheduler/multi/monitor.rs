//! The scheduler as sysmon sees it, and when sysmon may doze.
//!
//! Sysmon dozes off only while every P is idle, and it stays that way through polls that can hold
//! nothing up: those with no task queued behind them and another thread waiting in the poller. So a
//! lightly loaded server does not pay for it. Whoever ends that state calls `Sysmon::alert`: a worker
//! before a poll or at a push, and anybody who queues a task and finds no idle P.
//!
//! A lone worker has nobody to leave in the poller. Sysmon then dozes on the poller's standby, which
//! wakes it if an event comes during a poll.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use unstall_os::{Prober, Thread};
use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicBool, fence};
use unstall_sysmon::{Action, Limits, Observation, Poll, Probe, Rest, Scheduler, Seat, Stall};

use super::events::EventBuffer;
use super::shutdown::Progress;
use super::{Allowance, Core, Multi, Remote};
use crate::driver::Standby;
use crate::hooks::Handoff;
use crate::scheduler::Shared;
use crate::scheduler::{self, POLL_GRACE};
use crate::upkeep::Timekeeper;
use unstall_primitives::Mailbox;

/// The wait when dozing is not possible after all.
const RETRY: Duration = Duration::from_micros(750);
const CHAOS_TICK: Duration = Duration::from_micros(20);
/// For how long an I/O or timer wake-up shows that the program cares about latency.
const RESPONSIVE_FOR: Duration = Duration::from_secs(1);

/// Sysmon starts at most this many threads between two looks, so that a burst delays no handoff.
const THREADS_PER_TICK: usize = 8;

pub(super) struct Sysmon {
    dozing: AtomicBool,
    standby: Option<Standby>,
    /// On a cache line of its own, since sysmon writes it at every tick.
    pub(super) mailbox: CachePadded<Mailbox<()>>,
    thread: std::sync::Mutex<Option<JoinHandle<()>>>,
}

impl Sysmon {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            dozing: AtomicBool::new(false),
            standby: (shared.config.procs == 1)
                .then(|| shared.driver.standby())
                .flatten(),
            mailbox: CachePadded::default(),
            thread: None.into(),
        }
    }

    #[inline(always)]
    pub(super) fn is_dozing(&self) -> bool {
        self.dozing.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn alert(&self) {
        if self.is_dozing() {
            self.rouse();
        }
    }

    #[cold]
    fn rouse(&self) {
        if self.dozing.swap(false, Relaxed) {
            match &self.standby {
                Some(standby) => standby.ring(),
                None => self.mailbox.send(()),
            }
        }
    }

    pub(super) fn doze(&self, timeout: Option<Duration>) {
        match &self.standby {
            Some(standby) => _ = standby.wait(timeout),
            None => _ = self.mailbox.receive(timeout),
        }
        // Whatever woke it, it looks around before it dozes again.
        self.dozing.store(false, Relaxed);
    }
}

impl Multi {
    pub(super) fn start_monitor(self: &Arc<Self>) -> io::Result<()> {
        let config = &self.shared.config;
        let limits = Limits {
            handoff: config.handoff,
            max_blocked: config.max_blocked_threads,
        };
        let mut monitor = Monitor::new(Arc::clone(self));
        let builder = std::thread::Builder::new().name(crate::threads::SYSMON_NAME.into());
        let run = move || unstall_sysmon::run(&mut monitor, limits);
        let thread = unstall_os::signals::with_all_blocked(|| builder.spawn(run))?;
        // From here, so that the call cannot meet a filter that is installed once `build` returns.
        Thread::of(&thread).inspect(Thread::shorten_slice);
        *self.sysmon.thread.lock().expect("never poisoned") = Some(thread);
        Ok(())
    }

    /// Once shutdown has ended. Afterwards sysmon holds nothing whose destructor is user code.
    pub(super) fn join_monitor(&self) {
        let thread = self.sysmon.thread.lock().expect("never poisoned").take();
        drop(thread.map(JoinHandle::join));
    }

    /// Has sysmon look now: for a thread to start, for upkeep, or for shutdown.
    pub(crate) fn wake_sysmon(&self) {
        // Pairs with the fence in `try_doze`.
        fence(SeqCst);
        self.sysmon.alert();
        self.sysmon.mailbox.send(());
    }

    /// Starts the Ps and their waiters, and returns sysmon's step between two looks, for a model.
    #[cfg(all(test, unstall_loom))]
    pub(crate) fn start_without_sysmon(self: &Arc<Self>) -> impl FnMut(Rest) + use<> {
        self.start_procs().unwrap();
        unstall_primitives::model::settle();
        self.post_waiters(usize::MAX);
        let mut monitor = Monitor::new(Arc::clone(self));
        move |rest| _ = monitor.rest(rest)
    }

    /// Before a poll, while sysmon dozes.
    #[inline(never)]
    pub(super) fn alert_if_needed(&self, core: &mut Core) {
        let holds_up = !core.is_empty() || self.has_shared_backlog();
        if self.shared.upkeep.note_use() || holds_up || !self.cover_poller(core) {
            self.sysmon.alert();
        }
    }

    /// Whether an event will be noticed while `core` is busy.
    fn cover_poller(&self, core: &mut Core) -> bool {
        let standby = self.sysmon.standby.as_ref();
        match standby.filter(|_| core.proc.index == 0 && self.procs.in_use() == 1) {
            Some(standby) if !std::mem::replace(&mut core.on_standby, true) => standby.listen(true),
            Some(_) => {}
            None => return self.idle.has_waiter(),
        }
        true
    }

    /// Before `core` goes idle, and attends to the poller itself.
    pub(super) fn stop_standby(&self, core: &mut Core) {
        if std::mem::take(&mut core.on_standby) {
            self.sysmon
                .standby
                .iter()
                .for_each(|standby| standby.listen(false));
        }
    }

    /// False if sysmon is needed after all.
    pub(super) fn try_doze(&self) -> bool {
        self.post_waiters(usize::MAX);
        if !self.if_all_idle(|| self.sysmon.dozing.store(true, Relaxed)) {
            return false;
        }
        // Pairs with the fence in `wake_sysmon`.
        fence(SeqCst);
        let needed = self.has_backlog()
            || self.shared.blocking.is_short_of_threads()
            || self.shutdown.has_ended();
        if needed {
            self.sysmon.dozing.store(false, Relaxed);
        }
        !needed
    }
}

struct Monitor {
    scheduler: Arc<Multi>,
    /// For each P, the poll last observed and its thread.
    polling: Vec<Option<(Arc<Remote>, Poll)>>,
    probers: Vec<Prober>,
    buffer: EventBuffer,
    /// The count of I/O and timer wake-ups, and when it last moved.
    wakeups: (u64, Option<Instant>),
    chaos: Option<unstall_primitives::Rng>,
    upkeep: (Timekeeper, scheduler::Scheduler),
    shutdown: Progress,
}

impl Monitor {
    fn new(scheduler: Arc<Multi>) -> Self {
        let config = &scheduler.shared.config;
        let chaos = config
            .chaos
            .filter(|_| config.handoff)
            .map(unstall_primitives::Rng::with_seed);
        Self {
            upkeep: (Timekeeper::default(), scheduler.handle()),
            scheduler,
            polling: Vec::new(),
            probers: Vec::new(),
            buffer: EventBuffer::default(),
            wakeups: (0, None),
            chaos,
            shutdown: Progress::default(),
        }
    }

    fn note_wakeups(&mut self, wakeups: u64) -> bool {
        if wakeups != self.wakeups.0 {
            self.wakeups = (wakeups, Some(Instant::now()));
        }
        let responsive = self
            .wakeups
            .1
            .is_some_and(|at| at.elapsed() < RESPONSIVE_FOR);
        self.scheduler.aside.responsive.store(responsive, Relaxed);
        responsive
    }

    /// Starts the threads that the pool lacks. True if it stopped short only to take a look.
    fn start_threads(&self) -> bool {
        let (pool, handle) = (&self.scheduler.shared.blocking, &self.upkeep.1);
        // A refusal is counted, and the next tick tries again.
        let start_one =
            |_| pool.is_short_of_threads() && matches!(pool.add_thread(handle), Ok(true));
        if (0..THREADS_PER_TICK).all(start_one) {
            return true;
        }
        let stalled = |allowance| self.scheduler.aside.count(allowance) > 0;
        if stalled(Allowance::Blocked) || stalled(Allowance::Long) {
            pool.keep_a_spare(handle);
        }
        false
    }

    /// Chaos mode: evicts healthy polls too, within the cap.
    fn evict_at_random(&mut self) {
        let (Some(random), scheduler) = (&mut self.chaos, &self.scheduler) else {
            return;
        };
        for (remote, _) in self.polling.iter().flatten() {
            let cap = scheduler
                .shared
                .config
                .max_blocked_threads
                .min(4 * scheduler.procs.count());
            if random.below(4) != 0 && scheduler.aside.count(Allowance::Blocked) < cap {
                scheduler.evict(remote, Allowance::Blocked, || true);
            }
        }
    }
}

impl Scheduler for Monitor {
    fn observe(&mut self, seen: &mut Observation) {
        let scheduler = &self.scheduler;
        seen.seats.clear();
        seen.netpolls = 0;
        let mut wakeups = scheduler.counters.overdue.load(Relaxed);
        for proc in scheduler.procs.iter() {
            seen.netpolls += proc.counters.netpolls.get();
            wakeups += proc.counters.wakeups.get();
            let held = proc.status.held.load(Relaxed);
            let holder = held
                .then(|| proc.status.ownership.lock().holder.clone())
                .flatten();
            let polling = holder.and_then(|remote| remote.status.poll().map(|poll| (remote, poll)));
            seen.seats.push(Seat {
                held,
                poll: polling.as_ref().map(|(_, poll)| *poll),
                backlog: proc.status.has_next.load(Relaxed) || !proc.stealer.is_empty(),
                intent: polling
                    .as_ref()
                    .map(|(m, _)| m.status.intent())
                    .unwrap_or_default(),
                in_place: polling
                    .as_ref()
                    .is_some_and(|(m, _)| m.status.is_in_place()),
            });
            self.polling.push(polling);
        }
        seen.procs = scheduler.procs.count();
        seen.shared_backlog = scheduler.has_shared_backlog();
        seen.poller_attended = scheduler.idle.has_waiter();
        seen.blocked_threads = scheduler.aside.count(Allowance::Blocked);
        seen.long_threads = scheduler.aside.count(Allowance::Long);
        seen.shutting_down = scheduler.shutdown.has_begun();
        if seen.seats.iter().any(|seat| seat.in_place) {
            seen.in_place_room = scheduler.shared.blocking.room();
        }
        // Makes up for refused threads, and for pushes that skipped the fence.
        if scheduler.has_backlog() {
            scheduler.wake_searcher();
        }
        seen.responsive = self.note_wakeups(wakeups);
    }

    fn probe(&mut self, seat: usize) -> Option<Probe> {
        let (remote, poll) = self.polling[seat].as_ref()?;
        self.probers
            .resize_with(self.polling.len(), Prober::default);
        // Asleep between polls is no stall.
        self.probers[seat]
            .probe(remote.status.thread()?)
            .filter(|_| remote.status.poll() == Some(*poll))
    }

    fn apply(&mut self, action: Action) {
        let scheduler = &self.scheduler;
        match action {
            Action::HandOff(seat, stall) => {
                if let Some((remote, poll)) = &self.polling[seat] {
                    let allowance = match stall {
                        Stall::Blocked if remote.status.is_in_place() => Allowance::InPlace,
                        Stall::Blocked => Allowance::Blocked,
                        Stall::Long => Allowance::Long,
                    };
                    scheduler.evict(remote, allowance, || remote.status.poll() == Some(*poll));
                }
            }
            Action::AtCap(seat) => {
                if let Some((remote, _)) = &self.polling[seat] {
                    scheduler.report(remote, Handoff::Refused);
                }
                scheduler.counters.cap_hits.fetch_add(1, Relaxed);
            }
            Action::PollNetwork => {
                if scheduler.idle.has_procs() {
                    scheduler.post_waiters(1);
                }
                if !scheduler.idle.has_waiter() {
                    self.buffer.poll_for_others(scheduler);
                }
            }
        }
    }

    fn rest(&mut self, rest: Rest) -> bool {
        self.evict_at_random();
        self.polling.clear();
        let more_to_start = self.start_threads();
        let scheduler = &self.scheduler;
        if scheduler.shutdown.has_begun() && scheduler.is_stuck_on_driver(&mut self.shutdown) {
            self.buffer.fail_all(scheduler);
        }
        let tick = match rest {
            _ if more_to_start => Some(Duration::ZERO),
            Rest::For(_) if self.chaos.is_some() => Some(CHAOS_TICK),
            Rest::For(tick) => Some(tick),
            Rest::UntilNeeded => (!scheduler.try_doze()).then_some(RETRY),
        };
        // After the fence in `try_doze`.
        let next_turn = if scheduler.shutdown.has_begun() {
            Some(POLL_GRACE)
        } else {
            let (timekeeper, handle) = &mut self.upkeep;
            timekeeper.tick(handle, || scheduler.polls())
        };
        match tick {
            Some(_) => _ = scheduler.sysmon.mailbox.receive(tick),
            None => scheduler.sysmon.doze(next_turn),
        }
        let has_ended = scheduler.shutdown.has_ended();
        if has_ended {
            // Accepted jobs may wait for each other, and nobody else starts threads.
            while let Ok(true) = scheduler.shared.blocking.add_thread(&self.upkeep.1) {}
        }
        !has_ended
    }
}
