//! The handles of a channel without a capacity.

use std::task::{Context, Poll};

use super::chan::{self, Rx, Tx, WeakTx};
use super::error::SendError;

/// Sends to an [`UnboundedReceiver`]. The channel closes when the last clone is dropped.
pub struct UnboundedSender<T>(Tx<T, false>);

/// A handle that can become an [`UnboundedSender`], but does not keep the channel open.
pub struct WeakUnboundedSender<T>(WeakTx<T, false>);

/// Receives from the [`UnboundedSender`]s.
pub struct UnboundedReceiver<T>(Rx<T, false>);

/// Makes a channel that never makes a sender wait. Only memory limits how far the receiver can lag.
pub fn unbounded_channel<T>() -> (UnboundedSender<T>, UnboundedReceiver<T>) {
    let (tx, rx) = chan::new(0);
    (UnboundedSender(tx), UnboundedReceiver(rx))
}

impl<T> UnboundedSender<T> {
    /// Sends `message` without waiting. Fails if the receiver is closed or dropped.
    #[inline]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message).map_err(SendError)
    }
}

common_methods!(UnboundedSender, WeakUnboundedSender, UnboundedReceiver);
