//! An async runtime with Go's scheduler: one blocked task does not stall the rest.

#[cfg(any(
    feature = "rt",
    feature = "sync",
    feature = "io-util",
    feature = "macros"
))]
mod bridge;
#[cfg(any(feature = "net", feature = "process", feature = "signal"))]
mod evented;

#[cfg(feature = "futures-io")]
pub mod compat;
pub mod io;
pub mod net;

#[doc(hidden)]
pub mod macros;
#[cfg(feature = "sync")]
pub mod sync;
#[cfg(feature = "time")]
pub mod time;
