//! The one alarm that stands for every timer of an executor.
//!
//! While the clock runs, the alarm is set no later than the earliest deadline of any queue, or
//! has gone off and a sweep of all queues is still to come. Three rules keep that true without
//! a shared write for each timer:
//!
//! 1. Each queue has a `promised` tick, written under its lock, that is never after any of its
//!    deadlines. Whoever writes it then calls [`Alarm::fire_by`] with it. A timer that is due at
//!    or after `promised` needs nothing more.
//! 2. [`Alarm::fire_by`] only ever brings the alarm forward.
//! 3. A sweep first calls [`Alarm::forget`], then reads every queue's `promised`, renewing those
//!    that have come, and calls `fire_by` with the least.
//!
//! If a `fire_by` comes before a sweep's `forget`, the alarm's mutex makes the promise visible to
//! that sweep, which asks for it again. If it comes after, rule 2 keeps the sweep from undoing it.

use std::sync::Arc;
use std::time::Duration;

use unstall_primitives::Mutex;

use super::clock::Clock;
use super::tick::{self, NEVER, Tick};
use crate::Poller;

/// What the alarm needs of the poller.
pub(super) trait AlarmDriver: Send + Sync {
    /// Replaces the earlier setting.
    fn fire_after(&self, delay: Duration);

    /// Whether it has gone off in a way that only a thread that asks will notice. True only once.
    fn take_unannounced(&self) -> bool {
        false
    }

    /// Ends a wait in the poller, or else the next.
    fn wake(&self) {}
}

impl AlarmDriver for Poller {
    fn fire_after(&self, delay: Duration) {
        self.set_alarm(delay);
    }

    fn take_unannounced(&self) -> bool {
        self.take_soft_alarm()
    }

    fn wake(&self) {
        self.notify();
    }
}

pub(super) struct Alarm {
    pub(super) driver: Arc<dyn AlarmDriver>,
    /// Locked across the system call, so that settings reach the kernel in order.
    set_for: Mutex<Tick>,
}

impl Alarm {
    pub(super) fn new(driver: Arc<dyn AlarmDriver>) -> Self {
        Self {
            driver,
            set_for: Mutex::new(NEVER),
        }
    }

    /// Makes the alarm go off no later than `deadline`. A paused clock does not move by itself, so
    /// there only a deadline that has passed sets it.
    pub(super) fn fire_by(&self, deadline: Tick, clock: &Clock) {
        let mut set_for = self.set_for.lock();
        if deadline >= *set_for {
            return;
        }
        let now = clock.read();
        if !now.paused || deadline <= now.due() {
            *set_for = deadline;
            let delay = tick::to_duration(deadline).saturating_sub(now.since_origin);
            self.driver.fire_after(delay);
        }
    }

    /// Stops relying on the present setting.
    pub(super) fn forget(&self) {
        *self.set_for.lock() = NEVER;
    }
}
