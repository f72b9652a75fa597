//! Counts a channel's senders, strong and weak.

use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Each sender also holds an `Arc`, which aborts long before these counts could overflow.
pub(crate) struct SenderCount {
    strong: AtomicUsize,
    weak: AtomicUsize,
}

impl SenderCount {
    pub(crate) fn one() -> Self {
        Self {
            strong: AtomicUsize::new(1),
            weak: AtomicUsize::new(0),
        }
    }

    /// Zero is final. Pairs with `remove`, so whoever reads zero sees all that was sent.
    #[inline]
    pub(crate) fn strong(&self) -> usize {
        self.strong.load(Acquire)
    }

    #[inline]
    pub(crate) fn weak(&self) -> usize {
        self.weak.load(Acquire)
    }

    /// Counts a copy of a live sender.
    #[inline]
    pub(crate) fn add(&self) {
        self.strong.fetch_add(1, Relaxed);
    }

    /// Counts a new sender, unless the last one is gone.
    #[inline]
    pub(crate) fn try_add(&self) -> bool {
        let add = |count| (count > 0).then(|| count + 1);
        self.strong.fetch_update(AcqRel, Acquire, add).is_ok()
    }

    /// Returns whether that was the last sender.
    #[inline]
    pub(crate) fn remove(&self) -> bool {
        self.strong.fetch_sub(1, AcqRel) == 1
    }

    #[inline]
    pub(crate) fn add_weak(&self) {
        self.weak.fetch_add(1, Relaxed);
    }

    #[inline]
    pub(crate) fn remove_weak(&self) {
        self.weak.fetch_sub(1, AcqRel);
    }
}
