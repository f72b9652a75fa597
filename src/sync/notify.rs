//! A signal without data.
//!
//! The queue's flag is the stored permit, which is never set while a waiter is queued. Its count is
//! the number of `notify_waiters` calls, from which a future that is not queued yet learns of one.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::raw::{End, QueueRef, State, WaitQueue, Waiter};

/// Marks a waiter that `notify_one` or `notify_last` woke. If it is dropped before it sees that,
/// the same call is repeated for another waiter.
const PICKED_FIRST: usize = 1;
const PICKED_LAST: usize = 2;

/// Wakes tasks that wait for something to happen.
///
/// It works like [`std::thread::park`]: a [`Self::notify_one`] that finds nobody waiting leaves a
/// permit for the next [`Self::notified`], and permits do not add up.
///
/// Keep the state elsewhere, change it before you notify, and check it in a loop:
///
/// ```
/// use std::sync::Arc;
/// use unstall::sync::Notify;
///
/// # #[unstall::main]
/// # async fn main() {
/// let shared = Arc::new((std::sync::Mutex::new(None), Notify::new()));
/// let producer = shared.clone();
/// unstall::spawn(async move {
///     let (slot, filled) = &*producer;
///     *slot.lock().unwrap() = Some(7);
///     filled.notify_one();
/// });
///
/// let (slot, filled) = &*shared;
/// while slot.lock().unwrap().is_none() {
///     filled.notified().await;
/// }
/// assert_eq!(*slot.lock().unwrap(), Some(7));
/// # }
/// ```
pub struct Notify {
    queue: WaitQueue,
}

impl Notify {
    /// Makes a `Notify` with no permit.
    #[inline]
    pub fn new() -> Self {
        Self::const_new()
    }

    const_fn! {
        /// [`Self::new`] for a `static`.
        pub fn const_new() -> Self {
            Self { queue: WaitQueue::new(0, false, ()) }
        }
    }

    /// Waits for a notification.
    ///
    /// The future is completed by any [`Self::notify_waiters`] from now on, but is queued for
    /// [`Self::notify_one`] only once it is polled or [enabled](Notified::enable).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses the place in the queue. If `notify_one` had already chosen this future, the
    /// notification goes to another waiter, or is stored as the permit.
    #[inline]
    pub fn notified(&self) -> Notified<'_> {
        Notified {
            listener: Listener::new(&self.queue),
        }
    }

    /// [`Self::notified`] with a future that borrows nothing.
    #[inline]
    pub fn notified_owned(self: Arc<Self>) -> OwnedNotified {
        OwnedNotified {
            listener: Listener::new(self),
        }
    }

    /// Wakes the task that has waited longest, or leaves a permit if none waits.
    #[inline]
    pub fn notify_one(&self) {
        pick(&self.queue, PICKED_FIRST);
    }

    /// Wakes the task that began to wait last, or leaves a permit if none waits.
    #[inline]
    pub fn notify_last(&self) {
        pick(&self.queue, PICKED_LAST);
    }

    /// Completes every [`Notified`] that exists now. It leaves no permit.
    ///
    /// So make the future first, and only then check the condition that you wait for.
    ///
    /// ```
    /// use futures::FutureExt;
    /// use unstall::sync::Notify;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let notify = Notify::new();
    /// let before = notify.notified();
    /// notify.notify_waiters();
    /// let after = notify.notified();
    ///
    /// assert!(before.now_or_never().is_some());
    /// assert!(after.now_or_never().is_none());
    /// # }
    /// ```
    #[inline]
    pub fn notify_waiters(&self) {
        self.queue.announce(|state| state.plus(1));
    }
}

#[inline]
fn pick(queue: &WaitQueue, note: usize) {
    // Locks even if the permit is there already, so that whoever takes it sees our writes too.
    let mut locked = queue.lock();
    if !locked.state().has_waiters() {
        return locked.set(locked.state().with_flag(true));
    }
    let end = if note == PICKED_FIRST {
        End::Front
    } else {
        End::Back
    };
    let waker = locked.dismiss_one(end, note);
    drop(locked);
    if let Some(waker) = waker {
        waker.wake();
    }
}

impl Default for Notify {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Notify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_permit = self.queue.state().flag();
        f.debug_struct("Notify")
            .field("has_permit", &has_permit)
            .finish_non_exhaustive()
    }
}

