//! Recognising wakers, and calling them once the locks are released.

use std::panic::{self, AssertUnwindSafe};
use std::task::Waker;

use smallvec::SmallVec;

/// What [`Waker::will_wake`] compares. It lets a future see that the waker it left behind a lock
/// is still the right one, without taking the lock. It means nothing once that waker is gone.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct WakerId(usize, usize);

impl WakerId {
    #[inline]
    pub(crate) fn of(waker: &Waker) -> Self {
        Self(
            waker.data().addr(),
            std::ptr::from_ref(waker.vtable()).addr(),
        )
    }
}

/// Wakers collected under a lock.
pub(crate) struct WakeList(SmallVec<[Waker; 32]>);

impl WakeList {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(SmallVec::new())
    }

    #[inline]
    pub(crate) fn push(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.0.push(waker);
        }
    }

    /// Calls every waker, in order. If some panic, the first panic goes on after the last call.
    #[inline]
    pub(crate) fn wake(&mut self) {
        match self.0.len() {
            0 => {}
            1 => self.0.pop().into_iter().for_each(Waker::wake),
            _ => self.wake_many(),
        }
    }

    fn wake_many(&mut self) {
        let mut first_panic = None;
        for waker in self.0.drain(..) {
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| waker.wake())) {
                first_panic.get_or_insert(payload);
            }
        }
        if let Some(payload) = first_panic {
            panic::resume_unwind(payload);
        }
    }
}
