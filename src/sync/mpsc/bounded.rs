//! The handles of a channel with a capacity.

use std::task::{Context, Poll};

use super::chan::{self, Chan, Rx, Tx, WeakTx, refusal};
#[cfg(feature = "time")]
use super::error::SendTimeoutError;
use super::error::{SendError, TrySendError};
use super::{OwnedPermit, Permit, PermitIterator};
use crate::bridge::{coop, wait};
use crate::sync::Semaphore;
use crate::sync::raw::{Acquire, PermitSource};

/// Sends to a [`Receiver`]. The channel closes when the last clone is dropped.
///
/// Senders get room in the order in which they asked, and cancelling a request loses its place.
///
/// A successful send means that the value is in the channel, not that it will be received.
/// [`closed`](Self::closed) tells a producer when to stop:
///
/// ```
/// use std::future;
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, receiver) = mpsc::channel::<u32>(1);
/// let producer = unstall::spawn(async move {
///     unstall::select! {
///         value = future::pending() => sender.send(value).await.is_ok(),
///         () = sender.closed() => false,
///     }
/// });
/// drop(receiver);
/// assert!(!producer.await?);
/// # Ok(()) }
/// ```
pub struct Sender<T>(Tx<T, true>);

/// A handle that can become a [`Sender`], but does not keep the channel open.
///
/// A task that sends to its own channel keeps one of these, so that it still ends when its clients
/// are gone.
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() {
/// let (sender, mut receiver) = mpsc::channel::<()>(1);
/// let weak = sender.downgrade();
/// assert!(weak.upgrade().is_some());
///
/// drop(sender);
/// assert!(weak.upgrade().is_none());
/// assert_eq!(receiver.recv().await, None);
/// # }
/// ```
pub struct WeakSender<T>(WeakTx<T, true>);

/// Receives from the [`Sender`]s.
///
/// To stop without losing a value, [`close`](Self::close) it and take what is left:
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = mpsc::channel(8);
/// sender.send("accepted").await?;
/// receiver.close();
/// assert!(sender.send("too late").await.is_err());
///
/// assert_eq!(receiver.recv().await, Some("accepted"));
/// assert_eq!(receiver.recv().await, None);
/// # Ok(()) }
/// ```
///
/// [`recv_many`](Self::recv_many) takes a batch, without waiting for it to be full:
///
/// ```
/// use unstall::sync::mpsc;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = mpsc::channel(8);
/// for row in 1..=3 {
///     sender.send(row).await?;
/// }
/// let mut batch = Vec::new();
/// receiver.recv_many(&mut batch, 100).await;
/// assert_eq!(batch, [1, 2, 3]);
/// # Ok(()) }
/// ```
pub struct Receiver<T>(Rx<T, true>);

/// Makes a channel with room for `buffer` values.
///
/// The capacity bounds memory, and slows the senders to the receiver's pace. Two tasks that send to
/// each other can deadlock when both channels are full.
///
/// ```
/// use unstall::sync::mpsc;
/// use unstall::sync::mpsc::error::TrySendError;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = mpsc::channel(1);
/// sender.try_send('a')?;
/// assert_eq!(sender.try_send('b'), Err(TrySendError::Full('b')));
///
/// receiver.recv().await;
/// assert_eq!(sender.capacity(), 1);
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// If `buffer` is zero or above [`Semaphore::MAX_PERMITS`].
#[track_caller]
pub fn channel<T>(buffer: usize) -> (Sender<T>, Receiver<T>) {
    assert!(buffer > 0, "mpsc bounded channel requires buffer > 0");
    assert!(
        buffer <= Semaphore::MAX_PERMITS,
        "mpsc bounded channel requires buffer <= Semaphore::MAX_PERMITS"
    );
    let (tx, rx) = chan::new(buffer);
    (Sender(tx), Receiver(rx))
}

impl<T> Sender<T> {
    #[inline]
    pub(super) fn chan(&self) -> &Chan<T, true> {
        &self.0
    }

    /// Waits for room and sends `value`.
    ///
    /// # Errors
    ///
    /// If the receiver is closed or dropped. The error holds `value`.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has sent nothing, and drops `value`. [`Self::reserve`] avoids that loss.
    pub async fn send(&self, mut value: T) -> Result<(), SendError<T>> {
        // With room and budget, the permit and the value need only one critical section.
        if coop::has_budget_remaining() {
            match self.try_send(value) {
                Ok(()) => {
                    coop::spend();
                    return Ok(());
                }
                Err(refused) => value = refused.into_inner(),
            }
        }
        if Acquire::new(self.chan(), 1).await.is_err() {
            return Err(SendError(value));
        }
        self.chan().send_reserved(value);
        Ok(())
    }

    /// Sends `message` if there is room now.
    ///
    /// # Errors
    ///
    /// [`TrySendError::Full`] if there is none, and [`TrySendError::Closed`] if the receiver is
    /// closed or dropped. Both hold `message`.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.chan().try_send(message)
    }

    /// Like [`Self::send`], but gives up after `timeout`.
    ///
    /// Unlike a `timeout` around `send`, it gives the value back.
    ///
    /// ```
    /// use std::time::Duration;
    /// use unstall::sync::mpsc;
    ///
    /// #[unstall::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() -> Result<(), Box<dyn std::error::Error>> {
    ///     let (sender, _receiver) = mpsc::channel(1);
    ///     sender.send("first").await?;
    ///
    ///     let limit = Duration::from_secs(5);
    ///     let error = sender.send_timeout("second", limit).await.unwrap_err();
    ///     assert_eq!(error.into_inner(), "second");
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside an executor that has timers.
    #[cfg(feature = "time")]
    pub async fn send_timeout(
        &self,
        value: T,
        timeout: std::time::Duration,
    ) -> Result<(), SendTimeoutError<T>> {
        match crate::time::timeout(timeout, self.reserve()).await {
            Ok(Ok(permit)) => {
                permit.send(value);
                Ok(())
            }
            Ok(Err(_closed)) => Err(SendTimeoutError::Closed(value)),
            Err(_elapsed) => Err(SendTimeoutError::Timeout(value)),
        }
    }

    /// [`Self::send`] for synchronous code.
    ///
    /// ```
    /// use std::thread;
    /// use unstall::sync::mpsc;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let (sender, mut receiver) = mpsc::channel(1);
    /// thread::spawn(move || sender.blocking_send("from a thread"));
    /// assert_eq!(receiver.recv().await, Some("from a thread"));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_send(&self, value: T) -> Result<(), SendError<T>> {
        wait(self.send(value))
    }

    /// Waits for room for one value and keeps it.
    ///
    /// # Errors
    ///
    /// If the receiver is closed or dropped.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses only the place in the queue.
    pub async fn reserve(&self) -> Result<Permit<'_, T>, SendError<()>> {
        Acquire::new(self.chan(), 1)
            .await
            .map_err(|_| SendError(()))?;
        Ok(Permit::new(self.chan()))
    }

    /// Like [`Self::reserve`], for `n` values. It also fails if the channel can never hold that many.
    pub async fn reserve_many(&self, n: usize) -> Result<PermitIterator<'_, T>, SendError<()>> {
        if n > self.max_capacity() || Acquire::new(self.chan(), n).await.is_err() {
            return Err(SendError(()));
        }
        Ok(PermitIterator::new(self.chan(), n))
    }

    /// [`Self::reserve`] with a permit that takes the sender along, and so borrows nothing.
    pub async fn reserve_owned(self) -> Result<OwnedPermit<T>, SendError<()>> {
        Acquire::new(self.chan(), 1)
            .await
            .map_err(|_| SendError(()))?;
        Ok(OwnedPermit::new(self))
    }

    /// Keeps room for one value, if there is room now.
    #[inline]
    pub fn try_reserve(&self) -> Result<Permit<'_, T>, TrySendError<()>> {
        self.chan()
            .try_take(1)
            .map_err(|error| refusal(error, ()))?;
        Ok(Permit::new(self.chan()))
    }

    /// Keeps room for `n` values, if there is that much now.
    pub fn try_reserve_many(&self, n: usize) -> Result<PermitIterator<'_, T>, TrySendError<()>> {
        if n > self.max_capacity() {
            return Err(TrySendError::Full(()));
        }
        self.chan()
            .try_take(n)
            .map_err(|error| refusal(error, ()))?;
        Ok(PermitIterator::new(self.chan(), n))
    }

    /// [`Self::try_reserve`] with a permit that takes the sender along. An error returns the sender.
    pub fn try_reserve_owned(self) -> Result<OwnedPermit<T>, TrySendError<Self>> {
        match self.chan().try_take(1) {
            Ok(()) => Ok(OwnedPermit::new(self)),
            Err(error) => Err(refusal(error, self)),
        }
    }

    /// How much room is free: neither filled by a value nor kept by a permit.
    pub fn capacity(&self) -> usize {
        self.chan().room()
    }

    /// The room that the channel was made with.
    pub fn max_capacity(&self) -> usize {
        self.chan().capacity
    }
}

impl<T> Receiver<T> {
    /// How much room is free: neither filled by a value nor kept by a permit.
    pub fn capacity(&self) -> usize {
        self.0.room()
    }

    /// The room that the channel was made with.
    pub fn max_capacity(&self) -> usize {
        self.0.capacity
    }
}

common_methods!(Sender, WeakSender, Receiver);
