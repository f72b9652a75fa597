//! Ticking at a steady pace.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{Duration, Instant, LONGEST_WAIT, Sleep};

/// A tick that is taken no later than this does not count as missed.
const GRACE: Duration = Duration::from_millis(5);

/// Ticks at once, and then every `period`.
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let start = Instant::now();
///     let mut ticks = time::interval(Duration::from_secs(10));
///     for due in [0, 10, 20] {
///         ticks.tick().await;
///         assert_eq!(start.elapsed().as_secs(), due);
///         // The work does not delay the next tick.
///         time::sleep(Duration::from_secs(3)).await;
///     }
/// }
/// ```
///
/// # Panics
///
/// If `period` is zero, outside an executor, or in one whose timers are disabled.
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    interval_at(Instant::now(), period)
}

/// Ticks at `start`, and then every `period`.
///
/// Use it to leave out the immediate first tick.
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let (start, period) = (Instant::now(), Duration::from_secs(30));
///     let mut heartbeat = time::interval_at(start + period, period);
///     assert_eq!(heartbeat.tick().await - start, period);
/// }
/// ```
///
/// # Panics
///
/// If `period` is zero, outside an executor, or in one whose timers are disabled.
#[track_caller]
pub fn interval_at(start: Instant, period: Duration) -> Interval {
    assert!(!period.is_zero(), "`period` must be non-zero.");
    Interval {
        next: Box::pin(Sleep::new(start, None)),
        period: period.min(LONGEST_WAIT),
        when_missed: MissedTickBehavior::default(),
    }
}

/// What an [`Interval`] does after a tick was taken more than 5 ms late.
///
/// With a period of 10 ms, when the tick due at 10 is taken at 35, the next are due at:
///
/// | `Burst` | `Delay` | `Skip` |
/// |---|---|---|
/// | 20, 30, 40 | 45, 55, 65 | 40, 50, 60 |
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant, MissedTickBehavior};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let start = Instant::now();
///     let mut ticks = time::interval(Duration::from_millis(10));
///     ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
///     ticks.tick().await;
///
///     time::sleep(Duration::from_millis(35)).await;
///     assert_eq!((ticks.tick().await - start).as_millis(), 10);
///     assert_eq!((ticks.tick().await - start).as_millis(), 40);
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissedTickBehavior {
    /// Keeps the schedule, and catches up by ticking without waiting.
    #[default]
    Burst,
    /// Starts a new schedule from the late tick.
    Delay,
    /// Keeps the schedule, and leaves out the ticks that have passed.
    Skip,
}

/// A series of ticks, made by [`interval`] or [`interval_at`].
///
/// Unlike with a loop around [`sleep`](super::sleep()), time spent between ticks does not shift
/// the schedule.
///
/// By default, ticks that were missed come all at once: see [`MissedTickBehavior`].
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let start = Instant::now();
///     let mut keepalive = time::interval(Duration::from_secs(30));
///     keepalive.tick().await;
///
///     // Other traffic after 20 seconds puts the next keep-alive off.
///     time::sleep(Duration::from_secs(20)).await;
///     keepalive.reset();
///     assert_eq!((keepalive.tick().await - start).as_secs(), 50);
/// }
/// ```
#[derive(Debug)]
pub struct Interval {
    next: Pin<Box<Sleep>>,
    period: Duration,
    when_missed: MissedTickBehavior,
}

impl Interval {
    /// Waits for the next tick, and returns when it was due.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: a cancelled call has taken no tick.
    pub async fn tick(&mut self) -> Instant {
        poll_fn(|cx| self.poll_tick(cx)).await
    }

    /// Takes the next tick if it has come. Only the waker of the latest call is woken.
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        ready!(self.next.as_mut().poll(cx));
        let (due, now) = (self.deadline(), Instant::now());
        let late = now - due;
        let next = match self.when_missed {
            MissedTickBehavior::Delay if late > GRACE => now + self.period,
            MissedTickBehavior::Skip if late > GRACE => {
                // Less than the period, whose nanoseconds fit.
                let into_period = (late.as_nanos() % self.period.as_nanos()) as u64;
                now + (self.period - Duration::from_nanos(into_period))
            }
            _ => due + self.period,
        };
        self.next.as_mut().rewind(next, self.period);
        Poll::Ready(due)
    }

    /// Makes the next tick due one period from now.
    pub fn reset(&mut self) {
        self.reset_after(self.period);
    }

    /// Makes the next tick due now.
    pub fn reset_immediately(&mut self) {
        self.reset_after(Duration::ZERO);
    }

    /// Makes the next tick due `after` from now.
    pub fn reset_after(&mut self, after: Duration) {
        let after = after.min(LONGEST_WAIT);
        self.next.as_mut().rewind(Instant::now() + after, after);
    }

    /// Makes the next tick due at `deadline`. One in the past counts as a missed tick.
    pub fn reset_at(&mut self, deadline: Instant) {
        self.next.as_mut().reset(deadline);
    }

    /// When the next tick is due.
    pub fn deadline(&self) -> Instant {
        self.next.deadline()
    }

    /// The time between ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// What happens after a missed tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.when_missed
    }

    /// Chooses what happens after a missed tick.
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.when_missed = behavior;
    }
}
