//! A place for one waker, which is changed under a lock but can be recognised without it.

use std::ptr;
use std::task::{RawWakerVTable, Waker};

use unstall_primitives::atomic::AtomicPtr;
use unstall_primitives::atomic::Ordering::Relaxed;

/// An `Option<Waker>` kept as its two pointers. The owner's lock orders all writes.
///
/// It has no destructor: the owner empties it first.
pub(super) struct WakerCell {
    data: AtomicPtr<()>,
    /// Null if there is no waker.
    vtable: AtomicPtr<RawWakerVTable>,
}

impl WakerCell {
    pub(super) fn new() -> Self {
        Self {
            data: AtomicPtr::new(ptr::null_mut()),
            vtable: AtomicPtr::new(ptr::null_mut()),
        }
    }

    pub(super) fn is_set(&self) -> bool {
        !self.vtable.load(Relaxed).is_null()
    }

    /// Whether the cell has a waker equal to `waker`.
    ///
    /// A stale yes means that another thread is taking or replacing that waker just now, which it
    /// could as well have done a moment later. A removal that led to the caller's being polled
    /// happens before this, and so is seen.
    #[inline]
    pub(super) fn holds(&self, waker: &Waker) -> bool {
        ptr::eq(self.vtable.load(Relaxed), waker.vtable())
            && ptr::eq(self.data.load(Relaxed), waker.data())
    }

    /// # Safety
    ///
    /// The caller must hold the lock that guards this cell.
    #[inline]
    pub(super) unsafe fn take(&self) -> Option<Waker> {
        // SAFETY: `replace` stored a `&'static RawWakerVTable`, unless this is null.
        let vtable = unsafe { self.vtable.load(Relaxed).as_ref() }?;
        self.vtable.store(ptr::null_mut(), Relaxed);
        // SAFETY: under the lock these are the parts of one waker, which the cell owned until now.
        Some(unsafe { Waker::new(self.data.load(Relaxed), vtable) })
    }

    /// # Safety
    ///
    /// As for [`take`](Self::take).
    #[inline]
    pub(super) unsafe fn replace(&self, waker: Waker) -> Option<Waker> {
        // SAFETY: the caller's promise.
        let previous = unsafe { self.take() };
        self.data.store(waker.data().cast_mut(), Relaxed);
        self.vtable
            .store(ptr::from_ref(waker.vtable()).cast_mut(), Relaxed);
        std::mem::forget(waker);
        previous
    }
}
