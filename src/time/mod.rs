//! Waiting for a time, limiting how long a future may take, and ticking at a steady pace.
//!
//! Timers are never early. They are rounded up to 1/64 ms, and by up to a sixteenth of their
//! length so that long ones share wake-ups, but never by more than a millisecond.
//!
//! A timer belongs to the executor in which it was made, wherever it is polled. Making one outside
//! an executor panics, and so does waiting for one whose executor has shut down.

pub mod error;
mod instant;
mod interval;
#[cfg(feature = "test-util")]
mod pause;
mod sleep;
mod timeout;

#[doc(no_inline)]
pub use std::time::Duration;

pub use instant::Instant;
pub use interval::{Interval, MissedTickBehavior, interval, interval_at};
#[cfg(feature = "test-util")]
pub use pause::{advance, pause, resume};
pub use sleep::{Sleep, sleep, sleep_until};
pub use timeout::{Timeout, timeout, timeout_at};

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use unstall_netpoll::Timer;

use crate::bridge::coop;

/// Longer waits are cut to this, about 30 years, so that adding one to an `Instant` cannot fail.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// Polls `timer`, spending budget when it is ready, so that a loop over past deadlines yields.
#[inline]
fn poll_timer(timer: Pin<&mut Timer>, cx: &mut Context<'_>) -> Poll<()> {
    ready!(coop::poll_budget_available(cx));
    ready!(poll_timer_unmetered(timer, cx));
    coop::spend();
    Poll::Ready(())
}

#[inline]
fn poll_timer_unmetered(timer: Pin<&mut Timer>, cx: &Context<'_>) -> Poll<()> {
    timer.poll(cx.waker()).map(|outcome| {
        // Programs and tests written for tokio look for the second sentence.
        assert!(
            outcome.is_ok(),
            "this timer's executor has shut down. \
             A Tokio 1.x context was found, but it is being shutdown."
        );
    })
}
