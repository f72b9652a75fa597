//! The layout of a task, and the operations that depend on its future's type.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll};

use unstall_primitives::UnsafeCell;
use unstall_primitives::list::{Linked, Links};
use unstall_primitives::unwind;
use unstall_primitives::waker::WakerParts;

use crate::state::StateWord;
use crate::{Id, JoinError, JoinHandle, Notes, Runnable, TaskList, cache};

/// The part of a task that is the same for every future. What a poll touches comes first.
#[repr(C)]
pub(crate) struct Header {
    pub(crate) state: StateWord,
    pub(crate) vtable: &'static Vtable,
    pub(crate) id: Id,
    pub(crate) location: &'static Location<'static>,
    /// The list that the task joined at its first `Pending`. Belongs to the `Runnable`.
    pub(crate) list: UnsafeCell<Option<Arc<TaskList>>>,
    /// Belongs to the `Runnable`.
    pub(crate) notes: UnsafeCell<Notes>,
    pub(crate) joiner: UnsafeCell<WakerParts>,
    /// Belongs to the list's lock.
    links: Links<Header>,
}

// SAFETY: `state` gives each cell in the header to one thread at a time.
unsafe impl Sync for Header {}

// SAFETY: always the same field.
unsafe impl Linked for Header {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

/// Each function needs a live cell of the right type, and the right to its stage.
pub(crate) struct Vtable {
    /// True if the future ended, and the output is stored.
    pub(crate) poll: unsafe fn(NonNull<Header>, &mut Context<'_>) -> bool,
    /// Drops the future and stores the error that says so.
    pub(crate) cancel: unsafe fn(NonNull<Header>),
    /// Moves the output to a `Poll<Result<T, JoinError>>` that holds `Pending`.
    pub(crate) take_output: unsafe fn(NonNull<Header>, *mut ()),
    pub(crate) drop_output: unsafe fn(NonNull<Header>),
    layout: Layout,
}

/// `repr(C)` keeps the tag out of the future's own bytes, to which the future may hold a `&mut`.
#[repr(C)]
enum Stage<F: Future> {
    Running(F),
    Finished(Result<F::Output, JoinError>),
    Taken,
}

#[repr(C)]
struct Cell<F: Future> {
    header: Header,
    stage: UnsafeCell<Stage<F>>,
}

/// Makes a task that may run on any thread.
#[inline(always)]
#[track_caller]
pub fn create<F>(future: F) -> (Runnable, JoinHandle<F::Output>)
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    // SAFETY: the future and its output are `Send`.
    unsafe { create_local(future) }
}

/// Makes a task.
///
/// # Safety
///
/// Unless the future and its output are `Send`, the task's `Runnable`s must be run or dropped only
/// on this thread.
#[inline(always)]
#[track_caller]
pub unsafe fn create_local<F>(future: F) -> (Runnable, JoinHandle<F::Output>)
where
    F: Future<Output: 'static> + 'static,
{
    let vtable = const {
        &Vtable {
            poll: Cell::<F>::poll,
            cancel: Cell::<F>::cancel,
            take_output: Cell::<F>::take_output,
            drop_output: Cell::<F>::drop_output,
            layout: Layout::new::<Cell<F>>(),
        }
    };
    let cell = cache::allocate(vtable.layout).cast::<Cell<F>>();
    let header = Header {
        state: StateWord::new(),
        vtable,
        id: Id::next(),
        location: Location::caller(),
        list: UnsafeCell::new(None),
        notes: UnsafeCell::new(Notes::default()),
        joiner: UnsafeCell::new(WakerParts::default()),
        links: Links::new(),
    };
    // SAFETY: the memory is fresh and has the cell's layout.
    unsafe {
        (&raw mut (*cell.as_ptr()).header).write(header);
        (&raw mut (*cell.as_ptr()).stage).write(UnsafeCell::new(Stage::Running(future)));
    }
    let raw = RawTask(cell.cast());
    (
        Runnable(raw),
        JoinHandle {
            raw,
            output: PhantomData,
        },
    )
}

impl<F: Future> Cell<F> {
    /// # Safety
    ///
    /// As for [`Vtable`].
    #[inline(always)]
    unsafe fn with_stage<R>(cell: NonNull<Header>, f: impl FnOnce(*mut Stage<F>, Id) -> R) -> R {
        // SAFETY: the header is the first field of a live `Cell<F>`.
        let cell = unsafe { cell.cast::<Self>().as_ref() };
        cell.stage.with_mut(|stage| f(stage, cell.header.id))
    }

