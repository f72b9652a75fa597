//! A barrier for a fixed number of tasks. The queue's count is the number of groups that have
//! passed.

use std::fmt;

use super::raw::WaitQueue;

/// Holds tasks back until a given number of them have arrived. It can be used again and again.
///
/// If one of the tasks ends or panics before it arrives, the others wait for ever.
///
/// ```
/// use unstall::sync::Barrier;
///
/// # #[unstall::main]
/// # async fn main() {
/// let barrier = Barrier::new(2);
/// let (one, other) = unstall::join!(barrier.wait(), barrier.wait());
/// assert_ne!(one.is_leader(), other.is_leader());
/// # }
/// ```
pub struct Barrier {
    /// Guards the number of tasks of the current group that have arrived.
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
    /// Not cancel safe: once polled, a task counts as having arrived even if it stops waiting.
    pub async fn wait(&self) -> BarrierWaitResult {
        let Some(meeting) = self.arrive() else {
            return BarrierWaitResult(true);
        };
        self.queue.until(|state| state.count() != meeting).await;
        BarrierWaitResult(false)
    }

    /// Returns the number of the group to wait for, unless this arrival completed it.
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
