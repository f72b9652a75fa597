//! Where a P's next task comes from.
//!
//! In order: the global queue on its turn, a P that it is helping, its own queue, a batch from the
//! global queue, and half of another P's queue. About every 400 µs, and at least every 61 polls, a busy
//! P takes a *turn*: it times its polls, collects I/O and timers, and compares its queue with another's.

use std::time::Duration;

use unstall_primitives::atomic::Ordering::Relaxed;
use unstall_primitives::nap;
use unstall_sysmon::tuning::{
    FAST_TICK, LONG, MAX_BATCH, MAX_NEXT_STREAK, TINY_POLL, TURN, WAKE_COST,
};
use unstall_sysmon::{Load, Progress, rests_for_long_polls};
use unstall_task::Runnable;

use super::{Core, Worker};

enum Found {
    Task(Runnable),
    NotWorthMoving,
}

impl Worker {
    /// `None` means that the P should go idle, or be given up.
    #[inline(always)]
    pub(super) fn next_task(&self, core: &mut Core) -> Option<Runnable> {
        core.until_turn -= 1;
        if core.until_turn == 0 || !self.scheduler.collected.is_empty() {
            self.take_turn(core)?;
        }
        core.until_global -= 1;
        if core.until_global == 0 || core.polls_to_help > 0 {
            if let Some(task) = self.next_from_others(core) {
                return Some(self.found(core, task));
            }
        }
        let own = core.queue.pop(|| self.scheduler.now());
        let task = own.or_else(|| self.search(core))?;
        Some(self.found(core, task))
    }

    #[inline(always)]
    fn found(&self, core: &mut Core, task: Runnable) -> Runnable {
        if core.searching {
            self.finish_search(core);
        }
        task
    }

    #[cold]
    fn finish_search(&self, core: &mut Core) {
        let scheduler = &self.scheduler;
        core.restart_timing(scheduler.now());
        let progress = core.progress();
        (core.back_off).note_found(core.proc.stealer.len() + 1, || progress);
        core.asked_to_share = false;
        scheduler.end_search(core);
        if scheduler.shared.config.on_unpark.is_some() {
            // tokio calls the next worker whenever a search succeeds, and the hook can tell.
            scheduler.wake_searcher();
        }
    }

    #[inline(never)]
    fn take_turn(&self, core: &mut Core) -> Option<()> {
        let scheduler = &self.scheduler;
        if self.must_leave(core) {
            core.until_turn = 1;
            return None;
        }
        let now = scheduler.now();
        let load = core.time_polls(now);
        self.plan_turn(core, &load);
        if now >= core.next_comparison {
            self.consider_helping(core, &load, now);
        }
        if core.shuffles {
            core.until_turn = 1 + core.random.below(core.until_turn.min(4));
            core.until_global = 1 + core.random.below(8);
            core.queue.streak = core.random.below(2 * MAX_NEXT_STREAK + 1);
        }
        if core.proc.status.share_wanted.load(Relaxed) {
            self.share(core);
        }
        self.collect_events(core, !scheduler.idle.has_waiter());
        self.tidy();
        if scheduler.lanes.long_polls() > 0 {
            self.rest_for_long_polls(core);
        }
        Some(())
    }

    /// The rest counts as part of the next poll, so the other Ps see a slow one and help it.
    #[cold]
    fn rest_for_long_polls(&self, core: &mut Core) {
        let scheduler = &self.scheduler;
        let (procs, long_polls) = (scheduler.procs.count(), scheduler.lanes.long_polls());
        if rests_for_long_polls(core.proc.index, procs, long_polls)
            && core.queue.has_only_yielded()
            && !scheduler.idle.has_procs()
            && !scheduler.has_shared_backlog()
        {
            nap(LONG);
            (core.until_turn, core.polls_to_help) = (1, 0);
        }
    }

