//! The scheduler as sysmon sees it, and when sysmon may doze.
//!
//! Sysmon dozes off only while every P is idle, and it stays that way through polls that can hold
//! nothing up: those with no task queued behind them and another thread waiting in the poller. So a
//! lightly loaded server does not pay for it. Whoever ends that state calls `Vigil::alert`: a worker
//! before a poll or at a push, and anybody who queues a task and finds no idle P.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use unstall_os::Prober;
use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicBool, fence};
use unstall_sysmon::{Action, Limits, Observation, Poll, Probe, Rest, Scheduler, Seat, Stall};

use super::events::Harvest;
use super::{Core, Machine, Multi};
use crate::diagnostics::Response;
use crate::handle::Handle;
use crate::mailbox::Mailbox;
use crate::upkeep::Timekeeper;

/// The wait when dozing is not possible after all.
const RETRY: Duration = Duration::from_micros(750);
const CHAOS_TICK: Duration = Duration::from_micros(20);
/// For how long an I/O or timer wake-up shows that the program cares about latency.
const RESPONSIVE_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Vigil {
    dozing: AtomicBool,
    /// On a cache line of its own, since sysmon writes it at every tick.
    pub(super) bell: CachePadded<Mailbox<()>>,
}

impl Vigil {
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
            self.bell.send(());
        }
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
        self.shared
            .threads
            .start_internal("unstall-sysmon", self.handle(), move || {
                unstall_sysmon::run(&mut monitor, limits);
                // Tasks are dropped here, and their destructors may start threads or processes.
                unstall_os::become_ordinary();
                monitor.scheduler.tear_down();
            })
    }

    /// Starts the Ps and their waiters, and returns sysmon's step between two looks, for a model.
    #[cfg(all(test, unstall_loom))]
    pub(crate) fn start_without_sysmon(self: &Arc<Self>) -> impl FnMut(Rest) + use<> {
        self.start_procs(self.shared.config.procs).unwrap();
        crate::model::kit::settle();
        self.post_waiters(usize::MAX);
        let mut monitor = Monitor::new(Arc::clone(self));
        move |rest| {
            if !monitor.rest(rest) {
                monitor.scheduler.tear_down();
            }
        }
    }

    /// Before a poll, while sysmon dozes.
    #[inline(never)]
    pub(super) fn alert_if_needed(&self, core: &Core) {
        let holds_up = !core.is_empty() || self.has_shared_backlog() || !self.idle.has_waiter();
        if self.shared.upkeep.note_use() || holds_up {
            self.vigil.alert();
        }
    }

    /// False if sysmon is needed after all.
    pub(super) fn try_doze(&self) -> bool {
        self.post_waiters(usize::MAX);
        if !self.if_all_idle(|| self.vigil.dozing.store(true, Relaxed)) {
            return false;
        }
        // Pairs with the fence in `retry_later`.
        fence(SeqCst);
        let needed = self.has_backlog() || self.shared.blocking.is_short_of_threads();
        if needed {
            self.vigil.dozing.store(false, Relaxed);
        }
        !needed
    }
}

struct Monitor {
    scheduler: Arc<Multi>,
    /// For each P, the poll last observed and its thread.
    polling: Vec<Option<(Arc<Machine>, Poll)>>,
    probers: Vec<Prober>,
    harvest: Harvest,
    /// The count of I/O and timer wake-ups, and when it last moved.
    wakeups: (u64, Option<Instant>),
    chaos: Option<fastrand::Rng>,
    upkeep: (Timekeeper, Handle),
}

