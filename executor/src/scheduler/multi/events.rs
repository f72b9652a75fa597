//! From the poller's wakers to queued tasks, in batches and without running user code.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use unstall_netpoll::Events;

use unstall_sysmon::History;
use unstall_sysmon::tuning::{STUCK_AFTER, WAKE_COST};

use super::idle::Wait;
use super::predict::update_history;
use super::{Core, Multi, Worker};
use crate::scheduler::poll;
use crate::threads::is_parker;
use unstall_task::{self as task, Runnable, Wakeup};

/// One thread's buffers for polling.
#[derive(Default)]
pub(super) struct EventBuffer {
    /// For polls between tasks and for waits, which may have different limits.
    events: [Option<Events>; 2],
    wakers: Vec<Waker>,
    /// How many of those, at the front, are from I/O.
    of_io: usize,
    tasks: Vec<Runnable>,
}

/// Wakes that run user code, such as those of `FuturesUnordered`. They travel as a task, so that
/// one which blocks costs a handoff like any other, and they happen even if that task is cancelled.
#[derive(Default)]
struct ForeignWakes {
    wakers: Vec<Waker>,
}

impl Drop for ForeignWakes {
    fn drop(&mut self) {
        self.wakers.drain(..).for_each(unstall_task::wake_contained);
    }
}

impl EventBuffer {
    /// Returns whether the poller was notified.
    fn poll(&mut self, scheduler: &Multi, timeout: Option<Duration>) -> bool {
        let block = timeout != Some(Duration::ZERO);
        let shared = &scheduler.shared;
        let events = self.events[usize::from(block)]
            .get_or_insert_with(|| Events::with_capacity(shared.config.events_per_poll(block)));
        let (notified, of_io) = shared.driver.poll(events, timeout, &mut self.wakers);
        self.of_io = of_io;
        if of_io > 0 {
            scheduler.lanes.note_io();
        }
        notified
    }

    /// Turns `wakers` into `tasks`, and returns the task that does the foreign wakes.
    fn sort(&mut self, scheduler: &Multi) -> Option<Runnable> {
        let mut foreign = ForeignWakes::default();
        let of_io = std::mem::take(&mut self.of_io);
        for (place, waker) in self.wakers.drain(..).enumerate() {
            let left = match task::resolve(waker) {
                Wakeup::Task(mut task) if task.home() == scheduler.home() => {
                    poll::note_queued(&mut task);
                    if place < of_io {
                        update_history(&mut task, History::woken_by_io);
                    }
                    self.tasks.push(task);
                    continue;
                }
                // At once: its own scheduler cannot shut down while it waits in a queue of ours.
                Wakeup::Task(mut task) => {
                    poll::note_queued(&mut task);
                    task.send_home()
                }
                Wakeup::Spent => None,
                Wakeup::Foreign(waker) => Some(waker),
            };
            match left {
                Some(waker) if is_parker(&waker) => waker.wake(),
                left => foreign.wakers.extend(left),
            }
        }
        if foreign.wakers.is_empty() {
            return None;
        }
        Some(task::create(async move { drop(foreign) }).0)
    }

    /// Queues the sorted tasks on `core`, with a share for each idle P.
    fn inject(&mut self, scheduler: &Arc<Multi>, core: &mut Core, foreign: Option<Runnable>) {
        let tasks = &mut self.tasks;
        let total = tasks.len() + usize::from(foreign.is_some());
        if total == 0 {
            return;
        }
        core.proc.counters.note_batch(total);
        // Each share must be worth waking a thread for.
        let least = (WAKE_COST.as_nanos() / core.poll_time.as_nanos().max(1)) as usize + 1;
        let share = (tasks.len() / (scheduler.idle.procs() + 1)).max(least);
        while tasks.len() >= 2 * share && scheduler.idle.has_procs() {
            if !scheduler.start_idle_proc(|| tasks.split_off(tasks.len() - share)) {
                break;
            }
        }
        let crowded = tasks.len() + usize::from(foreign.is_some()) > 1 || !core.queue.is_empty();
        tasks.drain(..).for_each(|task| core.queue.push_woken(task));
        if let Some(task) = foreign {
            core.proc.counters.spawned.add(1);
            core.queue.push_next(task);
        }
        if crowded {
            scheduler.wake_searcher();
        }
    }

    /// Queues the sorted tasks for whichever P is free first.
    fn pass_on(&mut self, scheduler: &Arc<Multi>, foreign: Option<Runnable>) {
        if self.tasks.is_empty() && foreign.is_none() {
            return;
        }
        scheduler
            .counters
            .note_overdue(self.tasks.len(), foreign.is_some());
        scheduler
            .collected
            .extend(foreign.into_iter().chain(self.tasks.drain(..)));
        scheduler.announce();
    }

    pub(super) fn shrink(&mut self) {
        self.wakers.shrink_to_fit();
        self.tasks.shrink_to_fit();
    }

    /// For sysmon, which has no P.
    pub(super) fn poll_for_others(&mut self, scheduler: &Arc<Multi>) {
        if self.poll(scheduler, Some(Duration::ZERO)) {
            scheduler.relay();
        }
        let foreign = self.sort(scheduler);
        self.pass_on(scheduler, foreign);
    }

    /// For sysmon: fails every socket and timer, and wakes whoever waits for them.
    pub(super) fn fail_all(&mut self, scheduler: &Arc<Multi>) {
        scheduler.shared.driver.fail_all(&mut self.wakers);
        let foreign = self.sort(scheduler);
        self.pass_on(scheduler, foreign);
    }
}

impl Worker {
    /// Between tasks: fires this P's timers, and takes what I/O is ready if `poll_io`.
    pub(super) fn collect_events(&self, core: &mut Core, poll_io: bool) {
        let scheduler = &self.scheduler;
        let driver = &scheduler.shared.driver;
        let buffer = &mut *self.buffer.borrow_mut();
        // These are older than whatever is collected now.
        let collected = &scheduler.collected;
        if !collected.is_empty() {
            collected
                .take_all()
                .into_iter()
                .for_each(|task| core.queue.push_woken(task));
            scheduler.wake_searcher();
        }
        if poll_io && driver.poller.has_sources() {
            core.proc.counters.netpolls.add(1);
            if buffer.poll(scheduler, Some(Duration::ZERO)) {
                scheduler.relay();
            }
        }
        driver.timers.fire_due(core.proc.index, &mut buffer.wakers);
        if !buffer.wakers.is_empty() {
            let foreign = buffer.sort(scheduler);
            buffer.inject(scheduler, core, foreign);
        }
    }

    /// Waits in the poller once, as a waiter.
    pub(super) fn wait_for_events(&self, core: &mut Core) -> Wait {
        let scheduler = &self.scheduler;
        let buffer = &mut *self.buffer.borrow_mut();
        // A call for one waiter may reach the other, so one that stands in also looks up now and then.
        let timeout = (!self.is_home.get()).then_some(4 * STUCK_AFTER);
        let notified = buffer.poll(scheduler, timeout);
        let foreign = buffer.sort(scheduler);
        let must_leave = self.must_leave(core);
        let has_work = !buffer.tasks.is_empty() || foreign.is_some() || must_leave;
        let wait = scheduler.stop_waiting(&self.remote, has_work);
        if notified {
            scheduler.relay();
        }
        if matches!(wait, Wait::Over(_)) {
            core.proc.counters.netpolls.add(1);
            if !core.shuffles {
                // The poll just made stands for its next turn.
                self.plan_turn(core, &core.own_load());
                core.until_turn += 1;
            }
            buffer.inject(scheduler, core, foreign);
        }
        wait
    }
}
