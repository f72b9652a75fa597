//! Waiting until a time.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use unstall_executor::with_timers;
use unstall_netpoll::Timer;

use super::{Duration, Instant, LONGEST_WAIT, poll_timer};

/// Waits for `duration`, counted from this call. Dropping the future cancels the wait.
///
/// # Panics
///
/// Outside an executor, or in one whose timers are disabled.
#[inline]
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    let duration = duration.min(LONGEST_WAIT);
    with_timers(|_, queue| {
        let deadline = queue.now() + duration;
        Sleep {
            deadline: deadline.into(),
            timer: Timer::at(queue, deadline, Some(duration)),
        }
    })
}

/// Waits until `deadline`. Dropping the future cancels the wait.
///
/// # Panics
///
/// Outside an executor, or in one whose timers are disabled.
#[inline]
#[track_caller]
pub fn sleep_until(deadline: Instant) -> Sleep {
    let timer = with_timers(|_, queue| Timer::at(queue, deadline.into(), None));
    Sleep { deadline, timer }
}

pin_project! {
    /// The future of [`sleep`] and [`sleep_until`].
    ///
    /// It may be polled again after it has finished, and used again with [`reset`](Self::reset).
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
        let this = self.project();
        *this.deadline = deadline;
        this.timer.reset(deadline.into());
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        poll_timer(self.project().timer, cx)
    }
}
