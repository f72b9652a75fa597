//! A fair mutex whose guard can be held across an `.await`: a semaphore of one permit, and a value.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use super::raw::{HasPermits, HeldPermits, PermitSource, Permits};
use crate::bridge::wait;

/// A lock that suspends the task instead of blocking its thread.
///
/// Tasks get the lock in the order in which they asked, and cancelling a request only loses its
/// place. A panic unlocks it without poisoning. If no guard is ever held across an `.await`,
/// [`std::sync::Mutex`] is cheaper.
///
/// It is not reentrant: a task that locks it twice waits for ever. A task that is cancelled while
/// it has the guard unlocks too, and may leave the value half updated.
///
/// ```
/// use std::sync::Arc;
/// use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
/// use unstall::sync::Mutex;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (near, mut far) = io::duplex(64);
/// let connection = Arc::new(Mutex::new(near));
/// for byte in [1, 2] {
///     let connection = connection.clone();
///     unstall::spawn(async move {
///         // No other task can write between these two.
///         let mut stream = connection.lock().await;
///         stream.write_u8(byte).await?;
///         stream.write_u8(byte).await
///     });
/// }
/// assert!(matches!(far.read_u32().await?, 0x0101_0202 | 0x0202_0101));
/// # Ok(()) }
/// ```
pub struct Mutex<T: ?Sized> {
    permits: Permits,
    value: UnsafeCell<T>,
}

// SAFETY: the one permit lends the value to one thread at a time.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

/// Access to the value of a locked [`Mutex`]. Dropping it unlocks.
///
/// ```
/// use unstall::sync::Mutex;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let count = Mutex::new(0);
/// let mut guard = count.lock().await;
/// *guard += 1;
/// assert!(count.try_lock().is_err());
///
/// drop(guard);
/// assert_eq!(*count.try_lock()?, 1);
/// # Ok(()) }
/// ```
#[clippy::has_significant_drop]
#[must_use = "if unused the Mutex will immediately unlock"]
pub struct MutexGuard<'a, T: ?Sized> {
    mutex: &'a Mutex<T>,
    _lends: PhantomData<&'a mut T>,
}

/// Like [`MutexGuard`], but keeps its mutex alive through an [`Arc`].
///
/// It can move into another task.
///
/// ```
/// use std::sync::Arc;
/// use unstall::sync::Mutex;
///
/// # #[unstall::main]
/// # async fn main() {
/// let cache = Arc::new(Mutex::new(Vec::new()));
/// let mut filling = cache.clone().lock_owned().await;
/// unstall::spawn(async move { filling.push("warm") });
///
/// // Nobody can see the cache before the task has filled it.
/// assert_eq!(*cache.lock().await, ["warm"]);
/// # }
/// ```
#[clippy::has_significant_drop]
pub struct OwnedMutexGuard<T: ?Sized> {
    hold: HeldPermits<Arc<Mutex<T>>>,
    _lends: PhantomData<Box<T>>,
}

/// A [`MutexGuard`] narrowed to a part of the value.
///
/// The whole mutex stays locked.
///
/// ```
/// use unstall::sync::{Mutex, MutexGuard};
///
/// # #[unstall::main]
/// # async fn main() {
/// let entry = Mutex::new(("hits", 0));
/// let mut hits = MutexGuard::map(entry.lock().await, |entry| &mut entry.1);
/// *hits += 1;
/// drop(hits);
/// assert_eq!(entry.into_inner(), ("hits", 1));
/// # }
/// ```
#[clippy::has_significant_drop]
#[must_use = "if unused the Mutex will immediately unlock"]
pub struct MappedMutexGuard<'a, T: ?Sized> {
    hold: HeldPermits<&'a Permits>,
    value: NonNull<T>,
    _lends: PhantomData<&'a mut T>,
}

// SAFETY: it stands for a `&mut T`.
unsafe impl<T: ?Sized + Send> Send for MappedMutexGuard<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Sync> Sync for MappedMutexGuard<'_, T> {}

