//! A task's waker: a pointer to its cell that owns one reference.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::Runnable;
use crate::cell::RawTask;
use crate::state::Woken;
use unstall_primitives::unwind;

use crate::context;

/// A `static`, so that its address tells our wakers from foreign ones.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

/// A waker for the length of a poll, which borrows the task's own reference.
#[inline(always)]
pub(crate) fn borrowed(task: RawTask) -> ManuallyDrop<Waker> {
    // SAFETY: the functions below keep `RawWaker`'s contract, and this one is never dropped.
    ManuallyDrop::new(unsafe { Waker::new(task.0.as_ptr().cast(), &VTABLE) })
}

/// What a waker turned out to be.
#[derive(Debug)]
pub enum Wakeup {
    /// A task's, which the caller must now queue.
    Task(Runnable),
    /// A task's, and there is nothing more to do.
    Spent,
    /// Somebody else's, so waking it runs user code.
    Foreign(Waker),
}

/// Wakes any waker, and keeps a panic in its wake or its destructor from the caller.
#[inline]
pub fn wake_contained(waker: Waker) {
    match resolve(waker) {
        Wakeup::Task(task) => task.schedule(),
        Wakeup::Spent => {}
        // In two steps: a destructor that panics while its wake unwinds would abort.
        Wakeup::Foreign(waker) => {
            unwind::contain(|| waker.wake_by_ref());
            unwind::contain(|| drop(waker));
        }
    }
}

/// Wakes a task but leaves the queueing to the caller. Runs no user code.
#[inline]
pub fn resolve(waker: Waker) -> Wakeup {
    if !std::ptr::eq(waker.vtable(), &VTABLE) {
        return Wakeup::Foreign(waker);
    }
    // SAFETY: the waker is ours, and its reference passes to `consume`.
    unsafe { consume(task(ManuallyDrop::new(waker).data())) }.map_or(Wakeup::Spent, Wakeup::Task)
}

/// # Safety
///
/// `data` must come from a live waker with our vtable. The same goes for the four functions in it.
#[inline(always)]
unsafe fn task(data: *const ()) -> RawTask {
    // SAFETY: it was made from a `NonNull`.
    RawTask(unsafe { NonNull::new_unchecked(data.cast_mut().cast()) })
}

/// # Safety
///
/// The caller must own a reference, and not use it again.
#[inline(always)]
unsafe fn consume(task: RawTask) -> Option<Runnable> {
    match task.header().state.wake() {
        Woken::Schedule => return Some(Runnable(task)),
        // SAFETY: that was the last reference.
        Woken::Free => unsafe { task.free() },
        Woken::Nothing => {}
    }
    None
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: called through our vtable.
    unsafe { task(data) }.header().state.retain();
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: called through our vtable, with the waker's reference.
    if let Some(task) = unsafe { consume(task(data)) } {
        task.schedule();
    }
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: called through our vtable.
    let task = unsafe { task(data) };
    let header = task.header();
    if !context::note_self_wake(header.id) && header.state.wake_by_ref() == Woken::Schedule {
        Runnable(task).schedule();
    }
}

unsafe fn release(data: *const ()) {
    // SAFETY: called through our vtable, with the waker's reference.
    unsafe { task(data).release() };
}
