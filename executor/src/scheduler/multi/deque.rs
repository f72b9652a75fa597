//! A P's run queue: crossbeam's first-in, first-out deque.
//!
//! Use it under no lock. It shares crossbeam's epoch collector with the whole process, so a push,
//! pop or steal may run destructors that other crates deferred, and those may wake or spawn tasks.

#[cfg(not(unstall_loom))]
use crossbeam_deque as deque;

#[cfg(unstall_loom)]
use crate::models::deque;
use unstall_task::Runnable;

/// A steal takes half of a queue, up to this many tasks.
const MAX_STEAL: usize = 256;

/// The owner's end.
pub(super) struct RunQueue(deque::Worker<Runnable>);

/// Everybody else's end.
pub(crate) struct Stealer(deque::Stealer<Runnable>);

pub(super) fn new() -> (RunQueue, Stealer) {
    let queue = deque::Worker::new_fifo();
    let stealer = queue.stealer();
    (RunQueue(queue), Stealer(stealer))
}

impl RunQueue {
    #[inline]
    pub(super) fn push(&self, task: Runnable) {
        self.0.push(task);
    }

    #[inline]
    pub(super) fn pop(&self) -> Option<Runnable> {
        self.0.pop()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Stealer {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Moves half of the queue to `thief`, and returns one of those tasks. Also gives `None` after
    /// losing a race: a thread looks at every queue again before it sleeps.
    pub(super) fn steal_into(&self, thief: &RunQueue) -> Option<Runnable> {
        self.0
            .steal_batch_with_limit_and_pop(&thief.0, MAX_STEAL)
            .success()
    }
}
