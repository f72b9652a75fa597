//! The guards that keep their `RwLock` alive through an `Arc`.
//!
//! A mapping closure may return anything that lives as long as the types that it maps from and to.
//! These guards have no lifetime, so only their type parameters keep them from outliving it. A
//! part's type must therefore be invariant, and `'static` before another `map` erases it.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use super::RwLock;
use crate::sync::raw::HeldPermits;

/// Like [`RwLockReadGuard`](super::RwLockReadGuard), but borrows nothing.
///
/// ```
/// use std::sync::Arc;
/// use unstall::sync::RwLock;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let table = Arc::new(RwLock::new(vec![1, 2, 3]));
/// let rows = table.clone().read_owned().await;
/// let sum = unstall::spawn(async move { rows.iter().sum::<u32>() });
/// assert_eq!(sum.await?, 6);
/// # Ok(()) }
/// ```
#[clippy::has_significant_drop]
pub struct OwnedRwLockReadGuard<T: ?Sized, U: ?Sized = T> {
    hold: HeldPermits<Arc<RwLock<T>>>,
    value: NonNull<U>,
    _invariant: PhantomData<*mut U>,
}

/// Like [`RwLockWriteGuard`](super::RwLockWriteGuard), but borrows nothing.
///
/// ```
/// use std::sync::Arc;
/// use unstall::sync::RwLock;
/// use unstall::task;
///
/// # #[unstall::main]
/// # async fn main() {
/// let table = Arc::new(RwLock::new(vec![3, 1, 2]));
/// let mut rows = table.clone().write_owned().await;
/// task::spawn_blocking(move || rows.sort());
/// assert_eq!(*table.read().await, [1, 2, 3]);
/// # }
/// ```
#[clippy::has_significant_drop]
pub struct OwnedRwLockWriteGuard<T: ?Sized> {
    hold: HeldPermits<Arc<RwLock<T>>>,
    value: NonNull<T>,
}

/// An [`OwnedRwLockWriteGuard`] narrowed to a part of the value.
#[clippy::has_significant_drop]
pub struct OwnedRwLockMappedWriteGuard<T: ?Sized, U: ?Sized = T> {
    hold: HeldPermits<Arc<RwLock<T>>>,
    value: NonNull<U>,
    _invariant: PhantomData<*mut U>,
}

// SAFETY: it stands for an `Arc<RwLock<T>>` and a `&U`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Sync> Send for OwnedRwLockReadGuard<T, U> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Send + Sync> Sync for OwnedRwLockReadGuard<T, U> {}
// SAFETY: it stands for an `Arc<RwLock<T>>` and a `&mut T`.
unsafe impl<T: ?Sized + Send + Sync> Send for OwnedRwLockWriteGuard<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync> Sync for OwnedRwLockWriteGuard<T> {}
// SAFETY: it stands for an `Arc<RwLock<T>>` and a `&mut U`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Send + Sync> Send
    for OwnedRwLockMappedWriteGuard<T, U>
{
}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Send + Sync> Sync
    for OwnedRwLockMappedWriteGuard<T, U>
{
}

impl<T: ?Sized, U: ?Sized> OwnedRwLockReadGuard<T, U> {
    pub(super) fn new(value: NonNull<U>, hold: HeldPermits<Arc<RwLock<T>>>) -> Self {
        Self {
            hold,
            value,
            _invariant: PhantomData,
        }
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.hold.owner
    }
}

impl<T: ?Sized> OwnedRwLockWriteGuard<T> {
    pub(super) fn new(value: NonNull<T>, hold: HeldPermits<Arc<RwLock<T>>>) -> Self {
        Self { hold, value }
    }

    maps!(&mut T => U, OwnedRwLockMappedWriteGuard<T, U>);

    downgrade_maps!(&T => U, OwnedRwLockReadGuard<T, U>);

    /// Converts to the type that [`Self::map`] returns, keeping the whole value.
    pub fn into_mapped(this: Self) -> OwnedRwLockMappedWriteGuard<T> {
        OwnedRwLockMappedWriteGuard::new(this.value, this.hold)
    }

    /// Turns into shared access, letting no writer in between.
    pub fn downgrade(self) -> OwnedRwLockReadGuard<T> {
        OwnedRwLockReadGuard::new(self.value, self.hold.keep_one())
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.hold.owner
    }
}

impl<T: ?Sized, U: ?Sized> OwnedRwLockMappedWriteGuard<T, U> {
    fn new(value: NonNull<U>, hold: HeldPermits<Arc<RwLock<T>>>) -> Self {
        Self {
            hold,
            value,
            _invariant: PhantomData,
        }
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.hold.owner
    }
}

/// `U` must be `'static`: the new guard's type does not name it, and so could outlive whatever `U`
/// borrows.
impl<T: ?Sized, U: ?Sized + 'static> OwnedRwLockReadGuard<T, U> {
    maps!(&U => V, OwnedRwLockReadGuard<T, V>);
}

/// `U` must be `'static`, as for [`OwnedRwLockReadGuard::map`].
impl<T: ?Sized, U: ?Sized + 'static> OwnedRwLockMappedWriteGuard<T, U> {
    maps!(&mut U => V, OwnedRwLockMappedWriteGuard<T, V>);
}

deref_to_value!([T: ?Sized, U: ?Sized] OwnedRwLockReadGuard<T, U> => U);
deref_to_value!(mut [T: ?Sized] OwnedRwLockWriteGuard<T> => T);
deref_to_value!(mut [T: ?Sized, U: ?Sized] OwnedRwLockMappedWriteGuard<T, U> => U);
