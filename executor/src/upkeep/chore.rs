//! A chore is a reclaim or a scavenge. It runs in short steps on the thread that times upkeep.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Host;
use super::plan::Chore;
use super::{PAUSE, STEP, heap};
use crate::threads::Need;
use unstall_primitives::unwind;
use unstall_task::cache::Drain;

/// Each flush frees a few bags of garbage, and only those that are two epochs old.
const EPOCH_FLUSHES: usize = 128;
/// How long workers get to move their cached task memory to the shared cache.
const TIDY_TIME: Duration = Duration::from_millis(10);

/// In order. A reclaim ends after `DrainDepot`.
#[derive(Clone, Copy)]
enum ChoreStage {
    Tidy,
    DrainDepot,
    ShrinkQueues,
    ShrinkPoller,
    RequestSweep,
    Sweep,
    FreePins,
}

pub(super) struct ChoreProgress {
    chore: Chore,
    stage: ChoreStage,
    drain: Drain,
}

impl ChoreProgress {
    pub(super) fn new(chore: Chore) -> Self {
        Self {
            chore,
            stage: ChoreStage::Tidy,
            drain: Drain::default(),
        }
    }

    /// Returns the time until the next step, or `None` after the last.
    pub(super) fn step(&mut self, host: &impl Host) -> Option<Duration> {
        let deadline = Instant::now() + STEP;
        self.stage = match self.stage {
            ChoreStage::Tidy => {
                let is_scavenge = self.chore == Chore::Scavenge;
                (host.upkeep().scavenges).fetch_add(is_scavenge.into(), Relaxed);
                host.upkeep().flushes_due.store(EPOCH_FLUSHES, Relaxed);
                host.ask_workers();
                self.stage = ChoreStage::DrainDepot;
                return Some(TIDY_TIME);
            }
            ChoreStage::DrainDepot if repeat(deadline, || self.drain.free_batch()) => self.stage,
            ChoreStage::DrainDepot if self.chore == Chore::Reclaim => return finish(host),
            ChoreStage::DrainDepot => ChoreStage::ShrinkQueues,
            ChoreStage::ShrinkQueues => {
                host.shrink_queues();
                ChoreStage::ShrinkPoller
            }
            ChoreStage::ShrinkPoller if host.shrink_poller() => self.stage,
            ChoreStage::ShrinkPoller => ChoreStage::RequestSweep,
            ChoreStage::RequestSweep if heap::request() => ChoreStage::Sweep,
            ChoreStage::RequestSweep => self.stage,
            ChoreStage::Sweep => match drive_sweeps(host) {
                Some(pause) => return Some(pause),
                None => ChoreStage::FreePins,
            },
            ChoreStage::FreePins if repeat(deadline, || self.drain.free_pin()) => self.stage,
            ChoreStage::FreePins => return finish(host),
        };
        Some(PAUSE)
    }
}

/// Calls `work` until it returns false or the time is up. True if work is left.
pub(super) fn repeat(deadline: Instant, mut work: impl FnMut() -> bool) -> bool {
    while work() {
        if Instant::now() >= deadline {
            return true;
        }
    }
    false
}

/// Has the executor's threads make their next steps. Returns how soon to call again.
pub(super) fn drive_sweeps(host: &impl Host) -> Option<Duration> {
    let own = (!host.has_sysmon()).then(heap::step);
    let pause = heap::tend().or(own.flatten())?;
    host.ask_workers();
    Some(pause)
}

/// Counts the chore, after the user's hook if there is one. That may be slow, so it gets a thread,
/// with the thread hooks. It is left out if its last call has not returned.
fn finish(host: &impl Host) -> Option<Duration> {
    let Some(hook) = host.config().upkeep.on_reclaim.clone() else {
        host.upkeep().reclaims.fetch_add(1, Relaxed);
        return None;
    };
    if host.upkeep().in_hook.swap(true, Relaxed) {
        return None;
    }
    let own = host.clone();
    let call = move || {
        unwind::contain(|| hook());
        own.upkeep().reclaims.fetch_add(1, Relaxed);
        own.upkeep().in_hook.store(false, Relaxed);
    };
    let name = Some("unstall-upkeep".into());
    let started = host
        .threads()
        .start(name, Need::Optional, host.clone(), call);
    if started.is_err() {
        host.upkeep().in_hook.store(false, Relaxed);
    }
    None
}
