//! Waiting for a time, limiting how long a future may take, and ticking at a steady pace.
//!
//! Timers are never early. They are rounded up to 1/64 ms, and by up to a sixteenth of their
//! length so that long ones share wake-ups, but never by more than a millisecond.
//!
//! A deadline that had passed before the task's poll began is ready at once. One that passes during
//! the poll makes the task yield first.
//!
//! A timer belongs to the executor in which it was made, wherever it is polled. Making one outside
//! an executor panics, and so does waiting for one whose executor has shut down.
//!
//! | To | Use |
//! |---|---|
//! | Wait | [`sleep()`], [`sleep_until`] |
//! | Give up on a future | [`timeout()`], [`timeout_at`] |
//! | Repeat on a schedule | [`interval()`], [`interval_at`] |
//!
//! The examples here start with a paused clock, which jumps to the next timer whenever all tasks
//! wait. They take no real time and their times are exact, which also suits tests.
//!
//! ```
//! use std::future;
//! use std::time::Duration;
//! use unstall::time::{self, Instant};
//!
//! #[unstall::main(flavor = "current_thread", start_paused = true)]
//! async fn main() {
//!     let start = Instant::now();
//!     for backoff in [1, 2, 4] {
//!         let attempt = future::pending::<()>();
//!         if time::timeout(Duration::from_secs(10), attempt).await.is_ok() {
//!             break;
//!         }
//!         time::sleep(Duration::from_secs(backoff)).await;
//!     }
//!     assert_eq!(start.elapsed(), Duration::from_secs(37));
//! }
//! ```

pub mod error;
mod expiry;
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

/// Longer waits are cut to this, about 30 years, so that adding one to an `Instant` cannot fail.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
