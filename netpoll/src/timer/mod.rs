//! Timers: a queue for each P, one clock, and one alarm in the poller for all of them.
//!
//! Arming and cancelling a timer write only to its own queue. The scheduler never computes a
//! timeout: it waits in the poller, and the alarm ends the wait. Firing only collects wakers.

mod alarm;
mod clock;
mod entry;
mod handle;
#[cfg(all(test, unstall_loom))]
mod loom_timers;
mod queue;
#[cfg(test)]
mod testing;
#[cfg(all(test, not(unstall_loom)))]
mod tests;
mod tick;
mod wheel;

use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use alarm::{Alarm, AlarmDriver};
use clock::Clock;
pub use clock::{ClockError, ClockMode, any_clock_was_paused};
pub use handle::{Timer, TimersClosed};
pub use queue::TimerQueue;
use tick::{NEVER, Tick};

use crate::Poller;

/// What all queues of an executor have in common.
struct TimerShared {
    clock: Clock,
    alarm: Alarm,
}

/// All timers of an executor.
///
/// While the clock runs, the poller's alarm is set no later than the earliest deadline. Whoever
/// sees it go off must call [`fire_all_due`](Self::fire_all_due), or it is not set again.
pub struct Timers {
    shared: Arc<TimerShared>,
    queues: Box<[Arc<TimerQueue>]>,
}

impl Timers {
    /// Makes `queues` empty queues, or one if that is zero.
    pub fn new(queues: usize, poller: Arc<Poller>, clock: ClockMode) -> Self {
        Self::with_driver(queues, poller, clock)
    }

    fn with_driver(queues: usize, driver: Arc<dyn AlarmDriver>, clock: ClockMode) -> Self {
        let shared = Arc::new(TimerShared {
            clock: Clock::new(clock),
            alarm: Alarm::new(driver),
        });
        let queue = |_| Arc::new(TimerQueue::new(Arc::clone(&shared)));
        let queues = (0..queues.max(1)).map(queue).collect();
        Self { shared, queues }
    }

    /// The queue of P number `index`, modulo their count.
    #[inline]
    pub fn queue(&self, index: usize) -> &Arc<TimerQueue> {
        let wrapped = || &self.queues[index % self.queues.len()];
        self.queues.get(index).unwrap_or_else(wrapped)
    }

    /// Fires a batch of one queue's due timers. Without a timerfd it also stands in for a thread
    /// that would wake for the alarm, since the caller may be that thread.
    #[inline]
    pub fn fire_due(&self, index: usize, wakers: &mut Vec<Waker>) {
        if self.shared.alarm.driver.take_unannounced() {
            return self.fire_all_due(wakers);
        }
        let queue = self.queue(index);
        let earliest = queue.earliest();
        if earliest == NEVER {
            return;
        }
        let now = self.shared.clock.read().due();
        if earliest <= now {
            queue.fire(now, wakers);
        }
    }

    /// Fires a batch of each queue's due timers and sets the alarm again: at once, if more are
    /// due. On a paused clock it fires all that are due.
    pub fn fire_all_due(&self, wakers: &mut Vec<Waker>) {
        let now = self.shared.clock.read();
        if now.paused {
            self.drain(now.due(), wakers);
        }
        self.sweep(now.due(), wakers);
    }

    fn sweep(&self, now: Tick, wakers: &mut Vec<Waker>) {
        let TimerShared { clock, alarm } = &*self.shared;
        alarm.forget();
        let promises = self.queues.iter().map(|queue| queue.sweep(now, wakers));
        alarm.fire_by(promises.fold(NEVER, Tick::min), clock);
    }

    /// Fires every timer that is due at `now`, and returns how many.
    fn drain(&self, now: Tick, wakers: &mut Vec<Waker>) -> usize {
        let mut fired = 0;
        for queue in &self.queues {
            while queue.earliest() <= now {
                fired += queue.fire(now, wakers);
            }
        }
        fired
    }

    /// Whether no timer is armed. It takes each queue's lock.
    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.is_empty())
    }

    /// The time on the executor's clock.
    #[inline]
    pub fn now(&self) -> Instant {
        self.shared.clock.now()
    }

    /// Whether the clock stands still.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.shared.clock.is_paused()
    }

    /// Stops the clock.
    pub fn pause(&self) -> Result<(), ClockError> {
        self.shared.clock.pause()?;
        self.reset_alarm();
        Ok(())
    }

    /// Lets a paused clock run on from the time that it shows.
    pub fn resume(&self) -> Result<(), ClockError> {
        self.shared.clock.resume()?;
        self.reset_alarm();
        Ok(())
    }

    /// Moves a paused clock forward. The alarm goes off for any timers that this makes due.
    ///
    /// # Panics
    ///
    /// If an `Instant` cannot hold the new time.
    pub fn advance(&self, by: Duration) -> Result<(), ClockError> {
        self.shared.clock.advance(by)?;
        self.reset_alarm();
        Ok(())
    }

    /// Sets the alarm again after the clock has changed. No deadline is as early as
    /// tick zero, so this sweep fires none.
    fn reset_alarm(&self) {
        self.sweep(0, &mut Vec::new());
    }

    /// Moves a paused clock to the next deadline and fires what is due then. Returns false if no
    /// timer is armed or the clock is running.
    pub fn advance_to_next(&self, wakers: &mut Vec<Waker>) -> bool {
        let clock = &self.shared.clock;
        // `earliest` may be that of a cancelled timer, so one step may not be enough.
        loop {
            let deadlines = self.queues.iter().map(|queue| queue.earliest());
            let next = deadlines.fold(NEVER, Tick::min);
            if next == NEVER || clock.advance_to(next).is_err() {
                return false;
            }
            if self.drain(clock.read().due(), wakers) > 0 {
                return true;
            }
        }
    }

    /// Disarms every timer and collects its waker. Polling one that has not fired fails from now
    /// on.
    pub fn shutdown(&self, wakers: &mut Vec<Waker>) {
        for queue in &self.queues {
            queue.close(wakers);
        }
    }
}

impl fmt::Debug for Timers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timers")
            .field("queues", &self.queues.len())
            .field("clock", &self.shared.clock)
            .finish()
    }
}