    /// Sets how many polls may go by until the next turn, and between those of the global queue.
    pub(super) fn plan_turn(&self, core: &mut Core, load: &Load) {
        let config = &self.scheduler.shared.config;
        let most = config.most_polls_between_global_turns();
        core.until_turn = load.polls_per_turn(config.event_interval);
        // Twice in a turn, as in tokio, but every other poll is left to the P's own tasks.
        let paced = || (load.polls_per_turn(2 * most) / 2).max(2);
        core.global_interval = config.global_queue_interval.unwrap_or_else(paced);
        core.until_global = core.until_global.min(core.global_interval);
    }

    /// A busy P never steals, so without this a queue could grow behind slow or stalled polls while
    /// another P serves its own tasks at once.
    fn consider_helping(&self, core: &mut Core, own: &Load, now: Duration) {
        let procs = &self.scheduler.procs;
        core.next_comparison = now + TURN;
        let others = procs.created() - 1;
        if others == 0 {
            return;
        }
        let index =
            (core.proc.index + 1 + core.random.below(others as u32) as usize) % (others + 1);
        let load = procs.get(index).map(|other| other.load(now));
        if let Some(load) = load.filter(|load| own.should_help(load)) {
            core.helped = index;
            core.polls_to_help = load.polls_per_turn(MAX_BATCH as u32);
            core.until_turn = core.until_turn.saturating_add(core.polls_to_help);
            core.next_comparison = now;
        }
    }

    #[inline(never)]
    fn next_from_others(&self, core: &mut Core) -> Option<Runnable> {
        let scheduler = &self.scheduler;
        if core.until_global == 0 {
            core.until_global = core.global_interval;
            if let Some(task) = scheduler.shared.global.pop() {
                return Some(task);
            }
        }
        core.polls_to_help = core.polls_to_help.checked_sub(1)?;
        // One at a time and run at once, since they are older than the tasks here.
        let task = scheduler.procs.get(core.helped)?.stealer.steal_one();
        if task.is_none() {
            core.polls_to_help = 0;
        }
        task
    }

    /// Puts half of the queue where a thief that asked can get it. A steal fails if the owner pops
    /// meanwhile, so no thief can take a batch from a P whose polls are very short. The
    /// request is only a hint: the tasks travel as any others that are put in the global queue.
    #[cold]
    fn share(&self, core: &mut Core) {
        core.proc.status.share_wanted.store(false, Relaxed);
        let tasks = core
            .queue
            .take((core.proc.stealer.len() / 2).min(MAX_BATCH));
        self.scheduler.shared.global.extend(tasks);
        self.scheduler.announce();
    }

    /// Takes this P's share of the global queue. That is at most a turn's work, so that slow tasks
    /// start in the order in which they came.
    fn next_shared(&self, core: &mut Core) -> Option<Runnable> {
        let scheduler = &self.scheduler;
        let global = &scheduler.shared.global;
        let share = match core.asked_to_share {
            true => MAX_BATCH,
            false => global.len() / scheduler.procs.count() + 1,
        };
        let limit = share.min(core.own_load().polls_per_turn(MAX_BATCH as u32) as usize);
        global.pop_batch(limit, |task| core.queue.push_woken(task))
    }

    #[inline(never)]
    fn search(&self, core: &mut Core) -> Option<Runnable> {
        let scheduler = &self.scheduler;
        if let Some(task) = self.next_shared(core) {
            if !core.queue.is_empty() {
                scheduler.wake_searcher();
            }
            return Some(task);
        }
        core.time_polls(scheduler.now());
        let worthwhile = core.spinner.is_promising() || scheduler.has_backlog();
        if !worthwhile || !scheduler.begin_search(core) {
            return None;
        }
        loop {
            let mut spinner = core.spinner;
            let found = self.steal(core).or_else(|| {
                let try_all = || {
                    self.next_arrival(core)
                        .map(Found::Task)
                        .or_else(|| self.steal(core))
                };
                spinner.spin(TINY_POLL, try_all)
            });
            core.spinner = spinner;
            if let Found::Task(task) = found? {
                return Some(task);
            }
            // Still counted as searching, so the busy P does not stop to call for help.
            nap(FAST_TICK / 2);
            if self.must_leave(core) {
                return None;
            }
            if let Some(task) = self.next_arrival(core) {
                return Some(task);
            }
        }
    }

