//! When an await on a timer is ready.
//!
//! On tokio only the driver finds that a deadline has passed, and the driver does not run inside a
//! poll. So a deadline that passed before the poll began is ready at once, and one that passes
//! during the poll makes the task yield to I/O and to other tasks first. Programs rely on both: a
//! frame loop that overruns still lets its thread serve sockets, and a timeout does not fire in
//! the poll that used up its time.
//!
//! A [`Timer`] fires as soon as it is armed with any deadline that has passed. In the second case
//! it is armed again for a moment later, which leaves it to the poller.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use unstall_executor::{poll_clock, try_with_timers};
use unstall_netpoll::Timer;

use super::{Duration, Instant};
use crate::bridge::coop;

/// Polls `timer`, spending budget when it is ready, so that a loop over past deadlines yields.
#[inline]
pub(super) fn poll(timer: Pin<&mut Timer>, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
    ready!(coop::poll_budget_available(cx));
    ready!(poll_unmetered(timer, deadline, cx));
    coop::spend();
    Poll::Ready(())
}

#[inline]
pub(super) fn poll_unmetered(
    mut timer: Pin<&mut Timer>,
    deadline: Instant,
    cx: &Context<'_>,
) -> Poll<()> {
    if timer.has_fired() {
        return Poll::Ready(());
    }
    ready!(poll_armed(timer.as_mut(), deadline, cx));
    defer_if_early(timer.as_mut(), deadline);
    poll_armed(timer, deadline, cx)
}

#[inline]
fn poll_armed(timer: Pin<&mut Timer>, deadline: Instant, cx: &Context<'_>) -> Poll<()> {
    let may_be_due = || poll_clock::first().is_none_or(|first| deadline.into_std() <= first);
    timer.poll_with(cx.waker(), may_be_due).map(|outcome| {
        // Programs and tests written for tokio look for the second sentence.
        assert!(
            outcome.is_ok(),
            "this timer's executor has shut down. \
             A Tokio 1.x context was found, but it is being shutdown."
        );
    })
}

/// Call this after arming `timer`. If that fired it, though `deadline` came only during this
/// poll, it is left to the poller.
#[inline]
pub(super) fn defer_if_early(timer: Pin<&mut Timer>, deadline: Instant) {
    if timer.has_fired() && deadline >= poll_start() {
        defer(timer);
    }
}

#[cold]
fn defer(mut timer: Pin<&mut Timer>) {
    // A paused clock would have to move for the timer to fire again.
    if try_with_timers(|timers, _| timers.is_paused()) == Some(true) {
        return;
    }
    let mut delay = Duration::from_micros(1);
    while timer.has_fired() {
        timer.as_mut().reset((Instant::now() + delay).into());
        delay *= 2;
    }
}

/// A time in this poll that is as early as is known.
#[inline]
pub(super) fn poll_start() -> Instant {
    poll_clock::first().map_or_else(Instant::now, Instant::from_std)
}
