//! A task's state word.
//!
//! | Bit | Meaning | Set by | Cleared by |
//! |---|---|---|---|
//! | `SCHEDULED` | A `Runnable` exists: the task is queued or being polled | the first waker | its runner |
//! | `NOTIFIED` | Woken while `SCHEDULED` | later wakers | its runner |
//! | `CANCELLED` | Drop the future instead of polling it | abort, shutdown | never |
//! | `COMPLETE` | The future is gone and the output is stored | its runner | never |
//! | `HANDLE` | The `JoinHandle` exists | spawn | the handle |
//! | `WAITER` | The join waker slot is full | the handle | the handle, before `COMPLETE` |
//!
//! The other bits count references: one for each waker and handle, and one for the unfinished task
//! itself. So waking and polling need not count, and starting a poll is a plain load.
//!
//! The stage (future or output) belongs to the runner until `COMPLETE`, then to the handle, or to
//! the runner still if there is no handle. Only the handle writes the waker slot, and only while
//! `WAITER` is clear. The waker in it passes to the runner if `WAITER` is set at completion.
//!
//! Every write is a read-modify-write with `Release`, and each reader that goes on to touch the
//! cell uses `Acquire`. A wake always writes, even if no bit changes, so that what the waker did
//! before is visible to the poll that follows.

use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const SCHEDULED: usize = 1;
const NOTIFIED: usize = 1 << 1;
const CANCELLED: usize = 1 << 2;
const COMPLETE: usize = 1 << 3;
const HANDLE: usize = 1 << 4;
const WAITER: usize = 1 << 5;
const REF: usize = 1 << 6;

pub(crate) struct StateWord(AtomicUsize);

/// What a waker does next.
#[derive(PartialEq)]
pub(crate) enum Woken {
    /// It now has the `Runnable`.
    Schedule,
    Nothing,
    /// It gave up the last reference.
    Free,
}

/// What a runner does after storing the output.
pub(crate) enum Completed {
    /// Its reference is gone, and the handle will find the output.
    Nothing,
    /// Take and wake the join waker, then release its reference.
    WakeJoiner,
    /// Drop the output, then release its reference.
    DropOutput,
}

/// The task as its handle sees it.
#[derive(PartialEq)]
pub(crate) enum JoinState {
    Complete,
    Awaited,
    Unawaited,
}

impl StateWord {
    /// A task with a `Runnable` and a `JoinHandle`.
    #[inline]
    pub(crate) fn new() -> Self {
        Self(AtomicUsize::new(SCHEDULED | HANDLE | (2 * REF)))
    }

    /// Applies `change` unless it declines, and returns the word that it saw.
    #[inline(always)]
    fn update(&self, change: impl FnMut(usize) -> Option<usize>) -> usize {
        let (Ok(seen) | Err(seen)) = self.0.fetch_update(AcqRel, Acquire, change);
        seen
    }

    #[inline(always)]
    fn notify(&self, extra: usize, released: usize) -> Woken {
        let seen = self.update(|word| {
            let bit = if word & SCHEDULED == 0 {
                SCHEDULED
            } else {
                NOTIFIED
            };
            Some((word | bit | extra) - released)
        });
        // A complete task stays `SCHEDULED`, so it is never scheduled again.
        if seen & SCHEDULED == 0 {
            Woken::Schedule
        } else if released != 0 && seen < 2 * REF {
            Woken::Free
        } else {
            Woken::Nothing
        }
    }

    #[inline]
    pub(crate) fn wake_by_ref(&self) -> Woken {
        self.notify(0, 0)
    }

    /// Wakes, and gives up one reference.
    #[inline]
    pub(crate) fn wake(&self) -> Woken {
        self.notify(0, REF)
    }

    pub(crate) fn cancel(&self) -> Woken {
        self.notify(CANCELLED, 0)
    }

    /// Forgets the wakes that the coming poll will serve. False if the task is cancelled.
    #[inline]
    pub(crate) fn begin_poll(&self) -> bool {
        let mut word = self.0.load(Acquire);
        if word & NOTIFIED != 0 {
            word = self.0.fetch_and(!NOTIFIED, AcqRel);
        }
        word & CANCELLED == 0
    }

    /// Gives up the `Runnable`. False, and it is kept, if a wake came during the poll.
    #[inline]
    pub(crate) fn go_idle(&self) -> bool {
        self.update(|word| (word & NOTIFIED == 0).then_some(word & !SCHEDULED)) & NOTIFIED == 0
    }

    #[inline]
    pub(crate) fn complete(&self) -> Completed {
        let seen = self.update(|word| match word & (HANDLE | WAITER) {
            // No handle or waker is left to read the word.
            _ if word < 2 * REF => None,
            HANDLE => Some((word | COMPLETE) - REF),
            _ => Some(word | COMPLETE),
        });
        match seen & (HANDLE | WAITER) {
            0 => Completed::DropOutput,
            HANDLE => Completed::Nothing,
            _ => Completed::WakeJoiner,
        }
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        self.0.load(Relaxed) & SCHEDULED != 0
    }

    #[inline]
    pub(crate) fn progress(&self) -> JoinState {
        match self.0.load(Acquire) {
            word if word & COMPLETE != 0 => JoinState::Complete,
            word if word & WAITER != 0 => JoinState::Awaited,
            _ => JoinState::Unawaited,
        }
    }

    /// Publishes the join waker slot, or takes it back. False if the task completed first.
    #[inline]
    pub(crate) fn toggle_waiter(&self) -> bool {
        self.update(|word| (word & COMPLETE == 0).then_some(word ^ WAITER)) & COMPLETE == 0
    }

    /// Gives up the handle, its reference and any claim on the output. False, with nothing given
    /// up, if the task completed first.
    #[inline]
    pub(crate) fn detach(&self) -> bool {
        let detached = |word| (word & !(HANDLE | WAITER)) - REF;
        self.update(|word| (word & COMPLETE == 0).then(|| detached(word))) & COMPLETE == 0
    }

    #[inline]
    pub(crate) fn retain(&self) {
        // Only leaked wakers get here, and wrapping round would free a task that is in use.
        if self.0.fetch_add(REF, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    /// Gives up one reference. True if it was the last.
    #[inline]
    pub(crate) fn release(&self) -> bool {
        self.0.load(Acquire) < 2 * REF || self.0.fetch_sub(REF, AcqRel) < 2 * REF
    }
}
