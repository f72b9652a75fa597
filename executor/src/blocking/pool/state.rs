//! What the pool's lock guards, and how many threads that state needs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use unstall_primitives::{Mailbox, MutexGuard};
use unstall_task::Runnable;

use crate::blocking::{Duty, Job};
use crate::threads::PollStatus;

#[derive(Default)]
pub(super) struct PoolState {
    /// Each with the number of the P that it is to hold, if any.
    pub(super) duties: VecDeque<(Option<usize>, Duty)>,
    pub(super) jobs: VecDeque<Job>,
    pub(super) calls: BTreeMap<u64, Runnable>,
    pub(super) last_call: u64,
    /// The external calls, queued or running, whose result is still wanted.
    pub(super) awaited_calls: BTreeSet<u64>,
    pub(super) running_calls: usize,
    /// For dumps: the job that each thread runs.
    pub(super) statuses: Vec<Arc<PollStatus>>,
    /// The last to sleep is the first woken, so the others can time out.
    pub(super) sleepers: Vec<Arc<Mailbox<()>>>,
    /// Names for threads that are about to be started.
    pub(super) names: VecDeque<String>,
    pub(super) threads: usize,
    /// New threads, and former sleepers, that have yet to look at the queues.
    pub(super) starting: usize,
    pub(super) called: usize,
    /// As in tokio, running jobs and calls of `block_in_place` that gave up a P share the limit.
    pub(super) limit: usize,
    pub(super) running_jobs: usize,
    pub(super) in_place: usize,
    pub(super) on_duty: usize,
    pub(super) closed: bool,
}

impl PoolState {
    pub(super) fn idle(&self) -> usize {
        self.starting + self.called + self.sleepers.len()
    }

    pub(super) fn room(&self) -> usize {
        self.limit.saturating_sub(self.running_jobs + self.in_place)
    }

    pub(super) fn ready_jobs(&self) -> usize {
        self.jobs.len().min(self.room())
    }

    pub(super) fn ready_calls(&self) -> usize {
        self.calls.len().min(self.limit - self.running_calls)
    }

    pub(super) fn ready_work(&self) -> usize {
        self.duties.len() + self.ready_calls() + self.ready_jobs()
    }

    pub(super) fn missing_threads(&self) -> usize {
        self.ready_work().saturating_sub(self.idle())
    }
}

/// Unlocks, and wakes the sleepers that queued work needs now.
pub(super) fn wake_sleepers(mut state: MutexGuard<'_, PoolState>) {
    let wanted = state.duties.len()
        + state.ready_calls()
        + state.ready_jobs().min(state.running_jobs.max(1));
    let mut next = || {
        let sleeper = (state.called < wanted).then(|| state.sleepers.pop())??;
        state.called += 1;
        Some(sleeper)
    };
    // At most two: one to replace the caller, and one more so that their number can double.
    let sleepers = [next(), next()];
    drop(state);
    sleepers
        .iter()
        .flatten()
        .for_each(|sleeper| sleeper.send(()));
}
