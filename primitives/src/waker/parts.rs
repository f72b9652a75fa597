//! A waker as its two pointers, so that one thread can compare it while another takes it.

use std::ptr;
use std::task::{RawWakerVTable, Waker};

use crate::atomic::AtomicPtr;
use crate::atomic::Ordering::Relaxed;

/// What [`Waker::will_wake`] compares. It owns nothing, and the default equals no waker's parts.
///
/// It means nothing once its waker is dropped, since the address may be reused for another task.
/// So take the parts of the clone that is stored, not those of the original.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WakerParts {
    vtable: *const RawWakerVTable,
    data: *const (),
}

// SAFETY: only `into_waker` follows the pointers, and a `Waker` is `Send` and `Sync`.
unsafe impl Send for WakerParts {}
// SAFETY: as for `Send`.
unsafe impl Sync for WakerParts {}

impl Default for WakerParts {
    #[inline]
    fn default() -> Self {
        Self {
            vtable: ptr::null(),
            data: ptr::null(),
        }
    }
}

impl WakerParts {
    /// Copies the pointers.
    #[inline]
    pub fn of(waker: &Waker) -> Self {
        Self {
            vtable: waker.vtable(),
            data: waker.data(),
        }
    }

    /// Puts the waker together again.
    ///
    /// # Safety
    ///
    /// Both parts must come from one waker that was forgotten, and that the caller now owns.
    #[inline]
    pub unsafe fn into_waker(self) -> Waker {
        // SAFETY: these are the parts of a live waker that nobody else will use.
        unsafe { Waker::new(self.data, &*self.vtable) }
    }
}

/// [`WakerParts`] that can be read while they are replaced. Such a read may be torn or stale.
///
/// Accesses are `Relaxed`, so the owner must order them. It has no destructor: the owner empties it.
#[derive(Debug)]
pub struct WakerCell {
    data: AtomicPtr<()>,
    /// Null if there is no waker.
    vtable: AtomicPtr<RawWakerVTable>,
}

impl Default for WakerCell {
    #[inline]
    fn default() -> Self {
        Self {
            data: AtomicPtr::new(ptr::null_mut()),
            vtable: AtomicPtr::new(ptr::null_mut()),
        }
    }
}

impl WakerCell {
    /// Copies the parts out.
    #[inline]
    pub fn load(&self) -> WakerParts {
        WakerParts {
            vtable: self.vtable.load(Relaxed),
            data: self.data.load(Relaxed),
        }
    }

    /// Overwrites the parts, and drops nothing.
    #[inline]
    pub fn store(&self, parts: WakerParts) {
        self.data.store(parts.data.cast_mut(), Relaxed);
        self.vtable.store(parts.vtable.cast_mut(), Relaxed);
    }

    /// Whether a waker was stored and has not been taken.
    #[inline]
    pub fn is_set(&self) -> bool {
        !self.vtable.load(Relaxed).is_null()
    }

    /// Whether the cell has a waker equal to `waker`.
    ///
    /// A stale yes means that another thread is taking or replacing that waker, which it could as
    /// well have done a moment later. A removal that caused the caller's poll happens before this,
    /// and so is seen.
    #[inline]
    pub fn holds(&self, waker: &Waker) -> bool {
        self.load() == WakerParts::of(waker)
    }

    /// Empties the cell.
    ///
    /// # Safety
    ///
    /// The caller must hold a lock that orders all writes of the cell, and only
    /// [`replace`](Self::replace) may have filled it.
    #[inline]
    pub unsafe fn take(&self) -> Option<Waker> {
        let parts = self.is_set().then(|| self.load())?;
        self.vtable.store(ptr::null_mut(), Relaxed);
        // SAFETY: under the lock these are the parts of one waker, which the cell owned.
        Some(unsafe { parts.into_waker() })
    }

    /// Stores `waker`, and returns the previous one.
    ///
    /// # Safety
    ///
    /// As for [`take`](Self::take).
    #[inline]
    pub unsafe fn replace(&self, waker: Waker) -> Option<Waker> {
        // SAFETY: the caller's promise.
        let previous = unsafe { self.take() };
        self.store(WakerParts::of(&waker));
        std::mem::forget(waker);
        previous
    }
}
