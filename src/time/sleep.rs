//! Waiting until a time.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use unstall_executor::with_timers;
use unstall_netpoll::Timer;

use super::{Duration, Instant, LONGEST_WAIT, expiry};

/// Waits for `duration`, counted from this call. Dropping the future cancels the wait.
///
/// Unlike [`std::thread::sleep`], it occupies no thread meanwhile.
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let start = Instant::now();
///     let pause = time::sleep(Duration::from_secs(5));
///     time::sleep(Duration::from_secs(3)).await;
///
///     // Only two of its five seconds are left.
///     pause.await;
///     assert_eq!(start.elapsed(), Duration::from_secs(5));
/// }
/// ```
///
/// # Panics
///
/// Outside an executor, or in one whose timers are disabled.
#[inline]
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    let duration = duration.min(LONGEST_WAIT);
    Sleep::new(Instant::now() + duration, Some(duration))
}

/// Waits until `deadline`. Dropping the future cancels the wait.
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let deadline = Instant::now() + Duration::from_secs(60);
///     time::sleep_until(deadline).await;
///     assert_eq!(Instant::now(), deadline);
/// }
/// ```
///
/// # Panics
///
/// Outside an executor, or in one whose timers are disabled.
#[inline]
#[track_caller]
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep::new(deadline, None)
}

pin_project! {
    /// The future of [`sleep`] and [`sleep_until`].
    ///
    /// It may be polled again after it has finished, and used again with [`reset`](Self::reset).
    ///
    /// It is not `Unpin`, so pin it to reset it or to select on it by reference. An idle timeout:
    ///
    /// ```
    /// use std::time::Duration;
    /// use unstall::time::{self, Instant};
    ///
    /// #[unstall::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let (start, limit) = (Instant::now(), Duration::from_secs(30));
    ///     let mut idle = std::pin::pin!(time::sleep(limit));
    ///
    ///     // A message arrives after 20 seconds.
    ///     time::sleep(Duration::from_secs(20)).await;
    ///     idle.as_mut().reset(Instant::now() + limit);
    ///
    ///     idle.await;
    ///     assert_eq!(start.elapsed(), Duration::from_secs(50));
    /// }
    /// ```
    #[project(!Unpin)]
    #[derive(Debug)]
    #[must_use = "a sleep waits only when it is awaited"]
    pub struct Sleep {
        deadline: Instant,
        #[pin]
        timer: Timer,
    }
}

impl Sleep {
    /// `left` is the time until `deadline`, if the caller knows it.
    #[inline]
    #[track_caller]
    pub(super) fn new(deadline: Instant, left: Option<Duration>) -> Self {
        let timer = with_timers(|_, queue| Timer::at(queue, deadline.into(), left));
        Self { deadline, timer }
    }

    /// Polls without regard to the budget.
    #[inline]
    pub(super) fn poll_unmetered(self: Pin<&mut Self>, cx: &Context<'_>) -> Poll<()> {
        let this = self.project();
        expiry::poll_unmetered(this.timer, *this.deadline, cx)
    }

    /// As [`reset`](Self::reset) for a deadline that is `left` away, but a timer that is not
    /// running starts with its next poll.
    pub(super) fn rewind(self: Pin<&mut Self>, deadline: Instant, left: Duration) {
        let mut this = self.project();
        *this.deadline = deadline;
        this.timer.as_mut().rewind(deadline.into(), left);
        expiry::defer_if_early(this.timer, deadline);
    }

    /// When the wait ends.
    #[inline]
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Whether the timer has gone off. It starts with the first poll or reset.
    #[inline]
    pub fn is_elapsed(&self) -> bool {
        self.timer.has_fired()
    }

    /// Moves the end of the wait to `deadline`, even if it has already ended. A task that is
    /// waiting need not poll again.
    #[inline]
    pub fn reset(self: Pin<&mut Self>, deadline: Instant) {
        let mut this = self.project();
        *this.deadline = deadline;
        this.timer.as_mut().reset(deadline.into());
        expiry::defer_if_early(this.timer, deadline);
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        expiry::poll(this.timer, *this.deadline, cx)
    }
}
