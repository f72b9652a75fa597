//! From the poller's wakers to queued tasks, in batches and without running user code.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use unstall_netpoll::Events;

use super::idle::Wait;
use super::{Core, Multi, Worker};
use crate::scheduler::poll;
use crate::threads::is_parker;
use unstall_task::{self as task, Runnable, Wakeup};

/// Starting an idle P costs about as much as this many short polls.
const MIN_SHARE: usize = 4;
/// A call for one waiter may reach the other, so one that stands in also looks up this often.
const STAND_IN_WAIT: Duration = Duration::from_secs(1);

/// One thread's buffers for polling.
#[derive(Default)]
pub(super) struct EventBuffer {
    /// For polls between tasks and for waits, which may have different limits.
    events: [Option<Events>; 2],
    wakers: Vec<Waker>,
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
        shared.driver.poll(events, timeout, &mut self.wakers)
    }

    /// Turns `wakers` into `tasks`, and returns the task that does the foreign wakes.
    fn sort(&mut self, scheduler: &Multi) -> Option<Runnable> {
        let mut foreign = ForeignWakes::default();
        for waker in self.wakers.drain(..) {
            let left = match task::resolve(waker) {
                Wakeup::Task(mut task) if task.home() == scheduler.home() => {
                    poll::note_queued(&mut task);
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
        let share = (tasks.len() / (scheduler.idle.procs() + 1)).max(MIN_SHARE);
        while tasks.len() >= 2 * share && scheduler.idle.has_procs() {
            if !scheduler.start_idle_proc(std::iter::from_fn(|| tasks.pop()).take(share)) {
                break;
            }
        }
        let crowded = total > 1 || !core.is_empty();
        tasks.drain(..).for_each(|task| core.queue.push(task));
        if let Some(task) = foreign {
            core.proc.counters.spawned.add(1);
            core.push_next(task);
        }
        if crowded {
            scheduler.wake_searcher();
        }
    }

    /// Queues the sorted tasks for whichever P is free first.
    fn inject_overdue(&mut self, scheduler: &Arc<Multi>, foreign: Option<Runnable>) {
        if self.tasks.is_empty() && foreign.is_none() {
            return;
        }
        scheduler
            .counters
            .note_overdue(self.tasks.len(), foreign.is_some());
        scheduler
            .overdue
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
        self.inject_overdue(scheduler, foreign);
    }

    /// For sysmon: fails every socket and timer, and wakes whoever waits for them.
    pub(super) fn fail_all(&mut self, scheduler: &Arc<Multi>) {
        scheduler.shared.driver.fail_all(&mut self.wakers);
        let foreign = self.sort(scheduler);
        self.inject_overdue(scheduler, foreign);
    }
}

impl Worker {
    /// Between tasks: fires this P's timers, and takes what I/O is ready if `poll_io`.
    pub(super) fn collect_events(&self, core: &mut Core, poll_io: bool) {
        let scheduler = &self.scheduler;
        let driver = &scheduler.shared.driver;
        let buffer = &mut *self.buffer.borrow_mut();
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
        let timeout = (!self.is_home.get()).then_some(STAND_IN_WAIT);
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
                core.until_events = scheduler.shared.config.event_interval.saturating_add(1);
            }
            buffer.inject(scheduler, core, foreign);
        }
        wait
    }
}
