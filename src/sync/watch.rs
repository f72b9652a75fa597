//! A channel that keeps only its latest value, for state that many tasks follow.
//!
//! Each receiver remembers which version it has seen. A loop should read with
//! [`Receiver::borrow_and_update`] after [`Receiver::changed`], or it may handle a value twice.
//!
//! A slow receiver skips values. If each one matters, use [`broadcast`](super::broadcast).
//!
//! ```
//! use unstall::sync::watch;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (sender, mut level) = watch::channel("info");
//! sender.send("debug")?;
//! sender.send("trace")?;
//! drop(sender);
//!
//! let mut applied = Vec::new();
//! while level.changed().await.is_ok() {
//!     applied.push(*level.borrow_and_update());
//! }
//! assert_eq!(applied, ["trace"]);
//! # Ok(()) }
//! ```

use std::fmt;
use std::ops::Deref;
use std::pin::pin;
use std::sync::PoisonError;
use std::task::{Poll, ready};

use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use unstall_primitives::{Arc, RwLock, RwLockReadGuard};

use self::error::{RecvError, SendError};
use super::raw::{
    Channel, SenderCount, State, Strong, WaitQueue, Waiter, WakeList, budgeted, poll_fn,
};

/// The errors of a watch channel.
///
/// ```
/// use unstall::sync::watch;
///
/// # #[unstall::main]
/// # async fn main() {
/// let (sender, receiver) = watch::channel("old");
/// drop(receiver);
/// assert_eq!(sender.send("new").unwrap_err().0, "new");
/// assert_eq!(*sender.borrow(), "old");
/// # }
/// ```
pub mod error {
    /// There is no receiver. This holds the value that was not sent.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct SendError<T>(pub T);

    error_message!(SendError<T>, "channel closed");
    debug_as!(SendError, "SendError { .. }");

    /// Every sender has been dropped.
    #[derive(Debug, Clone)]
    pub struct RecvError(pub(super) ());

    error_message!(RecvError, "channel closed");
}

/// A version that the channel never reaches.
const NONE_SEEN: u64 = u64::MAX;

struct WatchShared<T> {
    value: RwLock<T>,
    /// Receivers wait here. The count is the value's version, which changes only under the write
    /// lock. The flag says that the senders are gone.
    changes: WaitQueue,
    /// Senders wait here for the last receiver to go.
    desertion: WaitQueue,
    senders: SenderCount,
    receivers: AtomicUsize,
}

/// Replaces or changes the value. It can be cloned.
///
/// [`send`](Self::send) discards the value while there is no receiver. If receivers come and go,
/// use [`send_replace`](Self::send_replace).
///
/// ```
/// use unstall::sync::watch;
///
/// # #[unstall::main]
/// # async fn main() {
/// let sender = watch::Sender::new(0);
/// assert!(sender.send(1).is_err());
/// assert_eq!(sender.send_replace(2), 0);
/// assert_eq!(*sender.subscribe().borrow(), 2);
/// # }
/// ```
pub struct Sender<T> {
    shared: Strong<WatchShared<T>>,
}

/// Reads the value and waits for it to change. A clone has seen what the original has.
///
/// Sending an equal value counts as a change. The last value stays readable after the senders are
/// gone.
///
/// ```
/// use unstall::sync::watch;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = watch::channel(1);
/// sender.send(1)?;
/// assert!(receiver.has_changed()?);
///
/// receiver.mark_unchanged();
/// drop(sender);
/// assert!(receiver.changed().await.is_err());
/// assert_eq!(*receiver.borrow(), 1);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Receiver<T> {
    shared: Arc<WatchShared<T>>,
    seen: u64,
}

/// A borrow of the value.
///
/// It holds a read lock that blocks the threads of senders, so keep it briefly, and never across an
/// `.await`. A second borrow on the same thread can deadlock with a waiting sender.
///
/// ```
/// use unstall::sync::watch;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, receiver) = watch::channel(String::from("v1"));
/// // The borrow ends with this statement, so the send does not wait for it.
/// let current = receiver.borrow().clone();
/// sender.send(current + ".1")?;
/// assert_eq!(*receiver.borrow(), "v1.1");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Ref<'a, T> {
    value: RwLockReadGuard<'a, T>,
    has_changed: bool,
}