// SAFETY: an `Arc` cannot change its target.
unsafe impl QueueRef for Arc<Notify> {
    type Data = ();

    #[inline]
    fn queue(&self) -> &WaitQueue {
        &self.queue
    }
}

#[derive(Debug)]
enum NotifiedStage {
    /// Not yet queued. `round` is the queue's count when the future was made.
    New {
        round: u64,
    },
    Waiting,
    Done,
}

pin_project! {
    /// The future behind both [`Notified`] and [`OwnedNotified`].
    struct Listener<Q: QueueRef<Data = ()>> {
        stage: NotifiedStage,
        #[pin]
        waiter: Waiter<Q>,
    }

    impl<Q: QueueRef<Data = ()>> PinnedDrop for Listener<Q> {
        #[inline]
        fn drop(this: Pin<&mut Self>) {
            if matches!(this.stage, NotifiedStage::Waiting) {
                this.cancel();
            }
        }
    }
}

impl<Q: QueueRef<Data = ()>> Listener<Q> {
    #[inline]
    fn new(queue: Q) -> Self {
        let stage = NotifiedStage::New {
            round: queue.queue().state().count(),
        };
        Self {
            stage,
            waiter: Waiter::new(queue),
        }
    }

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, waker: Option<&Waker>) -> Poll<()> {
        let this = self.project();
        let waiting = match *this.stage {
            NotifiedStage::New { round } => Self::start(this.waiter, round, waker),
            NotifiedStage::Waiting => this.waiter.poll(waker).is_pending(),
            NotifiedStage::Done => false,
        };
        *this.stage = if waiting {
            NotifiedStage::Waiting
        } else {
            NotifiedStage::Done
        };
        if waiting {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    /// Returns whether the future has to wait.
    #[inline(always)]
    fn start(waiter: Pin<&mut Waiter<Q>>, round: u64, waker: Option<&Waker>) -> bool {
        // A `notify_waiters` comes first, which leaves the permit to someone who needs it.
        let take_permit =
            |state: State| (state.count() == round && state.flag()).then(|| state.with_flag(false));
        let refused = waiter.queue().update(take_permit).err();
        refused.is_some_and(|state| state.count() == round)
            && waiter.join(waker, |locked, _| match take_permit(locked.state()) {
                Some(state) => {
                    locked.set(state);
                    false
                }
                None => locked.state().count() == round,
            })
    }

    fn cancel(self: Pin<&mut Self>) {
        let mut waiter = self.project().waiter;
        let (note, _waker) = waiter.as_mut().leave();
        if matches!(note, PICKED_FIRST | PICKED_LAST) {
            pick(waiter.queue(), note);
        }
    }
}

/// Defines a public future that wraps a [`Listener`].
macro_rules! notified {
    ($(#[$doc:meta])* $name:ident $(<$lifetime:lifetime>)? on $queue:ty) => {
        $(#[$doc])*
        ///
        /// Once it has completed, polling it again is ready at once.
        #[must_use = "futures do nothing unless you `.await` or poll them"]
        pub struct $name$(<$lifetime>)? {
            listener: Listener<$queue>,
        }

        impl$(<$lifetime>)? $name$(<$lifetime>)? {
            /// Queues for [`Notify::notify_one`] without a waker, and returns whether the
            /// future is complete.
            ///
            /// Consumers that share a `Notify` call this before they look for work. Otherwise two
            /// notifications could arrive before either waits, and merge into one permit.
            #[inline]
            pub fn enable(self: Pin<&mut Self>) -> bool {
                self.listener().poll(None).is_ready()
            }

            #[inline]
            fn listener(self: Pin<&mut Self>) -> Pin<&mut Listener<$queue>> {
                // SAFETY: the field is never moved, and this type has no `Drop` or `Unpin` of its own.
                unsafe { self.map_unchecked_mut(|this| &mut this.listener) }
            }
        }

        impl$(<$lifetime>)? Future for $name$(<$lifetime>)? {
            type Output = ();

            #[inline(always)]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
                self.listener().poll(Some(cx.waker()))
            }
        }

        impl$(<$lifetime>)? fmt::Debug for $name$(<$lifetime>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("stage", &self.listener.stage)
                    .finish_non_exhaustive()
            }
        }
    };
}

notified! {
    /// The future of [`Notify::notified`].
    Notified<'a> on &'a WaitQueue
}

notified! {
    /// The future of [`Notify::notified_owned`].
    OwnedNotified on Arc<Notify>
}