/// An [`OwnedMutexGuard`] narrowed to a part of the value.
#[clippy::has_significant_drop]
#[must_use = "if unused the Mutex will immediately unlock"]
pub struct OwnedMappedMutexGuard<T: ?Sized, U: ?Sized = T> {
    hold: HeldPermits<Arc<Mutex<T>>>,
    value: NonNull<U>,
    _invariant: PhantomData<*mut U>,
}

// SAFETY: it stands for an `Arc<Mutex<T>>` and a `&mut U`.
unsafe impl<T: ?Sized + Send, U: ?Sized + Send> Send for OwnedMappedMutexGuard<T, U> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Send + Sync> Sync for OwnedMappedMutexGuard<T, U> {}

/// The lock could not be had without waiting.
#[derive(Debug)]
pub struct TryLockError(pub(super) ());

error_message!(TryLockError, "operation would block");

impl<T> Mutex<T> {
    /// Makes an unlocked mutex.
    pub fn new(value: T) -> Self {
        Self::const_new(value)
    }

    const_fn! {
        /// [`Self::new`] for a `static`.
        pub fn const_new(value: T) -> Self {
            Self { permits: Permits::new(1), value: UnsafeCell::new(value) }
        }
    }

    /// Unwraps the value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses only the place in the queue.
    pub async fn lock(&self) -> MutexGuard<'_, T> {
        self.permits.take(1).await.expect("a lock is never closed");
        MutexGuard {
            mutex: self,
            _lends: PhantomData,
        }
    }

    /// [`Self::lock`] with a guard that borrows nothing.
    pub async fn lock_owned(self: Arc<Self>) -> OwnedMutexGuard<T> {
        self.permits.take(1).await.expect("a lock is never closed");
        OwnedMutexGuard {
            hold: HeldPermits {
                owner: self,
                count: 1,
            },
            _lends: PhantomData,
        }
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Result<MutexGuard<'_, T>, TryLockError> {
        self.permits.try_take(1).map_err(|_| TryLockError(()))?;
        Ok(MutexGuard {
            mutex: self,
            _lends: PhantomData,
        })
    }

    /// [`Self::try_lock`] with a guard that borrows nothing.
    pub fn try_lock_owned(self: Arc<Self>) -> Result<OwnedMutexGuard<T>, TryLockError> {
        let hold = HeldPermits::try_new(self, 1).map_err(|_| TryLockError(()))?;
        Ok(OwnedMutexGuard {
            hold,
            _lends: PhantomData,
        })
    }

    /// [`Self::lock`] for synchronous code.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use unstall::sync::Mutex;
    /// use unstall::task;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let total = Arc::new(Mutex::new(0));
    /// let shared = total.clone();
    /// task::spawn_blocking(move || *shared.blocking_lock() += 5).await?;
    /// assert_eq!(*total.lock().await, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_lock(&self) -> MutexGuard<'_, T> {
        wait(self.lock())
    }

    /// [`Self::lock_owned`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_lock_owned(self: Arc<Self>) -> OwnedMutexGuard<T> {
        wait(self.lock_owned())
    }

    /// Reaches the value without locking, which the exclusive borrow makes needless.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: ?Sized> HasPermits for Mutex<T> {
    fn permits(&self) -> &Permits {
        &self.permits
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_lock(f, "Mutex", self.try_lock())
    }
}

/// Shows a lock with its value, or as locked.
pub(super) fn debug_lock(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    guard: Result<impl fmt::Debug, TryLockError>,
) -> fmt::Result {
    match guard {
        Ok(guard) => f.debug_struct(name).field("data", &guard).finish(),
        Err(_) => f
            .debug_struct(name)
            .field("data", &format_args!("<locked>"))
            .finish(),
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// Narrows the guard to the part of the value that `f` picks.
    pub fn map<U: ?Sized, F>(mut this: Self, f: F) -> MappedMutexGuard<'a, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        let value = NonNull::from(f(&mut this));
        this.narrow(value)
    }

    /// Like [`Self::map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_map<U: ?Sized, F>(mut this: Self, f: F) -> Result<MappedMutexGuard<'a, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        match f(&mut this).map(NonNull::from) {
            Some(value) => Ok(this.narrow(value)),
            None => Err(this),
        }
    }

    /// The mutex that is locked.
    pub fn mutex(this: &Self) -> &'a Mutex<T> {
        this.mutex
    }

    fn narrow<U: ?Sized>(self, value: NonNull<U>) -> MappedMutexGuard<'a, U> {
        let hold = HeldPermits {
            owner: &self.mutex.permits,
            count: 1,
        };
        std::mem::forget(self);
        MappedMutexGuard {
            hold,
            value,
            _lends: PhantomData,
        }
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard has the only permit.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard has the only permit, and is borrowed exclusively.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.mutex.permits.give_back(1);
    }
}

