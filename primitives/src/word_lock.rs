//! A lock for a few instructions' work, which shares its word with the state it guards.
//!
//! Bit 0 of the word is the lock and the other 63 belong to the user. While the lock is held nobody
//! else changes the word. So unlocking is a plain store that also publishes the new state, and a
//! whole critical section costs one read-modify-write, where a futex lock around an atomic costs
//! three. A change to the word alone is a single compare-and-swap that takes no lock.
//!
//! That store cannot tell whether anyone sleeps, so nobody is woken. A contender spins for
//! about 20 µs, far longer than a running holder needs, and then naps between rounds. It never
//! calls `sched_yield`, which could give a whole time slice to an unrelated busy thread. Holders
//! must do bounded work and run no user code.
//!
//! Every write of the word that ends an operation is `Release` and every read is `Acquire`, so each
//! operation sees all that happened before the ones that precede it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::{UnsafeCell, hint};

const LOCKED: u64 = 1;

/// A word of state and a `T` behind one lock. Words passed in must have bit 0 clear.
pub struct WordLock<T> {
    word: AtomicU64,
    data: UnsafeCell<T>,
}

// SAFETY: the lock lends the data to one thread at a time.
unsafe impl<T: Send> Sync for WordLock<T> {}
impl<T> UnwindSafe for WordLock<T> {}
impl<T> RefUnwindSafe for WordLock<T> {}

impl<T> WordLock<T> {
    /// An unlocked lock.
    #[cfg(not(unstall_loom))]
    pub const fn new(word: u64, data: T) -> Self {
        Self {
            word: AtomicU64::new(word),
            data: UnsafeCell::new(data),
        }
    }

    /// An unlocked lock.
    #[cfg(unstall_loom)]
    pub fn new(word: u64, data: T) -> Self {
        Self {
            word: AtomicU64::new(word),
            data: UnsafeCell::new(data),
        }
    }

    /// The word as last published. Never waits.
    #[inline]
    pub fn load(&self) -> u64 {
        self.word.load(Acquire) & !LOCKED
    }

    /// Replaces the word with `change(word)`, or returns the word that `change` refused.
    #[inline]
    pub fn update(&self, change: impl Fn(u64) -> Option<u64>) -> Result<(), u64> {
        let mut backoff = Backoff::default();
        let mut seen = self.word.load(Acquire);
        loop {
            let word = seen & !LOCKED;
            let new = change(word).ok_or(word)?;
            if seen == word && self.replace(word, new) {
                return Ok(());
            }
            backoff.wait();
            seen = self.peek();
        }
    }

    /// Takes the lock if that needs no wait.
    #[inline]
    pub fn try_lock(&self) -> Option<WordGuard<'_, T>> {
        let word = self.peek();
        let won = word & LOCKED == 0 && self.replace(word, word | LOCKED);
        won.then(|| WordGuard {
            lock: self,
            word,
            data: PhantomData,
        })
    }

    /// Runs `work` under the lock.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.lock())
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> WordGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    #[cold]
    fn lock_contended(&self) -> WordGuard<'_, T> {
        let mut backoff = Backoff::default();
        loop {
            backoff.wait();
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
    }

    /// Reads the word before trying to swap it. A stale value would only cost another try, and
    /// those multiply beyond what loom can explore, so there a swap that always fails reads it.
    #[inline]
    fn peek(&self) -> u64 {
        if cfg!(unstall_loom) {
            let never = self.word.compare_exchange(u64::MAX, 0, Acquire, Acquire);
            return never.unwrap_err();
        }
        self.word.load(Acquire)
    }

    #[inline]
    fn replace(&self, old: u64, new: u64) -> bool {
        let swapped = self.word.compare_exchange(old, new, AcqRel, Relaxed);
        swapped.is_ok()
    }
}

impl<T> fmt::Debug for WordLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WordLock").field(&self.load()).finish()
    }
}

/// The held lock.
#[derive(Debug)]
pub struct WordGuard<'a, T> {
    lock: &'a WordLock<T>,
    /// The word that unlocking will publish.
    pub word: u64,
    /// Makes the guard `Sync` only if `T` is.
    data: PhantomData<&'a mut T>,
}

impl<T> WordGuard<'_, T> {
    /// Shows the new word to `load` before the lock is released.
    #[inline]
    pub fn publish(&self) {
        self.lock.word.store(self.word | LOCKED, Release);
    }
}

impl<T> Deref for WordGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        self.lock.data.with(|data| unsafe { &*data })
    }
}

impl<T> DerefMut for WordGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held, and this guard is borrowed exclusively.
        self.lock.data.with_mut(|data| unsafe { &mut *data })
    }
}

impl<T> Drop for WordGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.word.store(self.word, Release);
    }
}

/// Sleeps for about `length`, on a futex. `thread::sleep` is a system call that a sandbox need not
/// allow, and `thread::park_timeout` could swallow an `unpark` that was meant for user code.
pub fn nap(length: Duration) {
    if cfg!(unstall_loom) {
        return crate::thread::yield_now();
    }
    let lock = std::sync::Mutex::new(());
    if let Ok(guard) = lock.lock() {
        drop(std::sync::Condvar::new().wait_timeout(guard, length));
    };
}

/// Rounds of spins, with ever longer naps between the rounds.
#[derive(Default)]
struct Backoff {
    failures: u32,
}

impl Backoff {
    const ROUND: u32 = 12;
    /// A microsecond or two, even on the first failure. The winner then gets several operations done
    /// while the cache line is its own, which made a contended semaphore up to 3x faster.
    const SPIN: u32 = 64;
    const FIRST_NAP: Duration = Duration::from_micros(30);
    const NAP_DOUBLINGS: u32 = 5;

    #[cold]
    fn wait(&mut self) {
        let (round, step) = (self.failures / Self::ROUND, self.failures % Self::ROUND);
        self.failures = self.failures.wrapping_add(1);
        if cfg!(unstall_loom) {
            hint::spin_loop();
        } else if step == Self::ROUND - 1 {
            nap(Self::FIRST_NAP * (1 << round.min(Self::NAP_DOUBLINGS)));
        } else {
            (0..Self::SPIN).for_each(|_| hint::spin_loop());
        }
    }
}
