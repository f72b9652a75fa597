//! A point in time on the executor's clock.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;
use std::{fmt, time};

use unstall_executor::{poll_clock, with_clock};
use unstall_netpoll::{Timers, any_clock_was_paused};

/// A [`std::time::Instant`] whose [`now`](Self::now) follows a paused clock.
///
/// Use it for deadlines and measurements in code that you test with a paused clock.
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let start = Instant::now();
///     time::sleep(Duration::from_secs(86_400)).await;
///     assert_eq!(start.elapsed(), Duration::from_secs(86_400));
/// }
/// ```
///
/// # Panics
///
/// `+` and `-` with a `Duration` panic if an `Instant` cannot hold the result. See
/// [`checked_add`](Self::checked_add).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(time::Instant);

impl Instant {
    /// The time on the current executor's clock, or the system's outside an executor.
    #[inline]
    pub fn now() -> Self {
        let now = if any_clock_was_paused() {
            Self::now_on_executor()
        } else {
            Self(time::Instant::now())
        };
        poll_clock::note(now.0);
        now
    }

    #[cold]
    fn now_on_executor() -> Self {
        Self(with_clock(Timers::now).unwrap_or_else(|_| time::Instant::now()))
    }

    /// Wraps the standard library's type.
    #[inline]
    pub fn from_std(std: time::Instant) -> Self {
        Self(std)
    }

    /// Unwraps to the standard library's type.
    #[inline]
    pub fn into_std(self) -> time::Instant {
        self.0
    }

    /// How long ago this was. Zero if it is still to come.
    #[inline]
    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// How long after `earlier` this is. Zero if it is before.
    #[inline]
    pub fn duration_since(&self, earlier: Self) -> Duration {
        *self - earlier
    }

    /// The same as [`duration_since`](Self::duration_since).
    #[inline]
    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        *self - earlier
    }

    /// How long after `earlier` this is. `None` if it is before.
    #[inline]
    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        self.0.checked_duration_since(earlier.0)
    }

    /// The time `duration` later, if an `Instant` can hold it.
    #[inline]
    pub fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    /// The time `duration` earlier, if an `Instant` can hold it.
    #[inline]
    pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }
}

impl From<time::Instant> for Instant {
    #[inline]
    fn from(std: time::Instant) -> Self {
        Self(std)
    }
}

impl From<Instant> for time::Instant {
    #[inline]
    fn from(instant: Instant) -> Self {
        instant.0
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}

impl AddAssign<Duration> for Instant {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl SubAssign<Duration> for Instant {
    #[inline]
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
