//! What diagnostics and upkeep need from the inside of this scheduler.

use super::{Machine, Multi, Worker, deque};
use crate::diagnostics::Watched;
use crate::task::{Runnable, cache};
use crate::watch::Watch;

impl Watched for Machine {
    fn watch(&self) -> &Watch {
        &self.watch
    }
}

impl Multi {
    /// Visits every queued task but those in run-next slots. A P's queue cannot be read from
    /// outside, so its tasks are moved to the global queue first.
    pub(crate) fn for_each_queued(&self, mut f: impl FnMut(&Runnable)) {
        let (loot, _) = deque::new();
        let mut tasks = Vec::new();
        for proc in self.procs.iter() {
            // Bounded, since the owner may go on filling it.
            let enough = tasks.len() + proc.stealer.len();
            while tasks.len() < enough && !proc.stealer.is_empty() {
                tasks.extend(proc.stealer.steal_into(&loot));
                tasks.extend(std::iter::from_fn(|| loot.pop()));
            }
        }
        tasks.iter().for_each(&mut f);
        if !tasks.is_empty() {
            self.shared.global.extend(tasks);
            self.announce();
        }
        self.shared.global.for_each(&mut f);
        self.overdue.for_each(&mut f);
    }

    /// Has idle workers run [`Worker::tidy`] too.
    pub(crate) fn ask_to_tidy(&self) {
        self.call_all();
    }

    /// How many polls the Ps have made.
    pub(super) fn polls(&self) -> u64 {
        let polls = self.procs.iter().map(|proc| proc.counters.polls.get());
        polls.sum()
    }
}

impl Worker {
    /// The P that the poll in progress holds.
    pub(crate) fn held_proc(&self) -> Option<usize> {
        self.without_proc().is_none().then(|| self.index())
    }

    /// Frees the thread's own buffers, once after each scavenge.
    #[inline]
    pub(super) fn tidy(&self) {
        if self.scheduler.shared.upkeep.has_scavenged(&self.scavenges) {
            self.harvest.borrow_mut().shrink();
            cache::empty_local();
        }
        let shared = &self.scheduler.shared;
        shared.upkeep.help(&shared.config.upkeep);
    }
}
