//! An async runtime with Go's scheduler: one blocked task does not stall the rest.

#[cfg(any(
    feature = "rt",
    feature = "sync",
    feature = "io-util",
    feature = "macros"
))]
mod bridge;

pub mod io;

#[cfg(feature = "time")]
pub mod time;
