//! A fair reader-writer lock: a semaphore of which a reader takes one permit and a writer all.

/// Defines a guard's `map` and `try_map`, which keep its hold as it is.
macro_rules! maps {
    (&mut $whole:ident => $part:ident, $guard:ty) => {
        maps!([mut] $whole => $part, $guard, map, try_map, std::convert::identity,
            /// Narrows the guard to the part of the value that `f` picks.
        );
    };
    (&$whole:ident => $part:ident, $guard:ty) => {
        maps!([] $whole => $part, $guard, map, try_map, std::convert::identity,
            /// Narrows the guard to the part of the value that `f` picks.
        );
    };
    ([$($mut:tt)?] $whole:ident => $part:ident, $guard:ty, $map:ident, $try_map:ident, $keep:path,
        $(#[$doc:meta])*
    ) => {
        $(#[$doc])*
        pub fn $map<F, $part: ?Sized>($($mut)? this: Self, f: F) -> $guard
        where
            F: FnOnce(&$($mut)? $whole) -> &$($mut)? $part,
        {
            <$guard>::new(f(&$($mut)? this).into(), $keep(this.hold))
        }

        $(#[$doc])*
        ///
        /// If it picks nothing, the guard comes back unchanged.
        pub fn $try_map<F, $part: ?Sized>($($mut)? this: Self, f: F) -> Result<$guard, Self>
        where
            F: FnOnce(&$($mut)? $whole) -> Option<&$($mut)? $part>,
        {
            match f(&$($mut)? this) {
                Some(part) => Ok(<$guard>::new(part.into(), $keep(this.hold))),
                None => Err(this),
            }
        }
    };
}

/// Defines a write guard's `downgrade_map` and `try_downgrade_map`.
macro_rules! downgrade_maps {
    (&$whole:ident => $part:ident, $guard:ty) => {
        maps!([] $whole => $part, $guard, downgrade_map, try_downgrade_map, HeldPermits::keep_one,
            /// Turns into shared access to the part that `f` picks, letting no writer in between.
        );
    };
}

mod guards;
mod owned_guards;

use std::cell::UnsafeCell;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

pub use guards::{RwLockMappedWriteGuard, RwLockReadGuard, RwLockWriteGuard};
pub use owned_guards::{OwnedRwLockMappedWriteGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard};

use super::TryLockError;
use super::mutex::debug_lock;
use super::raw::{HasPermits, HeldPermits, Permits};
use crate::bridge::wait;

const MOST_READERS: u32 = u32::MAX >> 3;

/// A lock for many readers or one writer, which suspends the task instead of blocking its thread.
///
/// Requests are served in order, so readers cannot starve a writer. It follows that a task which
/// asks for a second read guard deadlocks if a writer has asked in between. Cancelling a request
/// only loses its place. A panic unlocks without poisoning.
///
/// ```
/// use unstall::sync::RwLock;
///
/// # #[unstall::main]
/// # async fn main() {
/// let routes = RwLock::new(vec!["/"]);
/// let (one, other) = (routes.read().await, routes.read().await);
/// assert!(routes.try_write().is_err());
/// drop((one, other));
///
/// routes.write().await.push("/health");
/// assert_eq!(routes.read().await.len(), 2);
/// # }
/// ```
pub struct RwLock<T: ?Sized> {
    permits: Permits,
    max_readers: u32,
    value: UnsafeCell<T>,
}

// SAFETY: the permits lend the value either to one thread, or shared to several.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    /// Makes an unlocked lock.
    pub fn new(value: T) -> Self {
        Self::const_new(value)
    }

    /// Makes an unlocked lock that admits `max_reads` readers at a time.
    ///
    /// # Panics
    ///
    /// If `max_reads` is zero or above `u32::MAX >> 3`.
    #[track_caller]
    pub fn with_max_readers(value: T, max_reads: u32) -> Self {
        Self::const_with_max_readers(value, max_reads)
    }

    const_fn! {
        /// [`Self::new`] for a `static`.
        pub fn const_new(value: T) -> Self {
            Self::const_with_max_readers(value, MOST_READERS)
        }
    }

    const_fn! {
        /// [`Self::with_max_readers`] for a `static`.
        #[track_caller]
        pub fn const_with_max_readers(value: T, max_reads: u32) -> Self {
            assert!(max_reads > 0, "a RwLock may not be created with 0 readers");
            assert!(
                max_reads <= MOST_READERS,
                "a RwLock may not be created with more than 536870911 readers"
            );
            let permits = Permits::new(max_reads as usize);
            Self { permits, max_readers: max_reads, value: UnsafeCell::new(value) }
        }
    }

    /// Unwraps the value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits for shared access.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses only the place in the queue.
    pub async fn read(&self) -> RwLockReadGuard<'_, T> {
        self.permits.take(1).await.expect("a lock is never closed");
        RwLockReadGuard::new(
            self.pointer(),
            HeldPermits {
                owner: &self.permits,
                count: 1,
            },
        )
    }

    /// Waits for exclusive access.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses only the place in the queue.
    pub async fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.permits
            .take(self.all())
            .await
            .expect("a lock is never closed");
        RwLockWriteGuard::new(
            self.pointer(),
            HeldPermits {
                owner: &self.permits,
                count: self.all(),
            },
        )
    }

    /// [`Self::read`] with a guard that borrows nothing.
    pub async fn read_owned(self: Arc<Self>) -> OwnedRwLockReadGuard<T> {
        self.permits.take(1).await.expect("a lock is never closed");
        OwnedRwLockReadGuard::new(
            self.pointer(),
            HeldPermits {
                owner: self,
                count: 1,
            },
        )
    }

    /// [`Self::write`] with a guard that borrows nothing.
    pub async fn write_owned(self: Arc<Self>) -> OwnedRwLockWriteGuard<T> {
        self.permits
            .take(self.all())
            .await
            .expect("a lock is never closed");
        OwnedRwLockWriteGuard::new(
            self.pointer(),
            HeldPermits {
                count: self.all(),
                owner: self,
            },
        )
    }

    /// Takes shared access if no writer has the lock or waits for it.
    pub fn try_read(&self) -> Result<RwLockReadGuard<'_, T>, TryLockError> {
        Ok(RwLockReadGuard::new(
            self.pointer(),
            try_hold(1, &self.permits)?,
        ))
    }

    /// Takes exclusive access if the lock is free.
    pub fn try_write(&self) -> Result<RwLockWriteGuard<'_, T>, TryLockError> {
        Ok(RwLockWriteGuard::new(
            self.pointer(),
            try_hold(self.all(), &self.permits)?,
        ))
    }

    /// [`Self::try_read`] with a guard that borrows nothing.
    pub fn try_read_owned(self: Arc<Self>) -> Result<OwnedRwLockReadGuard<T>, TryLockError> {
        Ok(OwnedRwLockReadGuard::new(
            self.pointer(),
            try_hold(1, self)?,
        ))
    }

    /// [`Self::try_write`] with a guard that borrows nothing.
    pub fn try_write_owned(self: Arc<Self>) -> Result<OwnedRwLockWriteGuard<T>, TryLockError> {
        Ok(OwnedRwLockWriteGuard::new(
            self.pointer(),
            try_hold(self.all(), self)?,
        ))
    }

    /// [`Self::read`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_read(&self) -> RwLockReadGuard<'_, T> {
        wait(self.read())
    }

    /// [`Self::write`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_write(&self) -> RwLockWriteGuard<'_, T> {
        wait(self.write())
    }

    /// [`Self::read_owned`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_read_owned(self: Arc<Self>) -> OwnedRwLockReadGuard<T> {
        wait(self.read_owned())
    }

    /// [`Self::write_owned`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_write_owned(self: Arc<Self>) -> OwnedRwLockWriteGuard<T> {
        wait(self.write_owned())
    }

    /// Reaches the value without locking, which the exclusive borrow makes needless.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// The permits that a writer takes.
    fn all(&self) -> usize {
        self.max_readers as usize
    }

    fn pointer(&self) -> NonNull<T> {
        // SAFETY: it comes from a reference.
        unsafe { NonNull::new_unchecked(self.value.get()) }
    }
}

fn try_hold<O: HasPermits>(count: usize, owner: O) -> Result<HeldPermits<O>, TryLockError> {
    HeldPermits::try_new(owner, count).map_err(|_| TryLockError(()))
}

impl<T: ?Sized> HasPermits for RwLock<T> {
    fn permits(&self) -> &Permits {
        &self.permits
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_lock(f, "RwLock", self.try_read())
    }
}
