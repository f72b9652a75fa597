//! The right to poll a task.

use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Waker};

use crate::cell::RawTask;
use crate::context;
use crate::state::Completed;
use crate::{Home, Id, TaskList, poll_clock, waker};

/// A task that is due to be polled. At most one exists for a task. Dropping it cancels the task.
pub struct Runnable(pub(crate) RawTask);

/// Room in each task for its scheduler's own use. It starts as zeros.
#[derive(Clone, Copy, Debug, Default)]
pub struct Notes {
    /// Meant for a time.
    pub stamp: u32,
    /// Meant for what the task has done so far.
    pub history: u8,
}

/// How a poll ended.
#[derive(Debug)]
pub enum Polled {
    /// The task finished or was cancelled.
    Done,
    /// It waits for a wake.
    Idle,
    /// It was woken meanwhile, and belongs at the back of a queue.
    Again(Runnable),
}

impl Runnable {
    /// Its id.
    #[inline]
    pub fn id(&self) -> Id {
        self.0.header().id
    }

    /// Where it was spawned.
    #[inline]
    pub fn location(&self) -> &'static Location<'static> {
        self.0.header().location
    }

    /// A number that all tasks with this type of future and this spawn location share.
    #[inline]
    pub fn type_key(&self) -> usize {
        let header = self.0.header();
        std::ptr::from_ref(header.vtable).addr() ^ std::ptr::from_ref(header.location).addr()
    }

    /// What its scheduler has noted.
    #[inline(always)]
    pub fn notes(&self) -> Notes {
        // SAFETY: the field belongs to the `Runnable`.
        self.0.header().notes.with(|notes| unsafe { *notes })
    }

    /// Changes the notes.
    #[inline(always)]
    pub fn update_notes<R>(&mut self, change: impl FnOnce(&mut Notes) -> R) -> R {
        // SAFETY: the field belongs to the `Runnable`, which is borrowed exclusively.
        (self.0.header().notes).with_mut(|notes| change(unsafe { &mut *notes }))
    }

    /// The list that the task joined at its first `Pending`.
    #[inline]
    pub(crate) fn list(&self) -> Option<&Arc<TaskList>> {
        // SAFETY: the field belongs to the `Runnable`, which writes it only through `&mut`.
        self.0
            .header()
            .list
            .with(|list| unsafe { (*list).as_ref() })
    }

    /// The scheduler of a task that was woken.
    #[inline]
    pub fn home(&self) -> Home {
        self.list().expect("an idle task is in a list").home()
    }

    /// Sends a task that was woken to its scheduler.
    #[inline]
    pub fn schedule(self) {
        let schedule_here = self
            .list()
            .expect("an idle task is in a list")
            .schedule_here;
        if let Some(waker) = schedule_here(self).and_then(Self::send_home) {
            waker::wake_contained(waker);
        }
    }

    /// As [`schedule`](Self::schedule), but never to a queue of this thread. Returns the waker of
    /// whatever drives that scheduler, if it has one, for the caller to wake.
    #[must_use]
    pub fn send_home(self) -> Option<Waker> {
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
    pub fn run(mut self, list: &Arc<TaskList>, pending: impl FnOnce(&mut Self)) -> Polled {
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
    pub fn run_once(mut self) {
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
        let poll = || unsafe { (raw.header().vtable.poll)(raw.0, &mut cx) };
        let (ended, woke_itself) = context::as_task(self.id(), poll);
        (!ended).then_some(woke_itself)
    }

    /// False if the list is closed.
    #[inline]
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
        context::as_task(self.id(), || unsafe { (raw.header().vtable.cancel)(raw.0) });
        self.complete();
    }
}

impl std::fmt::Debug for Runnable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Runnable").field(&self.id()).finish()
    }
}
