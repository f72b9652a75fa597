//! Errors of timers.
//!
//! In a function that returns `io::Result`, `?` turns [`Elapsed`] into a `TimedOut` error.
//!
//! ```
//! use std::io::ErrorKind;
//! use std::time::Duration;
//! use unstall::io::{self, AsyncReadExt};
//! use unstall::time;
//!
//! #[unstall::main(flavor = "current_thread", start_paused = true)]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     async fn greeting(peer: &mut io::DuplexStream) -> io::Result<u8> {
//!         time::timeout(Duration::from_secs(5), peer.read_u8()).await?
//!     }
//!
//!     let (mut near, _silent) = io::duplex(1);
//!     assert_eq!(
//!         greeting(&mut near).await.unwrap_err().kind(),
//!         ErrorKind::TimedOut
//!     );
//!     Ok(())
//! }
//! ```

use std::{error, fmt, io};

/// A [`timeout`](super::timeout()) ran out before its future finished.
#[derive(Debug, PartialEq, Eq)]
pub struct Elapsed(pub(super) ());

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("deadline has elapsed")
    }
}

impl error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(_: Elapsed) -> Self {
        Self::from(io::ErrorKind::TimedOut)
    }
}

/// A failure of a timer. Nothing in this crate returns it: it is for timers built on top.
#[derive(Clone, Copy, Debug)]
pub struct Error(Cause);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Shutdown,
    AtCapacity,
    Invalid,
}

impl Error {
    /// The error for a timer whose executor is gone.
    pub fn shutdown() -> Self {
        Self(Cause::Shutdown)
    }

    /// The error for there being too many timers.
    pub fn at_capacity() -> Self {
        Self(Cause::AtCapacity)
    }

    /// The error for a deadline that is too far away.
    pub fn invalid() -> Self {
        Self(Cause::Invalid)
    }

    /// Whether this is [`Error::shutdown`].
    pub fn is_shutdown(&self) -> bool {
        self.0 == Cause::Shutdown
    }

    /// Whether this is [`Error::at_capacity`].
    pub fn is_at_capacity(&self) -> bool {
        self.0 == Cause::AtCapacity
    }

    /// Whether this is [`Error::invalid`].
    pub fn is_invalid(&self) -> bool {
        self.0 == Cause::Invalid
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Cause::Invalid => "timer duration exceeds maximum duration",
            Cause::AtCapacity => "timer is at capacity and cannot create a new entry",
            Cause::Shutdown => {
                "the timer is shutdown, must be called from the context of Tokio runtime"
            }
        })
    }
}

impl error::Error for Error {}
