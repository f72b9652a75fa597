//! Where a P's next task comes from.
//!
//! In order: the global queue on its turn, overdue tasks, run-next, the P's own queue, a batch from
//! the global queue, and half of another P's queue. Each source has a bound on how often it can
//! come before the next.

use std::time::{Duration, Instant};

use super::pace::Pace;
use unstall_primitives::atomic::Ordering::Relaxed;

use super::{Core, Worker};
use unstall_task::Runnable;

/// Two tasks that wake each other keep the rest of the queue waiting for this many polls.
const MAX_NEXT_STREAK: u32 = 8;
const MAX_OVERDUE_STREAK: u32 = 8;
const MAX_BATCH: usize = 256;
/// Between a spinning thief's tries. Batches build up meanwhile, and the victim keeps its cache.
const SPIN_PAUSE: Duration = Duration::from_nanos(500);

/// How long a thief sleeps when no P needs it. The busy P serves I/O and newcomers meanwhile.
const NAP: Duration = Duration::from_micros(50);

enum Found {
    Task(Runnable),
    NotWorthMoving,
}

impl Worker {
    /// `None` means that the P should be given up.
    #[inline(always)]
    pub(super) fn next_task(&self, core: &mut Core) -> Option<Runnable> {
        core.until_events -= 1;
        if core.until_events == 0 {
            self.take_turn_for_events(core)?;
        }
        let task = self.next_nearby(core).or_else(|| self.search(core))?;
        if core.searching {
            self.found_work(core);
        }
        Some(task)
    }

    #[cold]
    fn found_work(&self, core: &mut Core) {
        core.manners.found_work(&core.proc);
        self.scheduler.end_search(core);
    }

    #[inline(never)]
    fn take_turn_for_events(&self, core: &mut Core) -> Option<()> {
        let interval = self.scheduler.shared.config.event_interval;
        core.until_events = interval;
        if self.must_leave(core) {
            core.until_events = 1;
            return None;
        }
        if core.shuffles {
            core.until_events = 1 + core.random.below(interval.min(4));
            core.until_global = 1 + core.random.below(8);
            core.next_streak = core.random.below(2 * MAX_NEXT_STREAK + 1);
        }
        if core.proc.status.share_wanted.load(Relaxed) {
            self.share(core);
        }
        self.tidy();
        self.collect_events(core, !self.scheduler.idle.has_waiter());
        Some(())
    }

    /// Puts half of the queue where a thief that asked can get it. A steal fails if the owner pops
    /// meanwhile, so no thief can take a batch from a P whose polls are very short. The
    /// request is only a hint: the tasks travel as any others that are put in the global queue.
    #[cold]
    fn share(&self, core: &mut Core) {
        core.proc.status.share_wanted.store(false, Relaxed);
        let count = (core.proc.stealer.len() / 2).min(MAX_BATCH);
        let tasks: Vec<_> = std::iter::from_fn(|| core.queue.pop())
            .take(count)
            .collect();
        self.scheduler.shared.global.extend(tasks);
        self.scheduler.announce();
    }

    #[inline(always)]
    fn next_nearby(&self, core: &mut Core) -> Option<Runnable> {
        let scheduler = &*self.scheduler;
        core.until_global -= 1;
        if core.until_global == 0 {
            let config = &scheduler.shared.config;
            core.until_global = config.most_polls_between_global_turns();
            if let Some(task) = scheduler.shared.global.pop() {
                if config.global_queue_interval.is_none() && !cfg!(unstall_loom) {
                    core.until_global = core.pace.after_backlog(Instant::now(), core.until_global);
                }
                return Some(task);
            }
            core.pace = Pace::default();
        }
        if !scheduler.overdue.is_empty() {
            if let Some(task) = self.next_overdue(core) {
                return Some(task);
            }
        }
        if let Some(task) = core.take_next() {
            if core.next_streak < MAX_NEXT_STREAK {
                core.next_streak += 1;
                return Some(task);
            }
            if core.queue.is_empty() {
                return Some(task);
            }
            core.queue.push(task);
        }
        core.next_streak = 0;
        core.queue.pop()
    }

    #[cold]
    fn next_overdue(&self, core: &mut Core) -> Option<Runnable> {
        core.overdue_streak = (core.overdue_streak + 1) % (MAX_OVERDUE_STREAK + 1);
        if core.overdue_streak == 0 {
            return None;
        }
        // A few are taken singly, to keep their place ahead. A crowd has no place to keep.
        let overdue = &self.scheduler.overdue;
        let limit = if overdue.len() > MAX_BATCH {
            MAX_BATCH / 2
        } else {
            1
        };
        overdue.pop_batch(limit, |task| core.queue.push(task))
    }

    /// Takes this P's share of the shared queues.
    fn next_shared(&self, core: &mut Core) -> Option<Runnable> {
        let scheduler = &self.scheduler;
        let global = &scheduler.shared.global;
        let share = match core.manners.asked {
            true => MAX_BATCH,
            false => (global.len() / scheduler.procs.count() + 1).min(MAX_BATCH),
        };
        scheduler
            .overdue
            .pop()
            .or_else(|| global.pop_batch(share, |task| core.queue.push(task)))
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
                spinner.spin(SPIN_PAUSE, try_all)
            });
            core.spinner = spinner;
            if let Found::Task(task) = found? {
                return Some(task);
            }
            // Still counted as searching, so the busy P does not stop to call for help.
            // A futex, since a sandbox may allow no other way to sleep.
            self.remote.returned.receive(Some(NAP));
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
            core.take_next().or_else(|| core.queue.pop())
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
            if !core.shuffles && !cfg!(unstall_loom) && core.manners.spares(&core.proc, victim) {
                found = Some(Found::NotWorthMoving);
            } else if let Some(task) = victim.stealer.steal_into(&core.queue) {
                core.proc.counters.steals.add(1);
                return Some(Found::Task(task));
            } else if !victim.stealer.is_empty() {
                victim.status.share_wanted.store(true, Relaxed);
                core.manners.asked = true;
            }
        }
        found
    }

    /// Puts a task that yielded behind everything else that is ready.
    #[inline(always)]
    pub(super) fn requeue(&self, core: &mut Core, task: Runnable) {
        core.proc.counters.yields.add(1);
        if core.is_empty() {
            return self.requeue_alone(core, task);
        }
        core.queue.push(task);
        self.scheduler.wake_searcher();
    }

    /// With nothing else queued here, the task is probably waiting for I/O, a timer or a newcomer.
    #[inline(never)]
    fn requeue_alone(&self, core: &mut Core, task: Runnable) {
        self.collect_events(core, true);
        if let Some(other) = self.next_shared(core) {
            core.push_next(other);
            core.next_streak = 0;
        }
        if core.is_empty() {
            core.push_next(task);
        } else {
            core.queue.push(task);
            self.scheduler.wake_searcher();
        }
    }
}
