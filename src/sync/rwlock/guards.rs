//! The guards that borrow their `RwLock`.

use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::sync::raw::{HeldPermits, Permits};

/// Shared access to the value of a [`RwLock`](super::RwLock). Dropping it unlocks.
///
/// It cannot be upgraded. Drop it, ask for write access, and check again what you had read.
///
/// ```
/// use unstall::sync::{RwLock, RwLockReadGuard};
///
/// # #[unstall::main]
/// # async fn main() {
/// let user = RwLock::new((7, String::from("ada")));
/// let name = RwLockReadGuard::map(user.read().await, |user| user.1.as_str());
/// assert_eq!(&*name, "ada");
/// # }
/// ```
#[clippy::has_significant_drop]
#[must_use = "if unused the RwLock will immediately unlock"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    hold: HeldPermits<&'a Permits>,
    value: NonNull<T>,
    _lends: PhantomData<&'a T>,
}

/// Exclusive access to the value of a [`RwLock`](super::RwLock). Dropping it unlocks.
///
/// ```
/// use unstall::sync::RwLock;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let version = RwLock::new(1);
/// let mut writing = version.write().await;
/// *writing += 1;
///
/// let reading = writing.downgrade();
/// assert_eq!((*reading, *version.try_read()?), (2, 2));
/// # Ok(()) }
/// ```
#[clippy::has_significant_drop]
#[must_use = "if unused the RwLock will immediately unlock"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    hold: HeldPermits<&'a Permits>,
    value: NonNull<T>,
    _lends: PhantomData<&'a mut T>,
}

/// A [`RwLockWriteGuard`] narrowed to a part of the value. It cannot be downgraded, since other
/// readers might reach that part through a `Cell`.
#[clippy::has_significant_drop]
pub struct RwLockMappedWriteGuard<'a, T: ?Sized> {
    hold: HeldPermits<&'a Permits>,
    value: NonNull<T>,
    _lends: PhantomData<&'a mut T>,
}

// SAFETY: it stands for a `&T`.
unsafe impl<T: ?Sized + Sync> Send for RwLockReadGuard<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLockReadGuard<'_, T> {}
// SAFETY: it stands for a `&mut T` that can be downgraded to a `&T`, shared with other threads.
unsafe impl<T: ?Sized + Send + Sync> Send for RwLockWriteGuard<'_, T> {}
// SAFETY: a shared guard lends only a `&T`.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLockWriteGuard<'_, T> {}
// SAFETY: it stands for a `&mut T`.
unsafe impl<T: ?Sized + Send + Sync> Send for RwLockMappedWriteGuard<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLockMappedWriteGuard<'_, T> {}

impl<'a, T: ?Sized> RwLockReadGuard<'a, T> {
    pub(super) fn new(value: NonNull<T>, hold: HeldPermits<&'a Permits>) -> Self {
        Self {
            hold,
            value,
            _lends: PhantomData,
        }
    }

    maps!(&T => U, RwLockReadGuard<'a, U>);
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    pub(super) fn new(value: NonNull<T>, hold: HeldPermits<&'a Permits>) -> Self {
        Self {
            hold,
            value,
            _lends: PhantomData,
        }
    }

    maps!(&mut T => U, RwLockMappedWriteGuard<'a, U>);

    downgrade_maps!(&T => U, RwLockReadGuard<'a, U>);

    /// Converts to the type that [`Self::map`] returns, keeping the whole value.
    pub fn into_mapped(this: Self) -> RwLockMappedWriteGuard<'a, T> {
        RwLockMappedWriteGuard::new(this.value, this.hold)
    }

    /// Turns into shared access, letting no writer in between.
    pub fn downgrade(self) -> RwLockReadGuard<'a, T> {
        RwLockReadGuard::new(self.value, self.hold.keep_one())
    }
}

impl<'a, T: ?Sized> RwLockMappedWriteGuard<'a, T> {
    fn new(value: NonNull<T>, hold: HeldPermits<&'a Permits>) -> Self {
        Self {
            hold,
            value,
            _lends: PhantomData,
        }
    }

    maps!(&mut T => U, RwLockMappedWriteGuard<'a, U>);
}

deref_to_value!([T: ?Sized] RwLockReadGuard<'_, T> => T);
deref_to_value!(mut [T: ?Sized] RwLockWriteGuard<'_, T> => T);
deref_to_value!(mut [T: ?Sized] RwLockMappedWriteGuard<'_, T> => T);
