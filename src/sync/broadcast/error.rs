//! The errors of a broadcast channel.
//!
//! ```
//! use unstall::sync::broadcast;
//! use unstall::sync::broadcast::error::TryRecvError;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (sender, mut receiver) = broadcast::channel(1);
//! sender.send("old")?;
//! sender.send("new")?;
//! assert_eq!(receiver.try_recv(), Err(TryRecvError::Lagged(1)));
//! assert_eq!(receiver.try_recv(), Ok("new"));
//! assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
//! # Ok(()) }
//! ```

use std::fmt;

/// There is no receiver. This holds the value that was not sent.
#[derive(Debug)]
pub struct SendError<T>(pub T);

error_message!(SendError<T: fmt::Debug>, "channel closed");

/// Why [`Receiver::recv`](super::Receiver::recv) returned no value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RecvError {
    /// The senders are gone and every value has been received.
    Closed,
    /// This many values were overwritten unseen. The next call gets the oldest that is left.
    Lagged(u64),
}

/// Why [`Receiver::try_recv`](super::Receiver::try_recv) returned no value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TryRecvError {
    /// Nothing new has been sent.
    Empty,
    /// The senders are gone and every value has been received.
    Closed,
    /// This many values were overwritten unseen. The next call gets the oldest that is left.
    Lagged(u64),
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Closed => TryRecvError::Closed.fmt(f),
            Self::Lagged(missed) => TryRecvError::Lagged(missed).fmt(f),
        }
    }
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("channel empty"),
            Self::Closed => f.write_str("channel closed"),
            Self::Lagged(missed) => write!(f, "channel lagged by {missed}"),
        }
    }
}

impl std::error::Error for RecvError {}
impl std::error::Error for TryRecvError {}
