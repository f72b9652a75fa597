//! The handles that a spawn returns.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use unstall_primitives::waker::WakerParts;

use crate::cell::RawTask;
use crate::coop;
use crate::state::{JoinState, Woken};
use crate::{Id, JoinError, Runnable};

/// A future for a task's output.
///
/// The task runs whether or not this is awaited. Dropping the handle detaches the task, which runs
/// on, and whose output is then dropped. [`abort`](Self::abort) stops it.
///
/// ```
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let task = unstall::spawn(async { "17".parse::<u32>() });
/// // The outer `Result` is the task's, and the inner one is its output.
/// assert_eq!(task.await??, 17);
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// It yields a [`JoinError`] if the task panicked, was aborted, or was dropped at shutdown.
///
/// # Panics
///
/// If it is polled again after it has yielded the output.
///
/// # Cancel safety
///
/// Awaiting `&mut JoinHandle` is cancel safe: the output stays in the task until a poll returns it.
pub struct JoinHandle<T> {
    pub(crate) raw: RawTask,
    pub(crate) output: PhantomData<*const T>,
}

// SAFETY: the handle moves the output to its own thread, and never touches the future.
unsafe impl<T: Send> Send for JoinHandle<T> {}
// SAFETY: a shared handle does not reach the output.
unsafe impl<T: Send> Sync for JoinHandle<T> {}
impl<T> Unpin for JoinHandle<T> {}
impl<T> UnwindSafe for JoinHandle<T> {}
impl<T> RefUnwindSafe for JoinHandle<T> {}

impl RawTask {
    fn abort(self) {
        if self.header().state.cancel() == Woken::Schedule {
            Runnable(self).schedule();
        }
    }

    #[inline]
    fn is_finished(self) -> bool {
        self.header().state.progress() == JoinState::Complete
    }

    fn abort_handle(self) -> AbortHandle {
        self.header().state.retain();
        AbortHandle(self)
    }
}

impl<T> JoinHandle<T> {
    /// Asks the task's executor to drop it instead of polling it again. A poll in progress goes on,
    /// and so does a blocking job that has started.
    ///
    /// Await the handle to know that the task's destructors have run. A task that finished first still
    /// yields its output.
    pub fn abort(&self) {
        self.raw.abort();
    }

    /// Whether the task has returned, panicked or been dropped.
    pub fn is_finished(&self) -> bool {
        self.raw.is_finished()
    }

    /// A handle that can abort the task but not await it.
    #[must_use = "an abort handle does nothing until `abort` is called"]
    pub fn abort_handle(&self) -> AbortHandle {
        self.raw.abort_handle()
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        self.raw.header().id
    }

    /// Has `waker` woken when the task finishes, or returns true if it already has.
    #[doc(hidden)]
    #[inline]
    pub fn set_waker(&mut self, waker: &Waker) -> bool {
        match self.raw.header().state.progress() {
            JoinState::Complete => true,
            progress => replace_joiner(self.raw, progress, waker),
        }
    }
}

/// The waker slot as the handle last wrote it.
#[inline]
fn joiner(task: RawTask) -> WakerParts {
    // SAFETY: only the handle writes the slot, and only the handle calls this.
    task.header().joiner.with(|parts| unsafe { *parts })
}

/// True if the task completed first.
fn replace_joiner(task: RawTask, progress: JoinState, waker: &Waker) -> bool {
    let header = task.header();
    if progress == JoinState::Awaited {
        let old = joiner(task);
        if old == WakerParts::of(waker) {
            return false;
        }
        if !header.state.toggle_waiter() {
            return true;
        }
        // SAFETY: clearing `WAITER` before completion took the waker back.
        drop(unsafe { old.into_waker() });
    }
    let new = ManuallyDrop::new(waker.clone());
    // SAFETY: while `WAITER` is clear the runner does not read the slot.
    header
        .joiner
        .with_mut(|parts| unsafe { *parts = WakerParts::of(&new) });
    let complete = !header.state.toggle_waiter();
    if complete {
        drop(ManuallyDrop::into_inner(new));
    }
    complete
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let budget = ready!(coop::poll_proceed(cx));
        if !self.set_waker(cx.waker()) {
            return Poll::Pending;
        }
        budget.made_progress();
        let mut output = Poll::<Self::Output>::Pending;
        // SAFETY: the task is complete, so the stage is the handle's, and `T` is its output type.
        unsafe { (self.raw.header().vtable.take_output)(self.raw.0, (&raw mut output).cast()) };
        assert!(output.is_ready(), "JoinHandle polled after completion");
        output
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        let task = self.raw;
        let progress = task.header().state.progress();
        let waiting = (progress == JoinState::Awaited).then(|| joiner(task));
        if progress != JoinState::Complete && task.header().state.detach() {
            // SAFETY: detaching before completion took the waker back.
            drop(waiting.map(|parts| unsafe { parts.into_waker() }));
            return;
        }
        // SAFETY: the task is complete, so the stage is the handle's, as is one reference.
        unsafe {
            (task.header().vtable.drop_output)(task.0);
            task.release();
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle")
            .field("id", &self.id())
            .finish()
    }
}

/// Aborts a task, without the right to its output.
///
/// It can be cloned and sent to any thread. Dropping it does not affect the task.
///
/// ```
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let task = unstall::spawn(std::future::pending::<()>());
/// let stop = task.abort_handle();
/// std::thread::spawn(move || stop.abort());
/// assert!(task.await.unwrap_err().is_cancelled());
/// # Ok(()) }
/// ```
pub struct AbortHandle(RawTask);

impl UnwindSafe for AbortHandle {}
impl RefUnwindSafe for AbortHandle {}

impl AbortHandle {
    /// See [`JoinHandle::abort`].
    pub fn abort(&self) {
        self.0.abort();
    }

    /// Whether the task has returned, panicked or been dropped.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        self.0.header().id
    }
}

impl Clone for AbortHandle {
    fn clone(&self) -> Self {
        self.0.abort_handle()
    }
}

impl Drop for AbortHandle {
    fn drop(&mut self) {
        // SAFETY: the handle owns one reference.
        unsafe { self.0.release() };
    }
}

impl fmt::Debug for AbortHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AbortHandle")
            .field("id", &self.id())
            .finish()
    }
}
