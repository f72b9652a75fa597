//! What the calling thread is doing for an executor.

use std::cell::{Cell, RefCell};

use crate::coop::Budget;
use crate::diagnostics::Recorder;
use crate::handle::Handle;
use crate::local::LocalQueue;
use crate::multi::Worker;
use crate::scoped::Scoped;
use crate::task::{Id, Runnable};
use crate::teardown::Teardown;
use crate::unwind::OnDrop;
use crate::watch::Watch;

/// Has no destructor, so reaching it is one offset from the thread pointer.
pub(crate) struct ThreadContext {
    pub(crate) budget: Budget,
    task: Cell<Option<Id>>,
    /// The running task woke itself, which then needs no atomic operation.
    woke_itself: Cell<bool>,
    pub(crate) worker: Scoped<Worker>,
    /// Where this thread's polls are shown to sysmon.
    pub(crate) watch: Scoped<Watch>,
    /// Set if diagnostics time this thread's polls.
    pub(crate) recorder: Scoped<Recorder>,
    /// Tasks that this thread will queue before it samples the scheduling delay of one.
    pub(crate) until_sample: Cell<u32>,
    /// The queue of the current-thread executor that this thread drives.
    pub(crate) executor_queue: Scoped<LocalQueue>,
    /// The queue of the `LocalSet` that is being polled.
    pub(crate) set_queue: Scoped<LocalQueue>,
    /// The current-thread executor whose tasks this thread is dropping.
    pub(crate) teardown: Scoped<Teardown>,
    /// This thread runs tasks that no other thread can, so it must not block.
    pinned: Cell<bool>,
}

#[cfg(not(unstall_loom))]
const _: () = assert!(!std::mem::needs_drop::<ThreadContext>());

impl ThreadContext {
    const fn new() -> Self {
        Self {
            budget: Budget::new(),
            task: Cell::new(None),
            woke_itself: Cell::new(false),
            worker: Scoped::new(),
            watch: Scoped::new(),
            recorder: Scoped::new(),
            until_sample: Cell::new(0),
            executor_queue: Scoped::new(),
            set_queue: Scoped::new(),
            teardown: Scoped::new(),
            pinned: Cell::new(false),
        }
    }
}

/// The executor that free functions such as `spawn` use.
pub(crate) struct Entered {
    pub(crate) handle: RefCell<Option<Handle>>,
    /// How many enter guards are alive.
    pub(crate) depth: Cell<usize>,
}

per_thread! {
    static THREAD: ThreadContext = ThreadContext::new();
    pub(crate) static ENTERED: Entered = Entered { handle: RefCell::new(None), depth: Cell::new(0) };
}

#[inline(always)]
pub(crate) fn with<R>(f: impl FnOnce(&ThreadContext) -> R) -> R {
    // `LocalKey::with` is not inlined around a large closure, and then finds the key by a call.
    let thread = THREAD.with(std::ptr::from_ref);
    // SAFETY: a thread-local with no destructor lives as long as its thread, and the reference
    // cannot outlive `f`.
    f(unsafe { &*thread })
}

#[inline(always)]
pub(crate) fn with_worker<R>(f: impl FnOnce(Option<&Worker>) -> R) -> R {
    with(|thread| thread.worker.with(f))
}

#[inline(always)]
pub(crate) fn with_recorder<R>(f: impl FnOnce(Option<&Recorder>) -> R) -> R {
    with(|thread| thread.recorder.with(f))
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

/// Queues a woken task on this thread if its scheduler runs here, and otherwise returns it.
#[inline(always)]
pub(crate) fn keep_on_this_thread(task: Runnable) -> Option<Runnable> {
    let home = task.home();
    with(|thread| {
        let task = thread.worker.with(|worker| match worker {
            Some(worker) if worker.home() == home => worker.push_next(task, false),
            _ => Some(task),
        })?;
        let task = thread
            .executor_queue
            .with(|queue| LocalQueue::offer(queue, home, task))?;
        thread
            .set_queue
            .with(|queue| LocalQueue::offer(queue, home, task))
    })
}

pub(crate) fn is_pinned() -> bool {
    with(|thread| thread.pinned.get())
}

/// Runs `f` with blocking calls such as `block_on` refused.
pub(crate) fn pinned<R>(f: impl FnOnce() -> R) -> R {
    with(|thread| {
        let outer = thread.pinned.replace(true);
        let _restore = OnDrop(|| thread.pinned.set(outer));
        f()
    })
}
