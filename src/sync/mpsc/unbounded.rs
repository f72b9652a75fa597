//! The handles of a channel without a capacity.

use std::task::{Context, Poll};

use super::chan::{self, Rx, Tx, WeakTx};
use super::error::SendError;

/// Sends to an [`UnboundedReceiver`]. The channel closes when the last clone is dropped.
///
/// Sending is not `async`, so it works in a callback or a destructor.
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() {
/// struct Session(u32, mpsc::UnboundedSender<u32>);
///
/// impl Drop for Session {
///     fn drop(&mut self) {
///         let _ = self.1.send(self.0);
///     }
/// }
///
/// let (sender, mut ended) = mpsc::unbounded_channel();
/// drop(Session(7, sender));
/// assert_eq!(ended.recv().await, Some(7));
/// # }
/// ```
pub struct UnboundedSender<T>(Tx<T, false>);

/// A handle that can become an [`UnboundedSender`], but does not keep the channel open.
pub struct WeakUnboundedSender<T>(WeakTx<T, false>);

/// Receives from the [`UnboundedSender`]s.
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = mpsc::unbounded_channel();
/// sender.send("last")?;
/// drop(sender);
/// assert_eq!(receiver.recv().await, Some("last"));
/// assert_eq!(receiver.recv().await, None);
/// # Ok(()) }
/// ```
pub struct UnboundedReceiver<T>(Rx<T, false>);

/// Makes a channel that never makes a sender wait. Only memory limits how far the receiver can lag.
///
/// Prefer [`channel`](super::channel) if a peer decides how much is sent.
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, receiver) = mpsc::unbounded_channel();
/// for event in 0..1000 {
///     sender.send(event)?;
/// }
/// assert_eq!(receiver.len(), 1000);
/// # Ok(()) }
/// ```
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
