//! An async runtime with Go's scheduler: one blocked task does not stall the rest.

#[cfg(any(
    feature = "rt",
    feature = "sync",
    feature = "io-util",
    feature = "macros"
))]
mod bridge;

pub mod io;

#[doc(hidden)]
pub mod macros;
#[cfg(feature = "sync")]
pub mod sync;
#[cfg(feature = "time")]
pub mod time;
