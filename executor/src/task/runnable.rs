//! The right to poll a task.

use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Waker};

use super::cell::RawTask;
use super::state::Completed;
use super::{Home, Id, TaskList, poll_clock, waker};
use crate::context;
use crate::diagnostics::{self, Stamp};
use crate::multi::Offence;

/// A task that is due to be polled. At most one exists for a task. Dropping it cancels the task.
pub(crate) struct Runnable(pub(super) RawTask);

/// How a poll ended.
pub(crate) enum Polled {
    /// The task finished or was cancelled.
    Done,
    /// It waits for a wake.
    Idle,
    /// It was woken meanwhile, and belongs at the back of a queue.
    Again(Runnable),
}

impl Runnable {
    #[inline]
    pub(crate) fn id(&self) -> Id {
        self.0.header().id
    }

    #[inline]
    pub(crate) fn location(&self) -> &'static Location<'static> {
        self.0.header().location
    }

    #[inline]
    pub(crate) fn offence(&self) -> Offence {
        // SAFETY: the field belongs to the `Runnable`.
        self.0.header().offence.with(|offence| unsafe { *offence })
    }

    #[inline]
    pub(crate) fn set_offence(&mut self, new: Offence) {
        // SAFETY: the field belongs to the `Runnable`.
        self.0
            .header()
            .offence
            .with_mut(|offence| unsafe { *offence = new });
    }

    /// The list that the task joined at its first `Pending`.
    #[inline]
    pub(super) fn list(&self) -> Option<&Arc<TaskList>> {
        // SAFETY: the field belongs to the `Runnable`, which writes it only through `&mut`.
        self.0
            .header()
            .list
            .with(|list| unsafe { (*list).as_ref() })
    }

    /// The scheduler of a task that was woken.
    #[inline]
    pub(crate) fn home(&self) -> Home {
        self.list().expect("an idle task is in a list").home()
    }

    /// Sends a task that was woken to its scheduler.
    pub(crate) fn schedule(mut self) {
        self.note_queued();
        if let Some(waker) = context::keep_on_this_thread(self).and_then(Self::send_home) {
            waker::wake_contained(waker);
        }
    }

    /// As [`schedule`](Self::schedule), but never to a queue of this thread. Returns the waker of
    /// whatever drives that scheduler, if it has one, for the caller to wake.
    #[must_use]
    pub(crate) fn send_home(self) -> Option<Waker> {
        match self.list().and_then(|list| list.scheduler()) {
            Some(scheduler) => scheduler.schedule(self),
            // A scheduler outlives its tasks unless a panic cut its shutdown short. This may be
            // the wrong thread to drop the future on.
            None => {
                std::mem::forget(self);
                None
            }
        }
    }

    /// Polls the task once. If it goes on, it joins `list` unless it is in one, and `pending` sees
    /// it before any other thread can.
    #[inline(always)]
    pub(crate) fn run(mut self, list: &Arc<TaskList>, pending: impl FnOnce(&mut Self)) -> Polled {
        if !self.0.header().state.begin_poll() {
            return Polled::Done;
        }
        let Some(woke_itself) = self.poll() else {
            ManuallyDrop::new(self).complete();
            return Polled::Done;
        };
        if self.list().is_none() && !self.join(list) {
            return Polled::Done;
        }
        pending(&mut self);
        // Once idle, another thread may finish and free the task, so nothing may point into it.
        let task = ManuallyDrop::new(self);
        if woke_itself || !task.0.header().state.go_idle() {
            return Polled::Again(ManuallyDrop::into_inner(task));
        }
        Polled::Idle
    }

    /// Runs a task that never returns `Pending`.
    pub(crate) fn run_once(mut self) {
        if self.0.header().state.begin_poll() && self.poll().is_none() {
            ManuallyDrop::new(self).complete();
        }
    }

