//! The handles by which senders share a channel.
//!
//! All the strong senders together own one reference of the channel's `Arc`, which the last one
//! drops. So cloning or dropping a sender changes one counter instead of two.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use unstall_primitives::Arc;
use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// The shared part of a channel.
///
/// # Safety
///
/// `senders` must return the same field of `self` every time.
pub(crate) unsafe trait Channel {
    fn senders(&self) -> &SenderCount;

    /// Called once, when the last strong sender is dropped.
    fn abandon(&self);
}

pub(crate) struct SenderCount {
    strong: AtomicUsize,
    weak: AtomicUsize,
}

impl SenderCount {
    /// The count for [`Strong::first`].
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            strong: AtomicUsize::new(0),
            weak: AtomicUsize::new(0),
        }
    }

    /// Zero is final. Pairs with the drop of each sender, so whoever reads zero sees all they sent.
    #[inline]
    pub(crate) fn strong(&self) -> usize {
        self.strong.load(Acquire)
    }

    #[inline]
    pub(crate) fn weak(&self) -> usize {
        self.weak.load(Acquire)
    }
}

/// A handle that keeps its channel open.
pub(crate) struct Strong<C: Channel>(ManuallyDrop<Arc<C>>);

impl<C: Channel> Strong<C> {
    /// Shares a new channel.
    #[inline]
    pub(crate) fn first(channel: C) -> Self {
        let channel = Arc::new(channel);
        channel.senders().strong.store(1, Relaxed);
        Self(ManuallyDrop::new(channel))
    }

    /// # Safety
    ///
    /// The caller must just have raised the strong count from `before`, which was not zero.
    #[inline]
    unsafe fn counted(channel: &Arc<C>, before: usize) -> Self {
        // Only leaking handles gets here. As for `Arc`, wrapping round would free a live channel.
        if before > isize::MAX as usize {
            std::process::abort();
        }
        // SAFETY: the senders' one reference is alive, and this copy stands for it.
        Self(ManuallyDrop::new(unsafe { std::ptr::read(channel) }))
    }

    #[inline]
    pub(crate) fn downgrade(&self) -> Weak<C> {
        Weak::new(self)
    }
}

impl<C: Channel> Deref for Strong<C> {
    type Target = Arc<C>;

    #[inline]
    fn deref(&self) -> &Arc<C> {
        &self.0
    }
}

impl<C: Channel> Clone for Strong<C> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: `self` is counted, so the count was not zero.
        unsafe { Self::counted(self, self.senders().strong.fetch_add(1, Relaxed)) }
    }
}

impl<C: Channel> Drop for Strong<C> {
    #[inline]
    fn drop(&mut self) {
        if self.senders().strong.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last of those who share the reference.
            unsafe { ManuallyDrop::take(&mut self.0) }.abandon();
        }
    }
}

/// A handle that keeps its channel allocated, but not open.
pub(crate) struct Weak<C: Channel>(Arc<C>);

impl<C: Channel> Weak<C> {
    fn new(channel: &Arc<C>) -> Self {
        channel.senders().weak.fetch_add(1, Relaxed);
        Self(channel.clone())
    }

    pub(crate) fn upgrade(&self) -> Option<Strong<C>> {
        let add = |count| (count > 0).then(|| count + 1);
        let before = self.senders().strong.fetch_update(AcqRel, Acquire, add);
        // SAFETY: the count was raised, and not from zero.
        Some(unsafe { Strong::counted(self, before.ok()?) })
    }
}

impl<C: Channel> Deref for Weak<C> {
    type Target = Arc<C>;

    fn deref(&self) -> &Arc<C> {
        &self.0
    }
}

impl<C: Channel> Clone for Weak<C> {
    fn clone(&self) -> Self {
        Self::new(self)
    }
}

impl<C: Channel> Drop for Weak<C> {
    fn drop(&mut self) {
        self.senders().weak.fetch_sub(1, AcqRel);
    }
}
