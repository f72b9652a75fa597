//! The errors of an mpsc channel.
//!
//! An error from sending gives the value back.
//!
//! ```
//! use unstall::sync::mpsc;
//! use unstall::sync::mpsc::error::SendError;
//!
//! # #[unstall::main]
//! # async fn main() {
//! let (sender, receiver) = mpsc::channel(1);
//! drop(receiver);
//! assert_eq!(sender.send("unread").await, Err(SendError("unread")));
//! # }
//! ```

use std::error::Error;
use std::fmt;

/// The receiver is closed or dropped. This holds the value that was not sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T>(pub T);

error_message!(SendError<T>, "channel closed");
debug_as!(SendError, "SendError { .. }");

/// Defines an error that is either `Closed` or one other failure, and holds the unsent value.
macro_rules! closed_or {
    ($(#[$doc:meta])* $name:ident, $(#[$other_doc:meta])* $other:ident, $message:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $name<T> {
            $(#[$other_doc])*
            $other(T),
            /// The receiver is closed or dropped.
            Closed(T),
        }

        impl<T> $name<T> {
            /// The value that was not sent.
            pub fn into_inner(self) -> T {
                let (Self::$other(value) | Self::Closed(value)) = self;
                value
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let text = match self {
                    Self::$other(_) => concat!(stringify!($other), "(..)"),
                    Self::Closed(_) => "Closed(..)",
                };
                fmt::Debug::fmt(text, f)
            }
        }

        impl<T> fmt::Display for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    Self::$other(_) => $message,
                    Self::Closed(_) => "channel closed",
                })
            }
        }

        impl<T> Error for $name<T> {}
    };
}

closed_or! {
    /// Why a value could not be sent at once.
    TrySendError,
    /// The channel has no room.
    Full, "no available capacity"
}

#[cfg(feature = "time")]
closed_or! {
    /// Why [`Sender::send_timeout`](super::Sender::send_timeout) failed.
    SendTimeoutError,
    /// The channel had no room in time.
    Timeout, "timed out waiting on send operation"
}

impl<T> From<SendError<T>> for TrySendError<T> {
    fn from(SendError(value): SendError<T>) -> Self {
        Self::Closed(value)
    }
}

/// Why there is no value to take now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TryRecvError {
    /// None has been sent, but one still may be.
    Empty,
    /// The channel is closed and drained.
    Disconnected,
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Empty => "receiving on an empty channel",
            Self::Disconnected => "receiving on a closed channel",
        })
    }
}

impl Error for TryRecvError {}

#[allow(deprecated, reason = "these are the deprecated type's own impls")]
mod unused {
    /// Never returned. It exists because tokio still exports the name.
    #[derive(Debug, Clone)]
    #[deprecated(note = "`recv` returns an `Option`")]
    pub struct RecvError(());

    error_message!(RecvError, "channel closed");
}

#[doc(hidden)]
#[allow(deprecated, reason = "only its users should be warned")]
pub use unused::RecvError;