    unsafe fn poll(cell: NonNull<Header>, cx: &mut Context<'_>) -> bool {
        let poll = |stage: *mut Stage<F>, id| {
            let poll = || {
                // Borrowed in here: a reference that the closure captured would outlive the drop below.
                // SAFETY: the caller has the stage.
                let Stage::Running(future) = (unsafe { &mut *stage }) else {
                    unreachable!("a finished task has no runnable");
                };
                // SAFETY: the future stays in the cell until it is dropped there.
                let future = unsafe { Pin::new_unchecked(future) };
                // SAFETY: the caller has the stage, and the poll is over when this runs.
                let clear = || unsafe { Self::clear(stage) }.unwrap_or_else(unwind::discard);
                // A destructor can tell from `thread::panicking` that its future failed.
                let on_panic = unwind::OnDrop(clear);
                let polled = future.poll(cx);
                std::mem::forget(on_panic);
                polled
            };
            let output = match catch_unwind(AssertUnwindSafe(poll)) {
                Ok(Poll::Pending) => return false,
                Ok(Poll::Ready(output)) => Ok(output),
                Err(panic) => Err(JoinError::panicked(id, panic)),
            };
            // SAFETY: the caller has the stage.
            unsafe { Self::finish(stage, id, output) };
            true
        };
        // SAFETY: passed on from the caller.
        unsafe { Self::with_stage(cell, poll) }
    }

    unsafe fn cancel(cell: NonNull<Header>) {
        // SAFETY: passed on from the caller.
        unsafe {
            Self::with_stage(cell, |stage, id| {
                Self::finish(stage, id, Err(JoinError::cancelled(id)));
            });
        }
    }

    /// Drops the future, if it is still there, and returns its destructor's panic.
    ///
    /// # Safety
    ///
    /// The caller must have the stage.
    #[inline]
    unsafe fn clear(stage: *mut Stage<F>) -> std::thread::Result<()> {
        // SAFETY: the stage is ours, and is overwritten whether or not the drop panics.
        unsafe {
            let dropped = catch_unwind(AssertUnwindSafe(|| stage.drop_in_place()));
            stage.write(Stage::Taken);
            dropped
        }
    }

    /// Replaces the future with `output`, or with the panic of the future's destructor.
    ///
    /// # Safety
    ///
    /// The caller must have the stage.
    #[inline]
    unsafe fn finish(stage: *mut Stage<F>, id: Id, mut output: Result<F::Output, JoinError>) {
        // SAFETY: passed on from the caller.
        if let Err(panic) = unsafe { Self::clear(stage) } {
            let replaced = std::mem::replace(&mut output, Err(JoinError::panicked(id, panic)));
            unwind::contain(|| drop(replaced));
        }
        // SAFETY: the stage is ours, and holds nothing to drop.
        unsafe { stage.write(Stage::Finished(output)) };
    }

    unsafe fn take_output(cell: NonNull<Header>, into: *mut ()) {
        // SAFETY: the caller has the stage, which holds no pinned future any more, and `into`
        // has this type.
        unsafe {
            Self::with_stage(cell, |stage, _| {
                if let Stage::Finished(output) = &*stage {
                    into.cast::<Poll<Result<_, _>>>()
                        .write(Poll::Ready(std::ptr::read(output)));
                    stage.write(Stage::Taken);
                }
            });
        }
    }

    unsafe fn drop_output(cell: NonNull<Header>) {
        let drop_output = |stage: *mut Stage<F>, id| {
            // SAFETY: the caller has the stage.
            let has_destructor = match unsafe { &*stage } {
                Stage::Finished(output) => output.is_err() || std::mem::needs_drop::<F::Output>(),
                _ => false,
            };
            if has_destructor {
                // SAFETY: the caller has the stage.
                let clear = || unsafe { Self::clear(stage) }.unwrap_or_else(unwind::discard);
                crate::context::as_task(id, clear);
            }
        };
        // SAFETY: passed on from the caller.
        unsafe { Self::with_stage(cell, drop_output) }
    }
}

/// A pointer to a cell. Whoever holds one also holds a reference that keeps the cell allocated.
#[derive(Clone, Copy)]
pub(crate) struct RawTask(pub(crate) NonNull<Header>);

// SAFETY: only the stage may be `!Send`, and the types that reach it have their own bounds.
unsafe impl Send for RawTask {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawTask {}

impl RawTask {
    #[inline(always)]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: the holder's reference keeps the cell allocated.
        unsafe { self.0.as_ref() }
    }

    /// # Safety
    ///
    /// The caller must own a reference, and not use the task again.
    #[inline]
    pub(crate) unsafe fn release(self) {
        if self.header().state.release() {
            // SAFETY: that was the last reference.
            unsafe { self.free() };
        }
    }

    /// # Safety
    ///
    /// No reference may be left. By then the stage, the list and the join waker are all empty.
    #[inline]
    pub(crate) unsafe fn free(self) {
        let layout = self.header().vtable.layout;
        // Nothing, except that loom checks that every other access came before.
        self.header().joiner.with_mut(|_| {});
        self.header().list.with_mut(|_| {});
        // SAFETY: the cell came from `allocate` with this layout, and nothing points to it.
        unsafe { cache::deallocate(self.0.cast(), layout) };
    }
}