    /// A task that has come since the search began.
    fn next_arrival(&self, core: &mut Core) -> Option<Runnable> {
        self.next_shared(core).or_else(|| {
            self.collect_events(core, !self.scheduler.idle.has_waiter());
            core.queue.pop(|| self.scheduler.now())
        })
    }

    fn steal(&self, core: &mut Core) -> Option<Found> {
        let procs = self.scheduler.procs.iter();
        let first = core.random.below(self.scheduler.procs.created() as u32) as usize;
        let mut found = None;
        for victim in procs.clone().skip(first).chain(procs.take(first)) {
            if victim.index == core.proc.index || victim.stealer.is_empty() {
                continue;
            }
            let now = self.scheduler.now();
            let progress = Progress {
                now,
                ..core.progress()
            };
            if !victim.stealer.has_yielded() && core.back_off.spares(progress, &victim.load(now)) {
                found = Some(Found::NotWorthMoving);
            } else if let Some(task) = victim.stealer.steal_half(&core.queue) {
                core.proc.counters.steals.add(1);
                return Some(Found::Task(task));
            } else if !victim.stealer.is_empty() {
                victim.status.share_wanted.store(true, Relaxed);
                core.asked_to_share = true;
            }
        }
        found
    }

    /// Queues a task that the poll in progress has woken or spawned. True if thieves can see a task
    /// because of that.
    #[inline(always)]
    pub(super) fn queue_woken(&self, core: &mut Core, task: Runnable) -> bool {
        if core.poll_time > WAKE_COST {
            return self.queue_beside_slow_polls(core, task);
        }
        core.queue.push_next(task)
    }

    /// The stages of a pipeline wake each other and then go on working. Left in run-next they would
    /// all share one CPU, so if the last such task had to wait, this one is offered to an idle worker.
    #[inline(never)]
    fn queue_beside_slow_polls(&self, core: &mut Core, task: Runnable) -> bool {
        core.woke_at.get_or_insert_with(|| self.scheduler.now());
        if core.wakes_early && self.scheduler.idle.has_spare_worker() {
            core.queue.push_woken(task);
            return true;
        }
        core.queue.push_next(task)
    }

    /// Whether a task that the poll in progress spawns should wait in the global queue.
    #[inline(never)]
    pub(super) fn holds_back_new_task(&self, core: &mut Core) -> bool {
        // It would pass the tasks that yielded.
        let load = Load {
            queued: core.proc.stealer.woken(),
            ..core.own_load()
        };
        let shared = self.scheduler.shared.global.len();
        (core.intake).holds_back(self.status().history(), &load, shared)
    }

    /// Puts a task that yielded behind everything else that is ready.
    #[inline(always)]
    pub(super) fn requeue(&self, core: &mut Core, task: Runnable) {
        if core.queue.is_empty() {
            return self.requeue_alone(core, task);
        }
        core.queue.push_yielded(task);
        self.scheduler.wake_searcher();
    }

    /// With nothing else queued here, the task is probably waiting for I/O, a timer or a newcomer.
    #[inline(never)]
    fn requeue_alone(&self, core: &mut Core, task: Runnable) {
        self.collect_events(core, true);
        if let Some(other) = self.next_shared(core) {
            core.queue.push_next(other);
            core.queue.streak = 0;
        }
        if core.queue.is_empty() {
            core.queue.push_next(task);
        } else {
            core.queue.push_yielded(task);
            self.scheduler.wake_searcher();
        }
    }
}