impl Monitor {
    fn new(scheduler: Arc<Multi>) -> Self {
        let config = &scheduler.shared.config;
        let chaos = config
            .chaos
            .filter(|_| config.handoff)
            .map(fastrand::Rng::with_seed);
        Self {
            upkeep: (Timekeeper::default(), scheduler.handle()),
            scheduler,
            polling: Vec::new(),
            probers: Vec::new(),
            harvest: Harvest::default(),
            wakeups: (0, None),
            chaos,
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

    /// Chaos mode: evicts healthy polls too, within the cap.
    fn evict_at_random(&mut self) {
        let (Some(random), scheduler) = (&mut self.chaos, &self.scheduler) else {
            return;
        };
        for (machine, _) in self.polling.iter().flatten() {
            let cap = scheduler
                .shared
                .config
                .max_blocked_threads
                .min(4 * scheduler.procs.count());
            if random.u8(..4) != 0 && scheduler.aside.count(Stall::Blocked) < cap {
                scheduler.evict(machine, Stall::Blocked, || true);
            }
        }
    }
}

impl Scheduler for Monitor {
    fn observe(&mut self, seen: &mut Observation) {
        let scheduler = &self.scheduler;
        seen.seats.clear();
        seen.netpolls = 0;
        let mut wakeups = scheduler.tally.overdue.load(Relaxed);
        for proc in scheduler.procs.iter() {
            seen.netpolls += proc.counters.netpolls.get();
            wakeups += proc.counters.wakeups.get();
            let held = proc.status.held.load(Relaxed);
            let holder = held.then(|| proc.status.holder.lock().clone()).flatten();
            let polling =
                holder.and_then(|machine| machine.watch.poll().map(|poll| (machine, poll)));
            seen.seats.push(Seat {
                held,
                poll: polling.as_ref().map(|(_, poll)| *poll),
                backlog: proc.status.has_next.load(Relaxed) || !proc.stealer.is_empty(),
                intent: polling
                    .as_ref()
                    .map(|(m, _)| m.watch.intent())
                    .unwrap_or_default(),
            });
            self.polling.push(polling);
        }
        seen.procs = scheduler.procs.count();
        seen.shared_backlog = scheduler.has_shared_backlog();
        seen.poller_attended = scheduler.idle.has_waiter();
        seen.blocked_threads = scheduler.aside.count(Stall::Blocked);
        seen.long_threads = scheduler.aside.count(Stall::Long);
        // Makes up for refused threads, and for pushes that skipped the fence.
        if scheduler.has_backlog() {
            scheduler.wake_searcher();
        }
        if scheduler.shared.blocking.is_short_of_threads() {
            scheduler.shared.blocking.add_thread(&scheduler.handle());
        }
        seen.responsive = self.note_wakeups(wakeups);
    }

    fn probe(&mut self, seat: usize) -> Option<Probe> {
        let (machine, poll) = self.polling[seat].as_ref()?;
        self.probers
            .resize_with(self.polling.len(), Prober::default);
        // Asleep between polls is no stall.
        self.probers[seat]
            .probe(machine.watch.thread()?)
            .filter(|_| machine.watch.poll() == Some(*poll))
    }

    fn apply(&mut self, action: Action) {
        let scheduler = &self.scheduler;
        match action {
            Action::HandOff(seat, stall) => {
                if let Some((machine, poll)) = &self.polling[seat] {
                    scheduler.evict(machine, stall, || machine.watch.poll() == Some(*poll));
                }
            }
            Action::AtCap(seat) => {
                if let Some((machine, _)) = &self.polling[seat] {
                    machine.watch.note(Response::AtCap, true);
                }
                scheduler.tally.cap_hits.fetch_add(1, Relaxed);
            }
            Action::PollNetwork => {
                if scheduler.idle.has_procs() {
                    scheduler.post_waiters(1);
                }
                if !scheduler.idle.has_waiter() {
                    self.harvest.poll_for_others(scheduler);
                }
            }
        }
    }

    fn rest(&mut self, rest: Rest) -> bool {
        self.evict_at_random();
        self.polling.clear();
        let scheduler = &self.scheduler;
        if scheduler.aside.threads() > 0 {
            // A refusal is counted, and the next tick tries again.
            let _ = scheduler.keep_a_spare();
        }
        let timeout = match rest {
            Rest::For(_) if self.chaos.is_some() => Some(CHAOS_TICK),
            Rest::For(tick) => Some(tick),
            Rest::UntilNeeded => (!scheduler.try_doze()).then_some(RETRY),
        };
        let (timekeeper, handle) = &mut self.upkeep;
        let next_turn = timekeeper.tick(handle, || scheduler.polls());
        if scheduler
            .vigil
            .bell
            .receive(timeout.or(next_turn))
            .is_none()
            && timeout.is_none()
        {
            // Woken for upkeep, it looks around like any other time before it dozes again.
            scheduler.vigil.dozing.store(false, Relaxed);
        }
        !scheduler.idle.is_closed()
    }
}
