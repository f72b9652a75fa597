//! The run queue of a scheduler that has one thread: a current-thread executor or a `LocalSet`.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{ProcCounters, poll};
use crate::scheduler::queue::SharedQueue;
use unstall_primitives::Scoped;
use unstall_primitives::unwind::OnDrop;
use unstall_task::{Home, Polled, Runnable, TaskList};

pub(crate) struct LocalQueue {
    home: Home,
    ready: RefCell<VecDeque<Runnable>>,
    /// Tasks that yielded. They wait until the main future and the poller have had a turn.
    yielded: RefCell<Vec<Runnable>>,
    until_remote: Cell<u32>,
    /// Whether [`run`](Self::run) is on the stack.
    running: Cell<bool>,
}

/// What a [`LocalQueue`] works with, which other threads can see.
pub(crate) struct SharedParts<'a> {
    /// The queue of tasks that other threads woke, and every how many polls it goes first.
    pub(crate) remote: &'a SharedQueue,
    pub(crate) remote_interval: u32,
    pub(crate) list: &'a Arc<TaskList>,
    pub(crate) counters: &'a ProcCounters,
}

impl LocalQueue {
    pub(crate) fn new(home: Home) -> Self {
        let (ready, yielded) = Default::default();
        Self {
            home,
            ready,
            yielded,
            until_remote: Cell::new(0),
            running: Cell::new(false),
        }
    }

    /// Queues `task` if it belongs to `queue`, and otherwise returns it.
    #[inline]
    pub(crate) fn offer(queue: Option<&Self>, home: Home, task: Runnable) -> Option<Runnable> {
        match queue {
            Some(queue) if queue.home == home => queue.push(task),
            _ => return Some(task),
        }
        None
    }

    /// As [`Schedule::schedule_here`](unstall_task::Schedule::schedule_here), for the queue in `slot`.
    #[inline]
    pub(super) fn schedule_here(slot: &Scoped<Self>, mut task: Runnable) -> Option<Runnable> {
        poll::note_queued(&mut task);
        slot.with(|queue| Self::offer(queue, task.home(), task))
    }

    #[inline]
    pub(crate) fn push(&self, task: Runnable) {
        self.ready.borrow_mut().push_back(task);
    }

    #[inline]
    fn pop(&self) -> Option<Runnable> {
        self.ready.borrow_mut().pop_front()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ready.borrow().is_empty() && self.yielded.borrow().is_empty()
    }

    /// Visits the queued tasks, if this is the queue of `home`.
    pub(crate) fn for_each(&self, home: Home, f: impl FnMut(&Runnable)) {
        if self.home == home {
            self.ready
                .borrow()
                .iter()
                .chain(&*self.yielded.borrow())
                .for_each(f);
        }
    }

    pub(crate) fn take_all(&self) -> impl Iterator<Item = Runnable> + use<> {
        self.ready.take().into_iter().chain(self.yielded.take())
    }

    pub(crate) fn shrink(&self) {
        drop(crate::upkeep::shrink(&mut self.ready.borrow_mut()));
        self.yielded.borrow_mut().shrink_to_fit();
    }

    /// Polls up to `limit` tasks.
    pub(crate) fn run(&self, parts: &SharedParts<'_>, limit: u32) {
        let outer = self.running.replace(true);
        let _restore = OnDrop(|| self.running.set(outer));
        self.ready
            .borrow_mut()
            .extend(self.yielded.borrow_mut().drain(..));
        for _ in 0..limit {
            let turn = self.until_remote.get() + 1;
            self.until_remote.set(if turn >= parts.remote_interval {
                0
            } else {
                turn
            });
            let first = (turn >= parts.remote_interval)
                .then(|| parts.remote.pop())
                .flatten();
            let Some(task) = first.or_else(|| self.pop()).or_else(|| parts.remote.pop()) else {
                return;
            };
            parts.counters.polls.add(1);
            match poll::run(task, parts.list, |_| {}) {
                Polled::Done => parts.counters.finished.add(1),
                Polled::Idle => {}
                Polled::Again(task) => self.yielded.borrow_mut().push(task),
            }
        }
    }

    /// Drops every task, on this thread. New ones must be going to the remote queue by now.
    pub(crate) fn shut_down(&self, parts: &SharedParts<'_>) {
        let mut tasks = parts.list.close();
        loop {
            tasks.extend(self.ready.take());
            tasks.extend(self.yielded.take());
            tasks.extend(parts.remote.close());
            parts.counters.finished.add(tasks.len() as u64);
            tasks.drain(..).for_each(poll::cancel);
            // A task that calls `process::exit` drops thread-locals, and never returns.
            if parts.list.is_empty() || self.running.get() {
                return;
            }
            // Another thread has woken a task and is about to queue it.
            unstall_primitives::nap(Duration::from_micros(20));
        }
    }
}