impl<T: ?Sized> OwnedMutexGuard<T> {
    /// Narrows the guard to the part of the value that `f` picks.
    pub fn map<U: ?Sized, F>(mut this: Self, f: F) -> OwnedMappedMutexGuard<T, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        OwnedMappedMutexGuard::new(f(&mut this).into(), this.hold)
    }

    /// Like [`Self::map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_map<U: ?Sized, F>(mut this: Self, f: F) -> Result<OwnedMappedMutexGuard<T, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        match f(&mut this) {
            Some(part) => Ok(OwnedMappedMutexGuard::new(part.into(), this.hold)),
            None => Err(this),
        }
    }

    /// The mutex that is locked.
    pub fn mutex(this: &Self) -> &Arc<Mutex<T>> {
        &this.hold.owner
    }
}

impl<T: ?Sized> Deref for OwnedMutexGuard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard has the only permit.
        unsafe { &*self.hold.owner.value.get() }
    }
}

impl<T: ?Sized> DerefMut for OwnedMutexGuard<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard has the only permit, and is borrowed exclusively.
        unsafe { &mut *self.hold.owner.value.get() }
    }
}

impl<'a, T: ?Sized> MappedMutexGuard<'a, T> {
    /// Narrows the guard further, to the part that `f` picks.
    pub fn map<U, F>(mut this: Self, f: F) -> MappedMutexGuard<'a, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        MappedMutexGuard {
            value: f(&mut this).into(),
            hold: this.hold,
            _lends: PhantomData,
        }
    }

    /// Like [`Self::map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_map<U, F>(mut this: Self, f: F) -> Result<MappedMutexGuard<'a, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        match f(&mut this).map(NonNull::from) {
            Some(value) => Ok(MappedMutexGuard {
                value,
                hold: this.hold,
                _lends: PhantomData,
            }),
            None => Err(this),
        }
    }
}

impl<T: ?Sized, U: ?Sized> OwnedMappedMutexGuard<T, U> {
    fn new(value: NonNull<U>, hold: HeldPermits<Arc<Mutex<T>>>) -> Self {
        Self {
            hold,
            value,
            _invariant: PhantomData,
        }
    }

    /// Narrows the guard further, to the part that `f` picks.
    ///
    /// `U` must be `'static`: the new guard's type does not name it, and so could outlive
    /// whatever `U` borrows.
    pub fn map<S, F>(mut this: Self, f: F) -> OwnedMappedMutexGuard<T, S>
    where
        F: FnOnce(&mut U) -> &mut S,
        U: 'static,
    {
        OwnedMappedMutexGuard::new(f(&mut this).into(), this.hold)
    }

    /// Like [`Self::map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_map<S, F>(mut this: Self, f: F) -> Result<OwnedMappedMutexGuard<T, S>, Self>
    where
        F: FnOnce(&mut U) -> Option<&mut S>,
        U: 'static,
    {
        match f(&mut this) {
            Some(part) => Ok(OwnedMappedMutexGuard::new(part.into(), this.hold)),
            None => Err(this),
        }
    }
}

format_as_target!([T: ?Sized] MutexGuard<'_, T> => T);
format_as_target!([T: ?Sized] OwnedMutexGuard<T> => T);
deref_to_value!(mut [T: ?Sized] MappedMutexGuard<'_, T> => T);
deref_to_value!(mut [T: ?Sized, U: ?Sized] OwnedMappedMutexGuard<T, U> => U);
