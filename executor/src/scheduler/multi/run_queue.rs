//! A P's run queue, which alone decides the order of the tasks in it.
//!
//! | Part | Holds | Goes |
//! |---|---|---|
//! | Run-next | The task that the last poll woke, whose data is still in the cache | First, a few times in a row |
//! | Woken | Tasks that were spawned or woken, in that order | Next |
//! | Yielded | Tasks that were ready again when their poll ended | As [`YieldOrder`] says |
//!
//! The last two are crossbeam's first-in, first-out deques, which thieves can reach. Use them under no
//! lock. They share crossbeam's epoch collector with the whole process, so a push, pop or steal may run
//! destructors that other crates deferred, and those may wake or spawn tasks.

use std::sync::Arc;
use std::time::Duration;

#[cfg(not(unstall_loom))]
use crossbeam_deque as deque;
use crossbeam_utils::CachePadded;
use unstall_primitives::atomic::{AtomicBool, Ordering::Relaxed};
use unstall_sysmon::YieldOrder;
use unstall_sysmon::tuning::{MAX_BATCH, MAX_NEXT_STREAK};
use unstall_task::Runnable;

#[cfg(unstall_loom)]
use crate::models::deque;

/// The owner's end.
pub(super) struct RunQueue {
    next: Option<Runnable>,
    has_next: Arc<CachePadded<AtomicBool>>,
    /// Polls in a row that came from `next`.
    pub(super) streak: u32,
    woken: deque::Worker<Runnable>,
    yielded: deque::Worker<Runnable>,
    order: YieldOrder,
}

/// Everybody else's end.
pub(crate) struct Stealer {
    has_next: Arc<CachePadded<AtomicBool>>,
    woken: deque::Stealer<Runnable>,
    yielded: deque::Stealer<Runnable>,
}

pub(super) fn new() -> (RunQueue, Stealer) {
    let queue = RunQueue {
        next: None,
        has_next: Arc::default(),
        streak: 0,
        woken: deque::Worker::new_fifo(),
        yielded: deque::Worker::new_fifo(),
        order: YieldOrder::default(),
    };
    let stealer = Stealer {
        has_next: Arc::clone(&queue.has_next),
        woken: queue.woken.stealer(),
        yielded: queue.yielded.stealer(),
    };
    (queue, stealer)
}

impl RunQueue {
    /// Puts `task` in the run-next slot. True if that moved another to where thieves can see it.
    #[inline(always)]
    pub(super) fn push_next(&mut self, task: Runnable) -> bool {
        self.has_next.store(true, Relaxed);
        let displaced = self.next.replace(task);
        displaced.map(|task| self.woken.push(task)).is_some()
    }

    #[inline]
    pub(super) fn push_woken(&self, task: Runnable) {
        self.woken.push(task);
    }

    #[inline]
    pub(super) fn push_yielded(&self, task: Runnable) {
        self.yielded.push(task);
    }

    pub(super) fn has_only_yielded(&self) -> bool {
        self.next.is_none() && self.woken.is_empty() && !self.yielded.is_empty()
    }

    /// `now` is read only while there are both woken and yielded tasks.
    #[inline(always)]
    pub(super) fn pop(&mut self, now: impl Fn() -> Duration) -> Option<Runnable> {
        if let Some(task) = self.take_next() {
            if self.streak < MAX_NEXT_STREAK {
                self.streak += 1;
                return Some(task);
            }
            if self.is_empty() {
                return Some(task);
            }
            self.woken.push(task);
        }
        self.streak = 0;
        if self.yielded.is_empty() {
            self.order.note_none_yielded();
            return self.woken.pop();
        }
        if !self.woken.is_empty() {
            return self.pop_either(now);
        }
        self.order.note_unopposed(now);
        self.yielded.pop()
    }

    #[inline(never)]
    fn pop_either(&mut self, now: impl Fn() -> Duration) -> Option<Runnable> {
        // A thief may have emptied either since.
        let (woken, yielded) = (self.woken.len().max(1), self.yielded.len().max(1));
        let (first, second) = match self.order.woken_goes_next(woken, yielded, now) {
            true => (&self.woken, &self.yielded),
            false => (&self.yielded, &self.woken),
        };
        first.pop().or_else(|| second.pop())
    }

    #[inline(always)]
    fn take_next(&mut self) -> Option<Runnable> {
        let task = self.next.take()?;
        self.has_next.store(false, Relaxed);
        Some(task)
    }

    /// Puts the run-next task where thieves can see it, and says whether there was one.
    pub(super) fn demote_next(&mut self) -> bool {
        self.take_next().map(|task| self.woken.push(task)).is_some()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.next.is_none() && self.woken.is_empty() && self.yielded.is_empty()
    }

    /// Takes up to `limit` of the tasks that thieves can see, the oldest first.
    pub(super) fn take(&self, limit: usize) -> Vec<Runnable> {
        let pop = || self.woken.pop().or_else(|| self.yielded.pop());
        std::iter::from_fn(pop).take(limit).collect()
    }

    pub(super) fn drain(&mut self) -> Vec<Runnable> {
        self.demote_next();
        self.take(usize::MAX)
    }
}

impl Stealer {
    pub(super) fn woken(&self) -> usize {
        self.woken.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.woken.len() + self.yielded.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.woken.is_empty() && self.yielded.is_empty()
    }

    /// Whether any task waits for the owner, the one in run-next included.
    pub(super) fn has_backlog(&self) -> bool {
        self.has_next.load(Relaxed) || !self.is_empty()
    }

    /// Tasks that yield do not wait for each other, so they are always worth moving.
    pub(super) fn has_yielded(&self) -> bool {
        !self.yielded.is_empty()
    }

    /// Takes the oldest task. Also gives `None` after losing a race.
    pub(super) fn steal_one(&self) -> Option<Runnable> {
        let woken = self.woken.steal().success();
        woken.or_else(|| self.yielded.steal().success())
    }

    /// Moves half of one part to `thief`, and returns one of those tasks. Also gives `None` after
    /// losing a race: a thread looks at every queue again before it sleeps.
    pub(super) fn steal_half(&self, thief: &RunQueue) -> Option<Runnable> {
        let parts = [(&self.woken, &thief.woken), (&self.yielded, &thief.yielded)];
        let (from, to) = parts.into_iter().max_by_key(|(from, _)| from.len())?;
        from.steal_batch_with_limit_and_pop(to, MAX_BATCH).success()
    }
}
