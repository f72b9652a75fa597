//! A meeting point for a fixed number of tasks. The queue's count is the number of past meetings.

use std::fmt;

use super::raw::WaitQueue;

/// Holds tasks back until a given number of them have arrived. It can be used again and again.
pub struct Barrier {
    /// Guards the number of tasks that have arrived for the next meeting.
    queue: WaitQueue<usize>,
    size: usize,
}

/// What [`Barrier::wait`] returns.
#[derive(Debug, Clone)]
pub struct BarrierWaitResult(bool);

impl Barrier {
    /// Makes a barrier for groups of `n` tasks. Zero counts as one.
    pub fn new(n: usize) -> Self {
        Self {
            queue: WaitQueue::new(0, false, 0),
            size: n.max(1),
        }
    }

    /// Waits until the group is complete.
    ///
    /// # Cancel safety
    ///
    /// None: once polled, a task counts as having arrived even if it stops waiting.
    pub async fn wait(&self) -> BarrierWaitResult {
        let Some(meeting) = self.arrive() else {
            return BarrierWaitResult(true);
        };
        self.queue.until(|state| state.count() != meeting).await;
        BarrierWaitResult(false)
    }

    /// Returns the meeting to wait for, unless this arrival completed it.
    fn arrive(&self) -> Option<u64> {
        let mut arrived = self.queue.lock();
        *arrived += 1;
        if *arrived < self.size {
            return Some(arrived.state().count());
        }
        *arrived = 0;
        arrived.set(arrived.state().plus(1));
        arrived.wake_all();
        None
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier")
            .field("n", &self.size)
            .finish_non_exhaustive()
    }
}

impl BarrierWaitResult {
    /// True for exactly one task of each group.
    pub fn is_leader(&self) -> bool {
        self.0
    }
}
