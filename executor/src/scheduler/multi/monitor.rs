//! Sysmon's loop: it shows the scheduler to the policy, and carries out what that decides.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use unstall_os::{Probe, Prober, Thread};
use unstall_sysmon::tuning::{FAST_TICK, SLOW_TICK, TICK, WAKE_COST};
use unstall_sysmon::{Intent, Observation, Policy, PollId, ProcView, Rest, Stall};

use super::events::EventBuffer;
use super::lane_monitor::LaneMonitor;
use super::lanes::STALLS;
use super::shutdown::Progress;
use super::{Allowance, Multi, Remote};
use crate::hooks::Handoff;
use crate::scheduler::{POLL_GRACE, Scheduler};
use crate::upkeep::Timekeeper;

impl Multi {
    pub(super) fn start_monitor(self: &Arc<Self>) -> io::Result<()> {
        let monitor = Monitor::new(Arc::clone(self));
        let builder = std::thread::Builder::new().name(crate::threads::SYSMON_NAME.into());
        let run = move || monitor.run();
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

    /// Starts the Ps and their waiters, and returns sysmon's step between two looks, for a model.
    #[cfg(all(test, unstall_loom))]
    pub(crate) fn start_without_sysmon(self: &Arc<Self>) -> impl FnMut(Rest) + use<> {
        self.start_procs().unwrap();
        unstall_primitives::model::settle();
        self.post_waiters(usize::MAX);
        let mut monitor = Monitor::new(Arc::clone(self));
        move |rest| _ = monitor.rest(rest)
    }

    /// Records that the poll on `remote` has stalled, for its task and for its type.
    pub(super) fn note_verdict(&self, remote: &Remote, stall: Stall) {
        let status = &remote.status;
        let Some(poll) = status.poll().filter(|_| status.verdict() != Some(stall)) else {
            return;
        };
        let (type_key, history) = (status.type_key(), status.history());
        if status.poll() == Some(poll) {
            self.records.note(type_key, history, Some(stall));
            status.set_verdict(poll, stall);
        }
    }
}

/// What sysmon keeps for one P.
#[derive(Default)]
struct Watched {
    /// The poll last observed, and its thread.
    polling: Option<(Arc<Remote>, PollId)>,
    /// The last poll that was refused a handoff.
    refused: Option<PollId>,
    prober: Prober,
}

struct Monitor {
    scheduler: Arc<Multi>,
    host: Scheduler,
    procs: Vec<Watched>,
    buffer: EventBuffer,
    lanes: LaneMonitor,
    timekeeper: Timekeeper,
    shutdown: Progress,
    chaos: Option<unstall_primitives::Rng>,
    has_tight_slack: bool,
    /// There has been a handoff since a spare thread was last seen to.
    wants_spare: bool,
}

impl Monitor {
    fn new(scheduler: Arc<Multi>) -> Self {
        let config = &scheduler.shared.config;
        Self {
            host: scheduler.handle(),
            procs: Vec::new(),
            buffer: EventBuffer::default(),
            lanes: LaneMonitor::default(),
            timekeeper: Timekeeper::default(),
            shutdown: Progress::default(),
            chaos: (config.chaos.filter(|_| config.handoff))
                .map(unstall_primitives::Rng::with_seed),
            has_tight_slack: false,
            wants_spare: false,
            scheduler,
        }
    }

    fn run(mut self) {
        let (mut policy, mut seen) = (Policy::default(), Observation::default());
        loop {
            self.observe(&mut seen);
            let rest = policy.step(self.scheduler.now(), &seen, &mut self);
            if !self.rest(rest) {
                return;
            }
        }
    }

    fn observe(&mut self, seen: &mut Observation) {
        let scheduler = &self.scheduler;
        seen.procs.clear();
        seen.netpolls = 0;
        self.procs
            .resize_with(scheduler.procs.created(), Watched::default);
        for (proc, watched) in scheduler.procs.iter().zip(&mut self.procs) {
            seen.netpolls += proc.counters.netpolls.get();
            let busy = proc.status.held.load(Relaxed);
            let holder = busy
                .then(|| proc.status.ownership.lock().holder.clone())
                .flatten();
            watched.polling =
                holder.and_then(|remote| remote.status.poll().map(|poll| (remote, poll)));
            let polling = watched.polling.as_ref();
            seen.procs.push(ProcView {
                busy,
                poll: polling.map(|(_, poll)| *poll),
                backlog: proc.stealer.has_backlog(),
                intent: polling.map_or(Intent::Async, |(remote, _)| remote.status.intent()),
            });
        }
        seen.shared_backlog = scheduler.has_shared_backlog();
        seen.poller_attended = scheduler.idle.has_waiter();
        // At shutdown one destructor may wait for another.
        seen.handoff = scheduler.shared.config.handoff || scheduler.shutdown.has_begun();
        // Makes up for refused threads, and for pushes that skipped the fence.
        if scheduler.has_backlog() {
            scheduler.wake_searcher();
        }
    }

    /// Chaos mode: takes healthy polls for stalled.
    fn evict_at_random(&mut self) {
        for index in 0..self.procs.len() {
            let Some(random) = &mut self.chaos else {
                return;
            };
            let has_room = self.scheduler.lanes.count(|_| true) < 4 * self.scheduler.procs.count();
            if let Some(stall) = STALLS
                .get(random.below(STALLS.len() as u32 + 1) as usize)
                .filter(|_| has_room)
            {
                unstall_sysmon::Scheduler::hand_off(self, index, *stall, false);
            }
        }
    }

