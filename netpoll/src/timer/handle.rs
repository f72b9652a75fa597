//! A single timer, as the future that waits for it holds it.

use std::cell::Cell;
use std::fmt;
use std::mem::ManuallyDrop;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::entry::{TimerEntry, TimerPhase, TimerState, set_state};
use super::queue::{Arming, TimerQueue};
use super::tick::Tick;

thread_local! {
    /// The reference that this thread's last timer held. The next timer nearly always wants the
    /// same queue, and taking it from here saves both changes of the reference count.
    static SPARE: Cell<Option<Arc<TimerQueue>>> = const { Cell::new(None) };
}

#[inline]
fn share(queue: &Arc<TimerQueue>) -> Arc<TimerQueue> {
    match SPARE.try_with(Cell::take) {
        Ok(Some(spare)) if Arc::ptr_eq(&spare, queue) => spare,
        _ => Arc::clone(queue),
    }
}

#[inline]
fn release(queue: Arc<TimerQueue>) {
    // Loom's threads share one real thread, and its objects must not outlive their model.
    if !cfg!(unstall_loom) {
        // While the thread exits there is no spare, and the reference is just dropped.
        let _ = SPARE.try_with(|spare| spare.set(Some(queue)));
    }
}

/// The timer's executor has shut down, so it will never fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimersClosed;

/// A timer. It allocates nothing, is armed by its first poll, and is cancelled by dropping it.
///
/// It never fires early. Its deadline is rounded up to a multiple of 1/64 ms, and by up to a
/// sixteenth of its length, but never past a whole millisecond.
pub struct Timer {
    queue: ManuallyDrop<Arc<TimerQueue>>,
    entry: TimerEntry,
}

// No user code runs while a timer or its queue is half changed.
impl UnwindSafe for Timer {}
impl RefUnwindSafe for Timer {}

impl Timer {
    /// A timer that ends `length` from now.
    #[inline]
    pub fn after(queue: &Arc<TimerQueue>, length: Duration) -> Self {
        Self::new(queue, queue.tick_after(length))
    }

    /// A timer that ends at `deadline`. Giving the time left until then can save a clock read.
    #[inline]
    pub fn at(queue: &Arc<TimerQueue>, deadline: Instant, left: Option<Duration>) -> Self {
        Self::new(queue, queue.tick_at(deadline, left))
    }

    #[inline]
    pub(super) fn new(queue: &Arc<TimerQueue>, deadline: Tick) -> Self {
        Self {
            queue: ManuallyDrop::new(share(queue)),
            entry: TimerEntry::new(deadline),
        }
    }

    /// Whether the timer has fired since it was last set.
    #[inline]
    pub fn has_fired(&self) -> bool {
        self.entry.state().phase == TimerPhase::Fired
    }

    /// Ready once the timer has fired. Until then `waker` replaces any earlier one.
    #[inline]
    pub fn poll(self: Pin<&mut Self>, waker: &Waker) -> Poll<Result<(), TimersClosed>> {
        self.poll_with(waker, || true)
    }

    /// As [`poll`](Self::poll). If that arms the timer and `may_be_due` says no, the clock is not
    /// read, and the poller fires the timer even if its deadline has just passed.
    #[inline]
    pub fn poll_with(
        self: Pin<&mut Self>,
        waker: &Waker,
        may_be_due: impl FnOnce() -> bool,
    ) -> Poll<Result<(), TimersClosed>> {
        let state = self.entry.state();
        match state.phase {
            TimerPhase::Fired => Poll::Ready(Ok(())),
            // SAFETY: `&mut self` is the owner, and the phase is `Awaited`.
            TimerPhase::Awaited if unsafe { self.entry.will_wake(waker) } => Poll::Pending,
            _ => self.register(state.deadline, waker, may_be_due()),
        }
    }

    fn register(
        self: Pin<&mut Self>,
        deadline: Tick,
        waker: &Waker,
        may_be_due: bool,
    ) -> Poll<Result<(), TimersClosed>> {
        match self.arm(deadline, Some(waker.clone()), may_be_due) {
            Arming::Linked => Poll::Pending,
            Arming::Due(_) => Poll::Ready(Ok(())),
            Arming::Closed(_) => Poll::Ready(Err(TimersClosed)),
        }
    }

    /// Arms the timer for `deadline`, whether or not it has fired. A task that is waiting for it
    /// goes on waiting, or is woken here if the deadline has passed.
    pub fn reset(self: Pin<&mut Self>, deadline: Instant) {
        let deadline = self.queue.tick_at(deadline, None);
        self.reset_to(deadline);
    }

    pub(super) fn reset_to(self: Pin<&mut Self>, deadline: Tick) {
        let state = self.entry.state();
        if state.phase.is_linked() && state.deadline == deadline {
            // A timeout that is pushed back for every message mostly stays in its millisecond.
            return;
        }
        if let Arming::Due(Some(waker)) | Arming::Closed(Some(waker)) =
            self.arm(deadline, None, true)
        {
            waker.wake();
        }
    }

    /// Like [`reset`](Self::reset) for a deadline that is `left` away, but a timer that is not
    /// armed stays so until its next poll.
    pub fn rewind(self: Pin<&mut Self>, deadline: Instant, left: Duration) {
        let deadline = self.queue.tick_at(deadline, Some(left));
        if self.entry.state().phase.is_linked() {
            self.reset_to(deadline);
        } else {
            set_state(
                self.entry.word(),
                TimerState::unlinked(TimerPhase::Idle, deadline),
            );
        }
    }

    #[inline]
    fn arm(self: Pin<&mut Self>, deadline: Tick, waker: Option<Waker>, may_be_due: bool) -> Arming {
        // SAFETY: the entry is ours, is pinned, knows only this queue, and is cancelled by `drop`.
        unsafe { self.queue.arm(&self.entry, deadline, waker, may_be_due) }
    }
}

impl Drop for Timer {
    #[inline]
    fn drop(&mut self) {
        let linked = self.entry.state().phase.is_linked();
        // SAFETY: the entry is ours and knows only this queue. Neither field is used again.
        let _waker = unsafe {
            let waker = linked.then(|| self.queue.cancel(&self.entry));
            release(ManuallyDrop::take(&mut self.queue));
            waker
        };
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = self.entry.state().phase;
        f.debug_struct("Timer").field("phase", &phase).finish()
    }
}
