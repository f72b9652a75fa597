//! Limiting how long a future may take.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use unstall_executor::coop;

use super::error::Elapsed;
use super::{Duration, Instant, Sleep, expiry};

/// Gives `future` `duration` to finish, counted from this call.
///
/// The future is polled before the time is checked, so one that is ready wins however late it is,
/// and one that blocks is not interrupted. A duration too long for an [`Instant`] sets no limit.
///
/// ```
/// use std::time::Duration;
/// use unstall::time;
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let limit = Duration::from_secs(5);
///     assert_eq!(time::timeout(limit, async { 7 }).await, Ok(7));
///     assert!(time::timeout(limit, time::sleep(2 * limit)).await.is_err());
/// }
/// ```
///
/// # Errors
///
/// [`Elapsed`] if the time runs out first.
///
/// # Panics
///
/// If it sets a limit outside an executor, or in one whose timers are disabled.
///
/// # Cancel safety
///
/// As safe as `future`, which is dropped with the [`Timeout`]. Pass `&mut future` to keep it. A
/// timeout on a `JoinHandle` does not stop the task.
#[inline]
#[track_caller]
pub fn timeout<F>(duration: Duration, future: F) -> Timeout<F::IntoFuture>
where
    F: IntoFuture,
{
    #[allow(
        clippy::manual_map,
        reason = "a closure would hide the caller's location"
    )]
    Timeout {
        future: future.into_future(),
        timer: match Instant::now().checked_add(duration) {
            Some(deadline) => Some(Sleep::new(deadline, Some(duration))),
            None => None,
        },
        started: false,
    }
}

/// Gives `future` until `deadline` to finish. Otherwise like [`timeout`].
///
/// Use it to give several steps one limit.
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let deadline = Instant::now() + Duration::from_secs(5);
///     let step = || time::sleep(Duration::from_secs(3));
///     assert!(time::timeout_at(deadline, step()).await.is_ok());
///     assert!(time::timeout_at(deadline, step()).await.is_err());
/// }
/// ```
///
/// # Panics
///
/// Outside an executor, or in one whose timers are disabled.
#[inline]
#[track_caller]
pub fn timeout_at<F>(deadline: Instant, future: F) -> Timeout<F::IntoFuture>
where
    F: IntoFuture,
{
    Timeout {
        future: future.into_future(),
        timer: Some(Sleep::new(deadline, None)),
        started: false,
    }
}

pin_project! {
    /// The future of [`timeout`] and [`timeout_at`].
    #[derive(Debug)]
    #[must_use = "a timeout runs its future only when it is awaited"]
    pub struct Timeout<T> {
        #[pin]
        future: T,
        #[pin]
        timer: Option<Sleep>,
        started: bool,
    }
}

impl<T> Timeout<T> {
    /// The future inside.
    pub fn get_ref(&self) -> &T {
        &self.future
    }

    /// The future inside, mutably.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.future
    }

    /// Drops the limit and returns the future.
    pub fn into_inner(self) -> T {
        self.future
    }
}

impl<T: Future> Future for Timeout<T> {
    type Output = Result<T::Output, Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if !std::mem::replace(this.started, true) {
            // The timer is armed below, and must know whether the future used up its time.
            expiry::poll_start();
        }
        let future_had_its_turn = coop::has_budget_remaining();
        if let Poll::Ready(output) = this.future.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        let Some(timer) = this.timer.as_pin_mut() else {
            return Poll::Pending;
        };
        // A future that spends the whole budget in every poll must still time out. One that found
        // the budget already spent may well be ready, and must not.
        let expiry = if future_had_its_turn && !coop::has_budget_remaining() {
            timer.poll_unmetered(cx)
        } else {
            timer.poll(cx)
        };
        expiry.map(|()| Err(Elapsed(())))
    }
}