/// Makes a channel whose first value, `init`, counts as seen.
pub fn channel<T>(init: T) -> (Sender<T>, Receiver<T>) {
    let shared = WatchShared::new(init, 1);
    let receiver = Receiver {
        shared: Arc::clone(&shared),
        seen: 0,
    };
    (Sender { shared }, receiver)
}

impl<T> WatchShared<T> {
    fn new(value: T, receivers: usize) -> Strong<Self> {
        Strong::first(Self {
            value: RwLock::new(value),
            changes: WaitQueue::new(0, false, ()),
            desertion: WaitQueue::new(0, false, ()),
            senders: SenderCount::new(),
            receivers: AtomicUsize::new(receivers),
        })
    }

    #[inline]
    fn read(&self) -> RwLockReadGuard<'_, T> {
        self.value.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Borrows the value, compares its version with `seen`, and stores that version there.
    #[inline]
    fn read_and_mark(&self, seen: &mut u64) -> Ref<'_, T> {
        let value = self.read();
        let version = self.changes.state().count();
        Ref {
            value,
            has_changed: std::mem::replace(seen, version) != version,
        }
    }
}

// SAFETY: it is always the same field.
unsafe impl<T> Channel for WatchShared<T> {
    #[inline]
    fn senders(&self) -> &SenderCount {
        &self.senders
    }

    fn abandon(&self) {
        self.changes.announce(|state| state.with_flag(true));
    }
}

#[inline]
fn has_news(state: State, seen: u64) -> bool {
    state.count() != seen || state.flag()
}

impl<T: fmt::Debug> fmt::Debug for WatchShared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.changes.state();
        f.debug_struct("Shared")
            .field("value", &self.value)
            .field("version", &state.count())
            .field("is_closed", &state.flag())
            .finish_non_exhaustive()
    }
}

impl<T> Sender<T> {
    /// Makes a channel that has no receiver yet.
    pub fn new(init: T) -> Self {
        Self {
            shared: WatchShared::new(init, 0),
        }
    }

    /// Replaces the value and tells the receivers. With none, it fails and keeps the old value.
    #[inline]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        if self.is_closed() {
            return Err(SendError(value));
        }
        self.send_replace(value);
        Ok(())
    }

    /// Replaces the value, even with no receiver, and returns the old one.
    #[inline]
    pub fn send_replace(&self, mut value: T) -> T {
        self.send_modify(|current| std::mem::swap(current, &mut value));
        value
    }

    /// Changes the value in place, even with no receiver.
    ///
    /// If `modify` panics, what it wrote stays, but nobody is told.
    #[inline]
    pub fn send_modify<F: FnOnce(&mut T)>(&self, modify: F) {
        self.send_if_modified(|value| {
            modify(value);
            true
        });
    }

    /// Like [`Self::send_modify`], but tells the receivers only if `modify` returns true. Returns
    /// the same.
    ///
    /// ```
    /// use unstall::sync::watch;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (peak, receiver) = watch::channel(10);
    /// let record = |load: u32| {
    ///     peak.send_if_modified(|peak| {
    ///         let higher = load > *peak;
    ///         *peak = load.max(*peak);
    ///         higher
    ///     })
    /// };
    /// record(7);
    /// assert!(!receiver.has_changed()?);
    /// record(12);
    /// assert!(receiver.has_changed()?);
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        let mut value = self
            .shared
            .value
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        if !modify(&mut value) {
            return false;
        }
        let mut wakes = WakeList::new();
        let mut changes = self.shared.changes.lock();
        changes.set(changes.state().plus(1));
        changes.dequeue_all(&mut wakes);
        drop((changes, value));
        wakes.wake();
        true
    }

    /// Borrows the value.
    pub fn borrow(&self) -> Ref<'_, T> {
        Ref {
            value: self.shared.read(),
            has_changed: false,
        }
    }

    /// Makes a receiver that has seen the current value. This reopens a closed channel.
    pub fn subscribe(&self) -> Receiver<T> {
        Receiver::join(&self.shared, self.shared.changes.state().count())
    }

    /// Whether there is no receiver.
    pub fn is_closed(&self) -> bool {
        self.receiver_count() == 0
    }

    /// Waits until there is no receiver, but may miss a brief spell of that.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: waiting uses nothing up.
    pub async fn closed(&self) {
        let mut waiter = pin!(Waiter::new(&self.shared.desertion));
        poll_fn(|cx| {
            budgeted(cx, |cx| {
                waiter.as_mut().poll_until(cx, |_| self.is_closed())
            })
        })
        .await;
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        self.shared.receivers.load(Acquire)
    }

    /// How many senders there are.
    pub fn sender_count(&self) -> usize {
        self.shared.senders.strong()
    }

    /// Whether both send to one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl<T: Default> Default for Sender<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender")
            .field("shared", &*self.shared)
            .finish()
    }
}

