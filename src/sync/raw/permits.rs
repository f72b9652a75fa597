//! The fair semaphore beneath `Semaphore`, `Mutex`, `RwLock` and `OnceCell`.
//!
//! The queue's count is the number of free permits. Taking and giving back are one compare-and-swap
//! each while nobody waits, and one critical section each otherwise.

use std::sync::Arc;

use super::{Acquire, Locked, PermitSource, State, WaitQueue, WakeList};
use crate::sync::TryAcquireError;

pub(crate) struct Permits(WaitQueue);

impl Permits {
    pub(crate) const MAX: usize = usize::MAX >> 3;

    const_fn! {
        #[track_caller]
        pub(crate) fn new(permits: usize) -> Self {
            assert!(permits <= Self::MAX, "a semaphore may not have more than MAX_PERMITS permits");
            Self(WaitQueue::new(permits as u64, false, ()))
        }
    }

    const_fn! {
        pub(crate) fn closed() -> Self {
            Self(WaitQueue::new(0, true, ()))
        }
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        self.0.state().count() as usize
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.state().flag()
    }

    pub(crate) fn close(&self) {
        self.0.announce(|state| state.with_flag(true));
    }

    #[inline]
    pub(crate) fn take(&self, permits: usize) -> Acquire<'_, Self> {
        Acquire::new(self, permits)
    }

    /// Removes up to `permits` free permits, and returns how many it found.
    #[inline]
    pub(crate) fn forget(&self, permits: usize) -> usize {
        self.take_some(&mut self.0.lock(), permits)
    }

    #[inline]
    fn has_room(state: State, permits: usize) -> bool {
        permits <= Self::MAX - state.count() as usize
    }

    fn give_to_waiters(&self, permits: usize) {
        let mut wakes = WakeList::new();
        let mut locked = self.0.lock();
        let left = locked.grant(permits, &mut wakes);
        let fits = Self::has_room(locked.state(), left);
        if fits {
            locked.set(locked.state().plus(left as u64));
        }
        drop(locked);
        wakes.wake();
        let max = Self::MAX;
        assert!(
            fits,
            "number of added permits ({left}) would overflow MAX_PERMITS ({max})"
        );
    }
}

impl PermitSource for Permits {
    type Data = ();

    #[inline]
    fn queue(&self) -> &WaitQueue {
        &self.0
    }

    #[inline]
    fn try_take(&self, permits: usize) -> Result<(), TryAcquireError> {
        let permits = permits as u64;
        let take = |state: State| {
            (!state.flag() && state.count() >= permits).then(|| state.minus(permits))
        };
        self.0.update(take).map_err(|state| match state.flag() {
            true => TryAcquireError::Closed,
            false => TryAcquireError::NoPermits,
        })
    }

    #[inline]
    fn take_some(&self, locked: &mut Locked<'_, ()>, permits: usize) -> usize {
        let taken = locked.state().count().min(permits as u64);
        locked.set(locked.state().minus(taken));
        taken as usize
    }

    #[inline]
    fn give_back(&self, permits: usize) {
        let add = |state: State| {
            let simple = !state.has_waiters() && Self::has_room(state, permits);
            simple.then(|| state.plus(permits as u64))
        };
        if permits > 0 && self.0.update(add).is_err() {
            self.give_to_waiters(permits);
        }
    }
}

/// Something that contains a semaphore, or points to one that does.
pub(crate) trait HasPermits {
    fn permits(&self) -> &Permits;
}

impl HasPermits for Permits {
    #[inline]
    fn permits(&self) -> &Permits {
        self
    }
}

impl<O: HasPermits + ?Sized> HasPermits for &O {
    #[inline]
    fn permits(&self) -> &Permits {
        O::permits(self)
    }
}

impl<O: HasPermits + ?Sized> HasPermits for Arc<O> {
    #[inline]
    fn permits(&self) -> &Permits {
        O::permits(self)
    }
}

/// Permits that have been taken, and go back when this is dropped.
pub(crate) struct HeldPermits<O: HasPermits> {
    pub(crate) owner: O,
    pub(crate) count: usize,
}

impl<O: HasPermits> HeldPermits<O> {
    #[inline]
    pub(crate) fn try_new(owner: O, count: usize) -> Result<Self, TryAcquireError> {
        owner.permits().try_take(count)?;
        Ok(Self { owner, count })
    }

    /// Gives back all but one permit.
    #[inline]
    pub(crate) fn keep_one(mut self) -> Self {
        let surplus = std::mem::replace(&mut self.count, 1) - 1;
        self.owner.permits().give_back(surplus);
        self
    }
}

impl<O: HasPermits> Drop for HeldPermits<O> {
    #[inline]
    fn drop(&mut self) {
        self.owner.permits().give_back(self.count);
    }
}
