//! What dumps and upkeep need from the inside of this scheduler.

use unstall_task::{Runnable, cache};

use super::{Multi, Worker};
use crate::hooks::TaskMeta;

impl Multi {
    /// Visits the tasks in the shared queues. A P's own queue cannot be read from outside.
    pub(crate) fn for_each_queued(&self, mut f: impl FnMut(&Runnable)) {
        self.shared.global.for_each(&mut f);
        self.collected.for_each(&mut f);
        self.lanes.for_each_queued(&mut f);
    }

    /// The tasks that are being polled.
    pub(crate) fn running(&self) -> Vec<TaskMeta> {
        let remotes = self.remotes.lock();
        remotes
            .iter()
            .filter_map(|remote| remote.status.task())
            .collect()
    }

    pub(crate) fn shrink_queues(&self) {
        self.collected.shrink();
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
        (!self.is_without_proc()).then(|| self.index())
    }

    /// Frees the thread's own buffers, once after each scavenge.
    #[inline]
    pub(super) fn tidy(&self) {
        if self.scheduler.shared.upkeep.has_scavenged(&self.scavenges) {
            self.buffer.borrow_mut().shrink();
            cache::empty_local();
        }
        let shared = &self.scheduler.shared;
        shared.upkeep.help(&shared.config.upkeep);
    }
}
