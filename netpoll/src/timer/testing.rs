//! What the timer tests and models share: an alarm that only records, and wakers that count.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::alarm::AlarmDriver;
use super::tick::{self, Tick};
use super::{ClockMode, Timer, Timers, TimersClosed};

/// Tests on a running clock count time from here, which the real clock never gets near.
pub(super) const FAR: Tick = 1 << 40;

#[derive(Default)]
struct FakeAlarm(Mutex<Option<Duration>>);

impl AlarmDriver for FakeAlarm {
    fn fire_after(&self, delay: Duration) {
        *self.0.lock().unwrap() = Some(delay);
    }
}

pub(super) struct Rig {
    pub(super) timers: Timers,
    driver: Arc<FakeAlarm>,
}

impl Rig {
    pub(super) fn new(queues: usize, mode: ClockMode) -> Self {
        let driver = Arc::new(FakeAlarm::default());
        let timers = Timers::with_driver(queues, driver.clone(), mode);
        Self { timers, driver }
    }

    /// A timer that has been polled once.
    pub(super) fn start(&self, queue: usize, deadline: Tick) -> PolledTimer {
        let mut waiter = PolledTimer {
            timer: Box::pin(Timer::new(self.timers.queue(queue), deadline)),
            wakes: Arc::default(),
        };
        let _ = waiter.poll();
        waiter
    }

    /// The delay that the alarm was last set to, unless it has gone off since.
    pub(super) fn alarm(&self) -> Option<Duration> {
        *self.driver.0.lock().unwrap()
    }

    pub(super) fn alarm_covers(&self, deadline: Tick) -> bool {
        self.alarm()
            .is_some_and(|delay| delay <= tick::to_duration(deadline))
    }

    /// Lets the alarm go off as if the time were `now`.
    pub(super) fn fire(&self, now: Tick) {
        *self.driver.0.lock().unwrap() = None;
        wake_all(|wakers| self.timers.sweep(now, wakers));
    }
}

pub(super) fn wake_all<R>(collect: impl FnOnce(&mut Vec<Waker>) -> R) -> R {
    let mut wakers = Vec::new();
    let outcome = collect(&mut wakers);
    wakers.into_iter().for_each(Waker::wake);
    outcome
}

#[derive(Default)]
pub(super) struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

pub(super) struct PolledTimer {
    pub(super) timer: Pin<Box<Timer>>,
    pub(super) wakes: Arc<Wakes>,
}

impl PolledTimer {
    pub(super) fn poll(&mut self) -> Poll<Result<(), TimersClosed>> {
        self.timer.as_mut().poll(&self.wakes.clone().into())
    }

    pub(super) fn woken(&self) -> usize {
        self.wakes.0.load(Relaxed)
    }

    /// Drops the timer, leaving what tells whether its waker was released.
    pub(super) fn cancel(self) -> Arc<Wakes> {
        self.wakes
    }
}