    /// `None` if the future ended, otherwise whether it woke itself.
    #[inline(always)]
    fn poll(&mut self) -> Option<bool> {
        let raw = self.0;
        poll_clock::begin_poll();
        let waker = waker::borrowed(raw);
        let mut cx = Context::from_waker(&waker);
        // SAFETY: the `Runnable` has the stage, and is on a thread that may use it.
        let poll = move |cx: &mut Context<'_>| unsafe { (raw.header().vtable.poll)(raw.0, cx) };
        let (ended, woke_itself) = context::as_task(self.id(), || match self.is_observed() {
            false => poll(&mut cx),
            true => Self::observe(raw, &mut cx, poll),
        });
        (!ended).then_some(woke_itself)
    }

    /// Now and then, notes the time at which the task is queued.
    #[inline(always)]
    pub(crate) fn note_queued(&mut self) {
        context::with(|thread| {
            if !diagnostics::COMPILED_OUT && Stamp::is_due(&thread.until_sample) {
                self.replace_stamp(Stamp::take(&thread.until_sample));
            }
        });
    }

    #[inline(always)]
    pub(crate) fn replace_stamp(&mut self, new: Stamp) -> Stamp {
        // SAFETY: the field belongs to the `Runnable`.
        (self.0.header().queued).with_mut(|stamp| unsafe { stamp.replace(new) })
    }

    /// Whether the task was sampled or its thread has a recorder. One branch serves for both.
    #[inline(always)]
    fn is_observed(&self) -> bool {
        // SAFETY: the field belongs to the `Runnable`.
        let stamp = self.0.header().queued.with(|stamp| unsafe { *stamp });
        let recorder = context::with_recorder(|r| r.map_or(0, |r| std::ptr::from_ref(r).addr()));
        !diagnostics::COMPILED_OUT && stamp.bits() | recorder != 0
    }

    /// Runs the task's `code` where diagnostics see it. The caller has its `Runnable`, and passes
    /// only the pointer so that it can stay in a register.
    #[cold]
    #[inline(never)]
    fn observe<A, R>(raw: RawTask, argument: A, code: impl FnOnce(A) -> R) -> R {
        let mut task = ManuallyDrop::new(Self(raw));
        let queued = task.replace_stamp(Stamp::default());
        diagnostics::observed(task.id(), task.location(), queued, || code(argument))
    }

    /// False if the list is closed.
    fn join(&mut self, list: &Arc<TaskList>) -> bool {
        // SAFETY: the task is in no list, and `complete` takes it out before it can be freed.
        let joined = unsafe { list.insert(self.0) };
        if joined {
            // SAFETY: the field belongs to the `Runnable`.
            self.0
                .header()
                .list
                .with_mut(|own| unsafe { *own = Some(Arc::clone(list)) });
        }
        joined
    }

    /// Publishes the stored output. The `Runnable` must not be used or dropped afterwards.
    #[inline]
    fn complete(&mut self) {
        let raw = self.0;
        // SAFETY: the field belongs to the `Runnable`.
        if let Some(list) = raw.header().list.with_mut(|list| unsafe { (*list).take() }) {
            // SAFETY: `join` put the task in this list.
            unsafe { list.remove(raw) };
        }
        match raw.header().state.complete() {
            Completed::Nothing => {}
            Completed::WakeJoiner => {
                // SAFETY: `WAITER` was set at completion, so the waker is ours and the handle no
                // longer writes the slot. The task's own reference is ours too.
                let joiner = unsafe {
                    let joiner = raw.header().joiner.with(|parts| (*parts).into_waker());
                    raw.release();
                    joiner
                };
                waker::wake_contained(joiner);
            }
            // SAFETY: with no handle the stage is still ours, as is the task's own reference.
            Completed::DropOutput => unsafe {
                (raw.header().vtable.drop_output)(raw.0);
                raw.release();
            },
        }
    }
}

impl Drop for Runnable {
    fn drop(&mut self) {
        let raw = self.0;
        // SAFETY: the `Runnable` has the stage, and is on a thread that may use it.
        let cancel = |raw: RawTask| unsafe { (raw.header().vtable.cancel)(raw.0) };
        context::as_task(self.id(), || match self.is_observed() {
            false => cancel(raw),
            true => Self::observe(raw, raw, cancel),
        });
        self.complete();
    }
}
