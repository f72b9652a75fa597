//! Stopping and moving the clock in tests.

use unstall_executor::{try_with_timers, with_clock, yield_now};
use unstall_netpoll::{ClockError, Timers};

use super::Duration;

/// Stops the current executor's clock, which [`Instant::now`](super::Instant::now) and timers
/// follow. The standard library's clock runs on.
///
/// Whenever the executor then has nothing to run and no blocking job is under way, the clock jumps
/// to the next timer. Timers go off at whole milliseconds, counted from the executor's start.
///
/// Waiting for a socket or a child process counts as having nothing to run, so a timeout around
/// real I/O can fire at once.
///
/// ```
/// use std::time::Duration;
/// use unstall::task;
/// use unstall::time::{self, Instant};
///
/// # #[unstall::main(flavor = "current_thread")]
/// # async fn main() {
/// time::pause();
/// let start = Instant::now();
/// task::yield_now().await;
/// assert_eq!(start.elapsed(), Duration::ZERO);
/// # }
/// ```
///
/// # Panics
///
/// If the clock is paused already, or outside a current-thread executor.
#[track_caller]
pub fn pause() {
    change_clock(Timers::pause);
}

/// Lets the paused clock run on from the time that it shows.
///
/// # Panics
///
/// If the clock is not paused, or outside an executor.
#[track_caller]
pub fn resume() {
    change_clock(Timers::resume);
}

/// Moves the paused clock forward by `duration` in one jump, and yields once.
///
/// Timers that it passes have fired when this returns, but their tasks may not have run yet. To
/// let each run at its own time, use [`sleep`](super::sleep()).
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let expiry = Instant::now() + Duration::from_secs(60);
///     time::advance(Duration::from_secs(59)).await;
///     assert_eq!(expiry - Instant::now(), Duration::from_secs(1));
/// }
/// ```
///
/// # Panics
///
/// If the clock is not paused, if an `Instant` cannot hold the new time, or outside an executor.
pub async fn advance(duration: Duration) {
    change_clock(|timers| timers.advance(duration));
    yield_now().await;
    // A yield does not always reach the poller, where the alarm would have fired them.
    let mut wakers = Vec::new();
    try_with_timers(|timers, _| timers.fire_all_due(&mut wakers));
    unstall_primitives::wake_all(wakers);
}

#[track_caller]
fn change_clock(change: impl FnOnce(&Timers) -> Result<(), ClockError>) {
    match with_clock(change) {
        Ok(Ok(())) => {}
        Ok(Err(refusal)) => panic!("{refusal}"),
        Err(outside) => panic!("{outside}"),
    }
}
