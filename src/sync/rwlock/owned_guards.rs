//! The guards that keep their `RwLock` alive through an `Arc`.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use super::RwLock;
use crate::sync::raw::Hold;

/// Like [`RwLockReadGuard`](super::RwLockReadGuard), but borrows nothing.
#[clippy::has_significant_drop]
pub struct OwnedRwLockReadGuard<T: ?Sized, U: ?Sized = T> {
    hold: Hold<Arc<RwLock<T>>>,
    value: NonNull<U>,
}

/// Like [`RwLockWriteGuard`](super::RwLockWriteGuard), but borrows nothing.
#[clippy::has_significant_drop]
pub struct OwnedRwLockWriteGuard<T: ?Sized> {
    hold: Hold<Arc<RwLock<T>>>,
    value: NonNull<T>,
}

/// An [`OwnedRwLockWriteGuard`] narrowed to a part of the value.
#[clippy::has_significant_drop]
pub struct OwnedRwLockMappedWriteGuard<T: ?Sized, U: ?Sized = T> {
    hold: Hold<Arc<RwLock<T>>>,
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
    pub(super) fn new(value: NonNull<U>, hold: Hold<Arc<RwLock<T>>>) -> Self {
        Self { hold, value }
    }

    /// Narrows the guard to the part of the value that `f` picks.
    pub fn map<F, V: ?Sized>(this: Self, f: F) -> OwnedRwLockReadGuard<T, V>
    where
        F: FnOnce(&U) -> &V,
    {
        OwnedRwLockReadGuard::new(f(&this).into(), this.hold)
    }

    /// Like [`Self::map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_map<F, V: ?Sized>(this: Self, f: F) -> Result<OwnedRwLockReadGuard<T, V>, Self>
    where
        F: FnOnce(&U) -> Option<&V>,
    {
        match f(&this) {
            Some(part) => Ok(OwnedRwLockReadGuard::new(part.into(), this.hold)),
            None => Err(this),
        }
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.hold.owner
    }
}

impl<T: ?Sized> OwnedRwLockWriteGuard<T> {
    pub(super) fn new(value: NonNull<T>, hold: Hold<Arc<RwLock<T>>>) -> Self {
        Self { hold, value }
    }

    /// Narrows the guard to the part of the value that `f` picks.
    pub fn map<F, U: ?Sized>(mut this: Self, f: F) -> OwnedRwLockMappedWriteGuard<T, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        OwnedRwLockMappedWriteGuard::new(f(&mut this).into(), this.hold)
    }

    /// Like [`Self::map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_map<F, U: ?Sized>(
        mut this: Self,
        f: F,
    ) -> Result<OwnedRwLockMappedWriteGuard<T, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        match f(&mut this) {
            Some(part) => Ok(OwnedRwLockMappedWriteGuard::new(part.into(), this.hold)),
            None => Err(this),
        }
    }

    /// Turns into shared access to the part of the value that `f` picks, letting no writer in
    /// between.
    pub fn downgrade_map<F, U: ?Sized>(this: Self, f: F) -> OwnedRwLockReadGuard<T, U>
    where
        F: FnOnce(&T) -> &U,
    {
        OwnedRwLockReadGuard::new(f(&this).into(), this.hold.keep_one())
    }

    /// Like [`Self::downgrade_map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_downgrade_map<F, U: ?Sized>(
        this: Self,
        f: F,
    ) -> Result<OwnedRwLockReadGuard<T, U>, Self>
    where
        F: FnOnce(&T) -> Option<&U>,
    {
        match f(&this) {
            Some(part) => Ok(OwnedRwLockReadGuard::new(part.into(), this.hold.keep_one())),
            None => Err(this),
        }
    }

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
    fn new(value: NonNull<U>, hold: Hold<Arc<RwLock<T>>>) -> Self {
        Self {
            hold,
            value,
            _invariant: PhantomData,
        }
    }

    /// Narrows the guard to the part of the value that `f` picks.
    pub fn map<F, V: ?Sized>(mut this: Self, f: F) -> OwnedRwLockMappedWriteGuard<T, V>
    where
        F: FnOnce(&mut U) -> &mut V,
    {
        OwnedRwLockMappedWriteGuard::new(f(&mut this).into(), this.hold)
    }

    /// Like [`Self::map`], but returns the guard unchanged if `f` picks nothing.
    pub fn try_map<F, V: ?Sized>(
        mut this: Self,
        f: F,
    ) -> Result<OwnedRwLockMappedWriteGuard<T, V>, Self>
    where
        F: FnOnce(&mut U) -> Option<&mut V>,
    {
        match f(&mut this) {
            Some(part) => Ok(OwnedRwLockMappedWriteGuard::new(part.into(), this.hold)),
            None => Err(this),
        }
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.hold.owner
    }
}

deref_to_value!([T: ?Sized, U: ?Sized] OwnedRwLockReadGuard<T, U> => U);
deref_to_value!(mut [T: ?Sized] OwnedRwLockWriteGuard<T> => T);
deref_to_value!(mut [T: ?Sized, U: ?Sized] OwnedRwLockMappedWriteGuard<T, U> => U);