impl<T> Receiver<T> {
    fn join(shared: &Arc<WatchShared<T>>, seen: u64) -> Self {
        shared.receivers.fetch_add(1, Relaxed);
        Self {
            shared: shared.clone(),
            seen,
        }
    }

    /// Borrows the value without marking it seen.
    #[inline]
    pub fn borrow(&self) -> Ref<'_, T> {
        self.shared.read_and_mark(&mut { self.seen })
    }

    /// Borrows the value and marks it seen.
    #[inline]
    pub fn borrow_and_update(&mut self) -> Ref<'_, T> {
        self.shared.read_and_mark(&mut self.seen)
    }

    /// Whether something was sent since the value last seen. Fails once the senders are gone.
    pub fn has_changed(&self) -> Result<bool, RecvError> {
        let state = self.shared.changes.state();
        if state.flag() {
            Err(RecvError(()))
        } else {
            Ok(state.count() != self.seen)
        }
    }

    /// Whether every sender has been dropped.
    pub fn is_closed(&self) -> bool {
        self.shared.changes.state().flag()
    }

    /// Marks the current value unseen.
    pub fn mark_changed(&mut self) {
        self.seen = NONE_SEEN;
    }

    /// Marks the current value seen.
    pub fn mark_unchanged(&mut self) {
        self.seen = self.shared.changes.state().count();
    }

    /// Waits for an unseen value and marks it seen.
    ///
    /// # Errors
    ///
    /// If there is none and the senders are gone.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: a cancelled call has marked nothing.
    pub async fn changed(&mut self) -> Result<(), RecvError> {
        let seen = self.seen;
        let mut waiter = pin!(Waiter::new(&self.shared.changes));
        let news = move |state| has_news(state, seen);
        let state = poll_fn(|cx| budgeted(cx, |cx| waiter.as_mut().poll_until(cx, news))).await;
        self.seen = state.count();
        if self.seen == seen {
            Err(RecvError(()))
        } else {
            Ok(())
        }
    }

    /// Waits for a value that `f` accepts, and borrows it.
    ///
    /// `f` gets the current value first, seen or not, and then the latest one after each change.
    /// Every value that it gets is marked seen.
    ///
    /// ```
    /// use unstall::sync::watch;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (replicas, mut ready) = watch::channel(0);
    /// unstall::spawn(async move {
    ///     for count in 1..=3 {
    ///         replicas.send_replace(count);
    ///     }
    /// });
    /// assert_eq!(*ready.wait_for(|&count| count >= 3).await?, 3);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the senders are gone and `f` has refused their last value.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: a cancelled call has marked only values that `f` refused.
    pub async fn wait_for(
        &mut self,
        mut f: impl FnMut(&T) -> bool,
    ) -> Result<Ref<'_, T>, RecvError> {
        let (shared, seen) = (&*self.shared, &mut self.seen);
        let mut waiter = pin!(Waiter::new(&shared.changes));
        let mut refused = false;
        poll_fn(|cx| {
            budgeted(cx, |cx| {
                loop {
                    if refused {
                        let state = ready!(waiter.as_mut().poll_until(cx, |s| has_news(s, *seen)));
                        if std::mem::replace(seen, state.count()) == state.count() {
                            return Poll::Ready(Err(RecvError(())));
                        }
                    }
                    let value = shared.read_and_mark(seen);
                    if f(&value) {
                        return Poll::Ready(Ok(value));
                    }
                    refused = true;
                }
            })
        })
        .await
    }

    /// Whether both receive from one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::join(&self.shared, self.seen)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.shared.receivers.fetch_sub(1, AcqRel) == 1 {
            self.shared.desertion.lock().wake_all();
        }
    }
}

impl<T> Ref<'_, T> {
    /// Whether the value was unseen when it was borrowed. Always false for a sender's borrow.
    pub fn has_changed(&self) -> bool {
        self.has_changed
    }
}

impl<T> Deref for Ref<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
