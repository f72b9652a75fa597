//! A channel for a single value, such as the reply to a request.
//!
//! Sending never waits, so it works from any thread. The [`Receiver`] is a future: await it.
//!
//! ```
//! use std::thread;
//! use unstall::sync::oneshot;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (sender, receiver) = oneshot::channel();
//! thread::spawn(move || sender.send(6 * 7));
//! assert_eq!(receiver.await?, 42);
//! # Ok(()) }
//! ```

mod slot;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use self::error::{RecvError, TryRecvError};
use self::slot::{Reader, Writer};
use super::raw::budgeted;
use crate::bridge::wait;

/// The errors of a oneshot channel.
///
/// ```
/// use unstall::sync::oneshot;
/// use unstall::sync::oneshot::error::TryRecvError;
///
/// # #[unstall::main]
/// # async fn main() {
/// let (sender, mut receiver) = oneshot::channel::<u8>();
/// assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
/// drop(sender);
/// assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
/// # }
/// ```
pub mod error {
    use std::fmt;

    /// No value will come: the sender was dropped, or the receiver closed the channel first.
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub struct RecvError(pub(super) ());

    error_message!(RecvError, "channel closed");

    /// Why there is no value to take now.
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub enum TryRecvError {
        /// It has not been sent yet.
        Empty,
        /// It will never be sent, or has been taken.
        Closed,
    }

    impl fmt::Display for TryRecvError {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(match self {
                Self::Empty => "channel empty",
                Self::Closed => "channel closed",
            })
        }
    }

    impl std::error::Error for TryRecvError {}
}

/// Sends the value. Dropping it instead makes the [`Receiver`] fail.
///
/// With [`is_closed`](Self::is_closed) or [`closed`](Self::closed), it can skip work whose result
/// nobody wants.
///
/// ```
/// use unstall::sync::oneshot;
///
/// # #[unstall::main]
/// # async fn main() {
/// let (sender, receiver) = oneshot::channel();
/// drop(receiver);
/// assert!(sender.is_closed());
/// assert_eq!(sender.send("unwanted"), Err("unwanted"));
/// # }
/// ```
pub struct Sender<T>(Writer<T>);

/// A future of the value. It yields an error if the sender is dropped without sending.
///
/// ```
/// use std::time::Duration;
/// use unstall::sync::oneshot;
/// use unstall::time;
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let (sender, mut receiver) = oneshot::channel();
///     assert!(
///         time::timeout(Duration::from_secs(1), &mut receiver).await.is_err()
///     );
///
///     sender.send("late").unwrap();
///     assert_eq!(receiver.await?, "late");
///     Ok(())
/// }
/// ```
///
/// # Panics
///
/// If it is polled after the result has been returned, by a poll or by [`Self::try_recv`]. In a
/// `select!` loop, guard the branch with [`Self::is_terminated`].
///
/// # Cancel safety
///
/// Awaiting `&mut receiver` is cancel safe.
pub struct Receiver<T>(Option<Reader<T>>);

/// Makes a channel.
#[inline]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (writer, reader) = slot::new();
    (Sender(writer), Receiver(Some(reader)))
}

impl<T> Sender<T> {
    /// Sends `value` without waiting, or returns it if the receiver is closed or dropped.
    #[inline]
    pub fn send(self, value: T) -> Result<(), T> {
        self.0.write(value)
    }

    /// Whether the receiver is closed or dropped, so that sending would fail.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Waits until the receiver is closed or dropped.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: waiting uses nothing up.
    pub async fn closed(&mut self) {
        poll_fn(|cx| self.poll_closed(cx)).await;
    }

    /// The polling form of [`Self::closed`]. Only the latest call's waker is woken.
    pub fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        budgeted(cx, |cx| self.0.poll_closed(cx.waker()))
    }
}

impl<T> Receiver<T> {
    /// Makes sending fail from now on. A value that was sent before can still be received.
    pub fn close(&mut self) {
        if let Some(reader) = &mut self.0 {
            reader.close();
        }
    }

    /// Whether the result has been returned, so that polling would panic.
    pub fn is_terminated(&self) -> bool {
        self.0.is_none()
    }

    /// Whether there is no value to take now.
    pub fn is_empty(&self) -> bool {
        !self.0.as_ref().is_some_and(Reader::has_value)
    }

    /// Takes the value if it has been sent.
    #[inline]
    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        match &self.0 {
            Some(reader) if !reader.is_settled() => Err(TryRecvError::Empty),
            _ => self.finish().ok_or(TryRecvError::Closed),
        }
    }

    /// Waits for the value in synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_recv(self) -> Result<T, RecvError> {
        wait(self)
    }

    #[inline]
    fn finish(&mut self) -> Option<T> {
        self.0.take()?.into_value()
    }
}

impl<T> Future for Receiver<T> {
    type Output = Result<T, RecvError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let reader = self.0.as_mut().expect("called after complete");
        ready!(budgeted(cx, |cx| reader.poll_settled(cx.waker())));
        Poll::Ready(self.finish().ok_or(RecvError(())))
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender")
            .field("is_closed", &self.is_closed())
            .finish()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver")
            .field("is_empty", &self.is_empty())
            .field("is_terminated", &self.is_terminated())
            .finish()
    }
}
