//! What kind of stall a poll is, by where its time went.

use std::time::Duration;

/// Why a poll has not returned. Each kind has a [`Lane`](crate::Lane).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stall {
    /// Its thread is asleep in the kernel.
    Blocked,
    /// Its thread is asleep on a lock, or waits for another thread with no timeout.
    Locked,
    /// Its thread is computing.
    Long,
}

/// Where a thread's time went during some span.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The length of the span.
    pub wall: Duration,
    /// Time on a CPU.
    pub cpu: Duration,
    /// Time spent wanting a CPU. That is the machine's doing and not the poll's.
    pub queued: Duration,
}

impl Usage {
    /// The rest of the span.
    pub fn asleep(&self) -> Duration {
        self.wall.saturating_sub(self.cpu + self.queued)
    }

    /// Whether it slept or computed the more. `None` if that took less than the threshold for its kind.
    pub fn classify(&self, blocked_from: Duration, long_from: Duration) -> Option<Stall> {
        if self.asleep() > self.cpu {
            (self.asleep() >= blocked_from).then_some(Stall::Blocked)
        } else {
            (self.cpu >= long_from).then_some(Stall::Long)
        }
    }
}
