//! The task that the calling thread is polling.

use std::cell::Cell;

use unstall_primitives::{per_thread, with_local};

use crate::Id;
use crate::coop::Budget;

pub(crate) struct ThreadContext {
    pub(crate) budget: Budget,
    task: Cell<Option<Id>>,
    /// The running task woke itself, which then needs no atomic operation.
    woke_itself: Cell<bool>,
}

per_thread! {
    static THREAD: ThreadContext = ThreadContext {
        budget: Budget::new(),
        task: Cell::new(None),
        woke_itself: Cell::new(false),
    };
}

#[inline(always)]
pub(crate) fn with<R>(f: impl FnOnce(&ThreadContext) -> R) -> R {
    with_local(&THREAD, f)
}

#[inline]
pub(crate) fn current_task() -> Option<Id> {
    with(|thread| thread.task.get())
}

/// Runs `f`, which must not unwind, as part of a task. Also returns whether the task woke itself.
#[inline(always)]
pub(crate) fn as_task<R>(id: Id, f: impl FnOnce() -> R) -> (R, bool) {
    with(|thread| {
        let outer = (
            thread.task.replace(Some(id)),
            thread.woke_itself.replace(false),
        );
        let result = f();
        thread.task.set(outer.0);
        (result, thread.woke_itself.replace(outer.1))
    })
}

/// If `id` is the running task, records that it must be polled again and returns true.
#[inline(always)]
pub(crate) fn note_self_wake(id: Id) -> bool {
    with(|thread| {
        let is_running = thread.task.get() == Some(id);
        if is_running {
            thread.woke_itself.set(true);
        }
        is_running
    })
}
