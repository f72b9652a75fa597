//! Dropping every task exactly once, while the executor still works.
//!
//! | Phase | Entered by | What happens |
//! |---|---|---|
//! | `DRAINING` | whoever drops the executor | Spawns and jobs are refused, and every task is cancelled and queued. Workers drop the tasks that they would have polled. I/O, timers and handoff go on, so a destructor may wait for any of them, or for another task |
//! | `ENDED` | whoever finds no task alive | Workers leave. The last one stops sysmon and closes the poller |
//!
//! Whoever may have ended the last task fences and then counts the tasks, so one of them sees zero.
//! A worker with a P does that as it goes idle, and one whose P retires calls another to do it.
//!
//! Code that blocks on a socket or timer may be waiting for the error that shutdown brings. Once all
//! the user code that is left is a destructor or has said that it blocks, and none has ended for a
//! while, sysmon fails every socket and timer. An ordinary poll keeps them for as long as it runs.

use std::sync::Arc;
use std::time::Instant;

use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicU8, fence};
use unstall_sysmon::Intent;

use super::Multi;
use crate::scheduler::{CLEAN_UP_GRACE, POLL_GRACE};
use crate::upkeep::Host;

const RUNNING: u8 = 0;
const DRAINING: u8 = 1;
const ENDED: u8 = 2;

#[derive(Default)]
pub(super) struct Phase(AtomicU8);

impl Phase {
    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.0.load(Relaxed) != RUNNING
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.0.load(Relaxed) == ENDED
    }
}

/// Sysmon's count of live tasks, and since when it has stood there.
#[derive(Default)]
pub(super) struct Progress(Option<(usize, Instant)>);

impl Multi {
    /// Runs no user code, so a slow destructor cannot break a shutdown timeout.
    pub(crate) fn begin_shutdown(self: &Arc<Self>) {
        let shared = &self.shared;
        // Every task must be counted before anybody can find that none is left.
        shared.global.refuse_spawns();
        let jobs = shared.blocking.close();
        self.counters.note_spawned(jobs.len());
        let resizing = self.resizing.lock();
        // Pairs with the fence in `end_if_drained`.
        fence(SeqCst);
        self.shutdown.0.store(DRAINING, Relaxed);
        drop(resizing);
        // The queue's lock shows the phase to whoever takes these, so no job is polled.
        shared.global.extend(
            shared
                .close_lists()
                .into_iter()
                .chain(jobs)
                .chain(self.lanes.take_queued()),
        );
        if !self.end_if_drained() {
            self.announce();
            self.wake_sysmon();
        }
    }

    /// Tells every thread to leave if shutdown has dropped the last task, and says whether it has.
    pub(super) fn end_if_drained(self: &Arc<Self>) -> bool {
        fence(SeqCst);
        if !self.shutdown.has_begun() {
            return false;
        }
        // Pairs with the fence before the store of the phase.
        fence(SeqCst);
        let drained = self.handle().alive_tasks() == 0;
        if drained && self.shutdown.0.swap(ENDED, Relaxed) != ENDED {
            self.call_all();
            self.wake_sysmon();
        }
        drained
    }

    /// The last worker's last step.
    pub(super) fn clean_up(&self) {
        self.join_monitor();
        self.shared.driver.shut_down();
        // Only wakes for other executors can be here, as tasks that carry them out when dropped.
        for task in (self.shared.global.close().into_iter()).chain(self.collected.close()) {
            drop(task);
            self.counters.note_finished();
        }
    }

    /// For sysmon: whether only an error from a socket or timer can let shutdown go on.
    pub(super) fn is_stuck_on_driver(self: &Arc<Self>, progress: &mut Progress) -> bool {
        let alive = self.handle().alive_tasks();
        progress.0.take_if(|(before, _)| *before != alive);
        let stuck_for = progress
            .0
            .get_or_insert((alive, Instant::now()))
            .1
            .elapsed();
        let remotes = self.remotes.lock();
        let mut busy = remotes
            .iter()
            .filter(|m| m.status.poll().is_some())
            .peekable();
        let stuck = busy.peek().is_some()
            && busy.all(|remote| match remote.status.intent() {
                _ if remote.dropping.load(Relaxed) => stuck_for >= CLEAN_UP_GRACE,
                Intent::Blocking => stuck_for >= CLEAN_UP_GRACE,
                Intent::Waiting => stuck_for >= POLL_GRACE,
                Intent::Async => false,
            });
        drop(remotes);
        stuck && self.shared.driver.is_awaited()
    }
}
