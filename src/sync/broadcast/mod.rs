//! A channel that gives a clone of every value to every receiver.
//!
//! Sending never waits. The channel keeps a fixed number of values, each until all receivers have
//! seen it, and overwrites the oldest when it is full. A receiver that missed some gets
//! [`RecvError::Lagged`] once, and goes on from the oldest that is left.
//!
//! Wrap a large value in an `Arc` to make the clones cheap.
//!
//! ```
//! use unstall::sync::broadcast;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (sender, mut audit) = broadcast::channel(16);
//! let mut display = sender.subscribe();
//! assert_eq!(sender.send("login")?, 2);
//! assert_eq!(audit.recv().await?, "login");
//! assert_eq!(display.recv().await?, "login");
//! # Ok(()) }
//! ```

pub mod error;
mod ring;

use std::pin::pin;
use std::task::{Poll, ready};

use unstall_primitives::Arc;

use self::error::{RecvError, SendError, TryRecvError};
use self::ring::Ring;
use super::raw::{Strong, Waiter, Weak, budgeted, poll_fn};
use crate::bridge::wait;

/// Sends values and makes receivers. The channel closes when the last clone is dropped.
///
/// Sending fails while there is no receiver, and works again once one subscribes.
///
/// ```
/// use unstall::sync::broadcast;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let sender = broadcast::Sender::new(16);
/// assert!(sender.send("unheard").is_err());
///
/// let mut receiver = sender.subscribe();
/// sender.send("heard")?;
/// assert_eq!(receiver.recv().await?, "heard");
/// # Ok(()) }
/// ```
pub struct Sender<T> {
    ring: Strong<Ring<T>>,
}

/// A handle that can become a [`Sender`], but does not keep the channel open.
pub struct WeakSender<T> {
    ring: Weak<Ring<T>>,
}

/// Receives the values that were sent after it was made, in order.
///
/// `while let Ok(value) = receiver.recv().await` stops at the first lag. To go on after one, match
/// the error:
///
/// ```
/// use unstall::sync::broadcast;
/// use unstall::sync::broadcast::error::RecvError;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = broadcast::channel(2);
/// for tick in 1..=5 {
///     sender.send(tick)?;
/// }
/// drop(sender);
///
/// let (mut seen, mut missed) = (Vec::new(), 0);
/// loop {
///     match receiver.recv().await {
///         Ok(tick) => seen.push(tick),
///         Err(RecvError::Lagged(count)) => missed += count,
///         Err(RecvError::Closed) => break,
///     }
/// }
/// assert_eq!((seen, missed), (vec![4, 5], 3));
/// # Ok(()) }
/// ```
pub struct Receiver<T> {
    ring: Arc<Ring<T>>,
    /// The number of the next value to receive.
    next: u64,
}

/// Makes a channel that keeps `capacity` values, rounded up to a power of two and allocated at once.
///
/// # Panics
///
/// If `capacity` is zero or above `usize::MAX / 2`.
#[track_caller]
pub fn channel<T: Clone>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let ring = Strong::first(Ring::new(capacity, 1));
    let receiver = Receiver {
        ring: Arc::clone(&ring),
        next: 0,
    };
    (Sender { ring }, receiver)
}

impl<T> Sender<T> {
    /// Like [`channel`], but with no receiver yet.
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        Self {
            ring: Strong::first(Ring::new(capacity, 0)),
        }
    }

    /// Sends `value` and returns the number of receivers. Fails if there is none.
    #[inline]
    pub fn send(&self, value: T) -> Result<usize, SendError<T>> {
        self.ring.send(value).map_err(SendError)
    }

    /// Makes a receiver for the values sent from now on.
    pub fn subscribe(&self) -> Receiver<T> {
        Receiver::join(&self.ring)
    }

    /// Makes a handle that does not keep the channel open.
    #[must_use = "this makes a new handle and leaves the sender as it is"]
    pub fn downgrade(&self) -> WeakSender<T> {
        WeakSender {
            ring: self.ring.downgrade(),
        }
    }

    /// How many of the values that the channel still has are unseen by some receiver.
    pub fn len(&self) -> usize {
        self.ring.unseen()
    }

    /// Whether [`Self::len`] is zero.
    pub fn is_empty(&self) -> bool {
        !self.ring.has_unseen()
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        self.ring.receivers()
    }

    /// Waits until there is no receiver.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: waiting uses nothing up.
    pub async fn closed(&self) {
        self.ring
            .desertion
            .until(|_| self.receiver_count() == 0)
            .await;
    }

    /// Whether both send to one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ring, &other.ring)
    }

    /// How many [`Sender`]s there are.
    pub fn strong_count(&self) -> usize {
        self.ring.senders.strong()
    }

    /// How many [`WeakSender`]s there are.
    pub fn weak_count(&self) -> usize {
        self.ring.senders.weak()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self {
            ring: self.ring.clone(),
        }
    }
}

