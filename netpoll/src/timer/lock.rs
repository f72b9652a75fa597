//! The lock of a timer queue.
//!
//! It is nearly always taken by one thread, for a few nanoseconds. A mutex that can wake a waiter
//! needs a second atomic exchange to unlock, which would be a fifth of the cost of a timeout. This
//! one unlocks with a plain store, and its waiters poll: they spin, then yield, then nap, so a
//! holder that lost its CPU gets it back whatever the priorities. Holders do bounded work, make
//! no system call and run no user code.

use std::time::Duration;

use unstall_primitives::atomic::AtomicBool;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use unstall_primitives::{UnsafeCell, hint, thread};

const SPINS: u32 = 200;
const YIELDS: u32 = 4;
const NAP: Duration = Duration::from_micros(20);

pub(super) struct BriefLock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `held` admits one thread at a time to the value.
unsafe impl<T: Send> Sync for BriefLock<T> {}

struct Unlock<'a>(&'a AtomicBool);

impl Drop for Unlock<'_> {
    #[inline]
    fn drop(&mut self) {
        // Pairs with the next holder's exchange.
        self.0.store(false, Release);
    }
}

impl<T> BriefLock<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            held: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        if !self.try_lock() {
            self.lock_contended();
        }
        let _unlock = Unlock(&self.held);
        // SAFETY: this thread holds the lock until `_unlock` is dropped.
        self.value.with_mut(|value| work(unsafe { &mut *value }))
    }

    #[inline]
    fn try_lock(&self) -> bool {
        // Pairs with the last holder's store in `Unlock`.
        let exchanged = self.held.compare_exchange(false, true, Acquire, Relaxed);
        exchanged.is_ok()
    }

    #[cold]
    fn lock_contended(&self) {
        let mut attempts = 0;
        while self.held.load(Relaxed) || !self.try_lock() {
            if attempts == SPINS + YIELDS {
                std::thread::sleep(NAP);
                continue;
            }
            if attempts < SPINS {
                hint::spin_loop();
            } else {
                thread::yield_now();
            }
            attempts += 1;
        }
    }
}