    /// Starts the threads that the pool lacks, for `span` at most, so that a burst delays no look.
    /// True if it stopped short for that.
    fn start_threads(&mut self, span: Duration) -> bool {
        let (scheduler, pool) = (&self.scheduler, &self.scheduler.shared.blocking);
        let until = scheduler.now().saturating_add(span);
        while pool.is_short_of_threads() {
            match pool.add_thread(&self.host) {
                Ok(true) if scheduler.now() >= until => return true,
                Ok(true) => {}
                Ok(false) => break,
                Err(_) => {
                    // The refusal is counted, and the next tick tries again.
                    self.lanes.note_refused_thread(scheduler);
                    break;
                }
            }
        }
        false
    }

    /// Sleeps. Returns false when sysmon should stop.
    fn rest(&mut self, rest: Rest) -> bool {
        self.evict_at_random();
        self.procs
            .iter_mut()
            .for_each(|watched| watched.polling = None);
        let more_to_start = self.start_threads(TICK / 2);
        let scheduler = &self.scheduler;
        let for_lanes = self.lanes.tend(scheduler);
        // One stall is often followed by another.
        self.wants_spare = self.wants_spare
            && (scheduler.lanes).count(|allowance| matches!(allowance, Allowance::Lane(_))) > 0
            && !scheduler.shared.blocking.keep_a_spare(&self.host);
        if scheduler.shutdown.has_begun() && scheduler.is_stuck_on_driver(&mut self.shutdown) {
            self.buffer.fail_all(scheduler);
        }
        scheduler
            .sysmon
            .watches_lanes
            .store(for_lanes.is_some(), Relaxed);
        let tick = match rest {
            _ if more_to_start => Some(Duration::ZERO),
            Rest::For(_) if self.chaos.is_some() => Some(WAKE_COST),
            Rest::For(tick) => Some(tick),
            Rest::UntilNeeded if for_lanes == Some(FAST_TICK) => for_lanes,
            Rest::UntilNeeded => (!scheduler.try_doze()).then_some(TICK),
        };
        // After the fence in `try_doze`.
        let for_lanes = for_lanes.or((scheduler.lanes.queued() > 0).then_some(SLOW_TICK));
        let next_turn = match scheduler.shutdown.has_begun() {
            true => Some(POLL_GRACE),
            false => self.timekeeper.tick(&self.host, || scheduler.polls()),
        };
        match tick {
            Some(_) => {
                _ = scheduler
                    .sysmon
                    .mailbox
                    .receive(tick.into_iter().chain(for_lanes).min())
            }
            None => scheduler
                .sysmon
                .doze(next_turn.into_iter().chain(for_lanes).min()),
        }
        let has_ended = scheduler.shutdown.has_ended();
        if has_ended {
            // Accepted jobs may wait for each other, and nobody else starts threads.
            self.start_threads(Duration::MAX);
        }
        !has_ended
    }
}

impl unstall_sysmon::Scheduler for Monitor {
    fn probe(&mut self, index: usize) -> Option<Probe> {
        let Watched {
            polling, prober, ..
        } = &mut self.procs[index];
        let (remote, poll) = polling.as_ref()?;
        // Asleep between polls is no stall.
        (prober.probe(remote.status.thread()?)).filter(|_| remote.status.poll() == Some(*poll))
    }

    fn waits_for_lock(&mut self, index: usize) -> bool {
        let polling = self.procs[index].polling.as_ref();
        polling
            .is_some_and(|(remote, _)| remote.status.thread().is_some_and(Thread::waits_for_lock))
    }

    fn hand_off(&mut self, index: usize, stall: Stall, mut past_limits: bool) -> bool {
        let (scheduler, watched) = (&self.scheduler, &mut self.procs[index]);
        let is_current =
            |(remote, poll): &&(Arc<Remote>, PollId)| remote.status.poll() == Some(*poll);
        let Some((remote, poll)) = watched.polling.as_ref().filter(is_current) else {
            return true;
        };
        if !std::mem::replace(&mut self.has_tight_slack, true) {
            // Not at the start, where the call could meet a seccomp filter that is being installed.
            unstall_os::tighten_timer_slack();
        }
        let allowance = if scheduler.shutdown.has_begun() {
            // A lower limit could leave one destructor waiting for another for ever.
            past_limits |= scheduler.lanes.count(|_| true)
                < crate::config::Config::default().max_blocked_threads;
            Allowance::Waiting
        } else if remote.status.is_in_place() {
            Allowance::InPlace
        } else if remote.status.intent() == Intent::Waiting {
            Allowance::Waiting
        } else {
            scheduler.note_verdict(remote, stall);
            self.lanes.check_limits(scheduler);
            Allowance::Lane(stall)
        };
        let evicted = scheduler.evict(remote, allowance, past_limits, || {
            remote.status.poll() == Some(*poll)
        });
        if let Err(limit) = evicted {
            if watched.refused.replace(*poll) != Some(*poll) {
                scheduler.report(remote, Handoff::Refused(limit));
                scheduler.counters.cap_hits.fetch_add(1, Relaxed);
            }
        }
        self.wants_spare |= evicted.is_ok();
        evicted.is_ok()
    }

    fn poll_network(&mut self) {
        let scheduler = &self.scheduler;
        if scheduler.idle.has_procs() {
            scheduler.post_waiters(1);
        }
        if !scheduler.idle.has_waiter() {
            self.buffer.poll_for_others(scheduler);
        }
    }
}