impl<T> WeakSender<T> {
    /// Makes a sender, unless the last one has been dropped.
    #[must_use]
    pub fn upgrade(&self) -> Option<Sender<T>> {
        self.ring.upgrade().map(|ring| Sender { ring })
    }

    /// How many [`Sender`]s there are.
    pub fn strong_count(&self) -> usize {
        self.ring.senders.strong()
    }

    /// How many [`WeakSender`]s there are.
    pub fn weak_count(&self) -> usize {
        self.ring.senders.weak()
    }
}

impl<T> Clone for WeakSender<T> {
    fn clone(&self) -> Self {
        Self {
            ring: self.ring.clone(),
        }
    }
}

impl<T> Receiver<T> {
    fn join(ring: &Arc<Ring<T>>) -> Self {
        Self {
            ring: ring.clone(),
            next: ring.subscribe(),
        }
    }

    /// How many values this receiver has yet to get, counting those that were overwritten.
    pub fn len(&self) -> usize {
        (self.ring.tail.state().count() - self.next) as usize
    }

    /// Whether [`Self::len`] is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether every sender has been dropped. There may still be values to receive.
    pub fn is_closed(&self) -> bool {
        self.ring.tail.state().flag()
    }

    /// Whether both receive from one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ring, &other.ring)
    }

    /// How many [`Sender`]s there are.
    pub fn sender_strong_count(&self) -> usize {
        self.ring.senders.strong()
    }

    /// How many [`WeakSender`]s there are.
    pub fn sender_weak_count(&self) -> usize {
        self.ring.senders.weak()
    }
}

impl<T: Clone> Receiver<T> {
    /// Makes another receiver, for the values sent from now on.
    pub fn resubscribe(&self) -> Self {
        Self::join(&self.ring)
    }

    /// Waits for the next value.
    ///
    /// # Errors
    ///
    /// [`RecvError::Lagged`] if values were overwritten unseen, after which receiving goes on.
    /// [`RecvError::Closed`] once the senders are gone and nothing is left.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: a cancelled call has taken nothing.
    pub async fn recv(&mut self) -> Result<T, RecvError> {
        let (ring, next) = (&*self.ring, &mut self.next);
        let mut waiter = pin!(Waiter::new(&ring.tail));
        poll_fn(|cx| {
            budgeted(cx, |cx| {
                loop {
                    return Poll::Ready(match ring.receive(next) {
                        Ok(value) => Ok(value),
                        Err(TryRecvError::Closed) => Err(RecvError::Closed),
                        Err(TryRecvError::Lagged(missed)) => Err(RecvError::Lagged(missed)),
                        Err(TryRecvError::Empty) => {
                            let waiter = waiter.as_mut();
                            ready!(
                                waiter.poll_until(cx, |tail| tail.count() != *next || tail.flag())
                            );
                            continue;
                        }
                    });
                }
            })
        })
        .await
    }

    /// Takes the next value if it has been sent.
    #[inline]
    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        self.ring.receive(&mut self.next)
    }

    /// [`Self::recv`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_recv(&mut self) -> Result<T, RecvError> {
        wait(self.recv())
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.ring.unsubscribe(self.next);
    }
}

debug_as!(Sender, "broadcast::Sender");
debug_as!(WeakSender, "broadcast::WeakSender");
debug_as!(Receiver, "broadcast::Receiver");
