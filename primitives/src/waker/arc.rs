//! Wakers made from an `Arc`. Unlike those of [`std::task::Wake`], they can be lent without touching
//! the count, can be recognised, and carry a small tag in the pointer's alignment bits.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{RawWaker, RawWakerVTable, Waker};

/// What a waker from [`lend`] wakes.
pub trait ArcWake: Send + Sync + Sized + 'static {
    /// A `static`, so that its address tells this type's wakers from others.
    fn vtable() -> &'static ArcVTable<Self>;

    /// Called for each wake, with the tag that was given to [`lend`].
    fn wake_tagged(&self, tag: usize);
}

/// The waker functions for an `Arc<T>`.
#[derive(Debug)]
pub struct ArcVTable<T>(RawWakerVTable, PhantomData<fn(T) -> T>);

impl<T: ArcWake> ArcVTable<T> {
    /// The value for the `static` that [`ArcWake::vtable`] returns.
    pub const NEW: Self = Self(
        RawWakerVTable::new(
            |data| {
                // SAFETY: the waker keeps its target alive.
                unsafe { Arc::increment_strong_count(untag::<T>(data).0) };
                RawWaker::new(data, &T::vtable().0)
            },
            |data| {
                let (target, tag) = untag::<T>(data);
                // SAFETY: the waker's count passes to the `Arc`.
                unsafe { Arc::from_raw(target) }.wake_tagged(tag);
            },
            |data| {
                let (target, tag) = untag::<T>(data);
                // SAFETY: the waker keeps its target alive.
                unsafe { &*target }.wake_tagged(tag);
            },
            // SAFETY: the waker's count ends here.
            |data| unsafe { Arc::decrement_strong_count(untag::<T>(data).0) },
        ),
        PhantomData,
    );

    /// Whether `waker` came from [`lend`] for a `T`.
    #[inline]
    pub fn matches(&self, waker: &Waker) -> bool {
        std::ptr::eq(waker.vtable(), &self.0)
    }
}

#[inline]
fn untag<T>(data: *const ()) -> (*const T, usize) {
    let tag = data.addr() % align_of::<T>();
    (data.map_addr(|address| address - tag).cast(), tag)
}

/// Lends `f` a waker for `target`. Only its clones hold a count.
///
/// # Panics
///
/// Unless `tag` is less than the alignment of `T`.
#[inline]
pub fn lend<T: ArcWake, R>(target: &Arc<T>, tag: usize, f: impl FnOnce(&Waker) -> R) -> R {
    assert!(tag < align_of::<T>());
    let data = Arc::as_ptr(target).map_addr(|address| address | tag);
    // SAFETY: the vtable treats `data` as a tagged `Arc<T>`, which is `Send` and `Sync`. This waker
    // has no count of its own, so it is never dropped, and `target` outlives it.
    let waker = ManuallyDrop::new(unsafe { Waker::new(data.cast(), &T::vtable().0) });
    f(&waker)
}
