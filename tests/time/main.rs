//! Timers on a running executor, with the real clock and with a paused one.

#![cfg(all(feature = "time", feature = "sync"))]

#[cfg(feature = "test-util")]
mod paused;
#[cfg(feature = "test-util")]
mod paused_threads;
mod real_clock;
