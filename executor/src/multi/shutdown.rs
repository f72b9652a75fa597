//! Dropping every task exactly once.
//!
//! Whoever drops the executor only tells its threads to exit. Sysmon's thread does the rest, so a
//! slow destructor cannot break a shutdown timeout, and it can take the P of a poll that is stuck.
//! It must: that poll may be waiting for a queued task to be dropped.

use std::sync::Arc;
use std::time::Duration;

use unstall_sysmon::{Intent, Stall};

use super::Multi;
use crate::task::Runnable;

const FIRST_WAIT: Duration = Duration::from_micros(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

impl Multi {
    pub(crate) fn begin_shutdown(&self) {
        self.close_idle();
        self.vigil.bell.send(());
    }

    pub(super) fn tear_down(self: &Arc<Self>) {
        let shared = &self.shared;
        self.drop_tasks(shared.close_lists());
        let mut missing = self.procs.created();
        let mut wait = FIRST_WAIT;
        let mut driver_open = true;
        loop {
            for proc in self.procs.iter() {
                let holder = proc.status.holder.lock().clone();
                // Leaves polls a moment to end by themselves, which is the usual case.
                if let Some(machine) = holder.filter(|_| missing > 0 && wait > FIRST_WAIT) {
                    self.evict(&machine, Stall::Blocked, || true);
                }
            }
            for mut core in self.take_abandoned() {
                missing -= 1;
                core.note_unparked();
                self.drop_tasks(core.drain());
            }
            // Read before draining: a thread with a P may yet queue a task that is in no list.
            let settled = missing == 0 && !self.idle.has_waiter();
            self.drop_tasks(shared.global.close());
            self.drop_tasks(self.overdue.close());
            if settled && driver_open && (wait == LONGEST_WAIT || !self.has_ordinary_polls()) {
                driver_open = false;
                shared.driver.shut_down();
            }
            if !driver_open && shared.lists_are_empty() {
                return;
            }
            self.vigil.bell.receive(Some(wait));
            wait = (2 * wait).min(LONGEST_WAIT);
        }
    }

    /// Whether a poll without a P is in progress that has not said it would block. Its sockets and
    /// timers must not fail under it, unless it is so slow that it may be waiting for just that.
    fn has_ordinary_polls(&self) -> bool {
        let directory = &self.shared.diagnostics.directory;
        self.aside.threads() > directory.count_workers(|watch| watch.intent() != Intent::Async)
    }

    pub(super) fn drop_tasks(&self, tasks: impl IntoIterator<Item = Runnable>) {
        for task in tasks {
            drop(task);
            self.tally.note_finished();
        }
    }
}
