//! The tasks that shutdown could not otherwise find.
//!
//! A task joins a list at its first `Pending`. Until then a queue holds it, so a task that finishes
//! in one poll never takes this lock. A task also finds its scheduler through its list.

use std::panic::Location;
use std::sync::{Arc, Weak};
use std::task::Waker;

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::list::List;

use crate::cell::{Header, RawTask};
use crate::state::Woken;
use crate::{Id, Runnable};

/// Takes tasks that were woken on any thread.
pub trait Schedule: Send + Sync {
    /// Queues `task` on the calling thread if its scheduler runs here, and otherwise returns it. It
    /// is tried first, since it needs no reference to the scheduler.
    fn schedule_here(task: Runnable) -> Option<Runnable>
    where
        Self: Sized;

    /// Queues `task`, even during shutdown: the waker may hold a lock that the task's destructor
    /// takes, so it must not be the one to drop it. Runs no waker, but may return one to wake.
    #[must_use]
    fn schedule(self: Arc<Self>, task: Runnable) -> Option<Waker>;
}

/// The address of a scheduler, to tell whether a task belongs to the one on this thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home(usize);

impl Home {
    /// That of `scheduler`.
    #[inline]
    pub fn of<T: ?Sized>(scheduler: *const T) -> Self {
        Self(scheduler.addr())
    }
}

/// Tasks that have been pending, and the scheduler that they belong to.
pub struct TaskList {
    pub(crate) schedule_here: fn(Runnable) -> Option<Runnable>,
    scheduler: Weak<dyn Schedule>,
    /// The address of `scheduler`, which every wake compares.
    home: Home,
    members: CachePadded<Mutex<Members>>,
}

#[derive(Default)]
struct Members {
    tasks: List<Header>,
    closed: bool,
}

impl TaskList {
    /// An empty list.
    pub fn new<S: Schedule + 'static>(scheduler: Weak<S>) -> Arc<Self> {
        Arc::new(Self {
            schedule_here: S::schedule_here,
            home: Home::of(scheduler.as_ptr()),
            scheduler,
            members: CachePadded::default(),
        })
    }

    #[inline]
    pub(crate) fn home(&self) -> Home {
        self.home
    }

    pub(crate) fn scheduler(&self) -> Option<Arc<dyn Schedule>> {
        self.scheduler.upgrade()
    }

    /// False if the list is closed.
    ///
    /// # Safety
    ///
    /// The task must be in no list, and be removed before it completes.
    pub(crate) unsafe fn insert(&self, task: RawTask) -> bool {
        let mut members = self.members.lock();
        if !members.closed {
            // SAFETY: an unfinished task stays allocated.
            unsafe { members.tasks.push_back(task.0) };
        }
        !members.closed
    }

    /// # Safety
    ///
    /// The task must be in this list.
    pub(crate) unsafe fn remove(&self, task: RawTask) {
        // SAFETY: passed on from the caller.
        unsafe { self.members.lock().tasks.remove(task.0) };
    }

    /// Refuses new members and cancels the present ones. Returns those that were idle, for the
    /// caller to drop. The others are dropped by whoever has their `Runnable`.
    pub fn close(&self) -> Vec<Runnable> {
        let mut members = self.members.lock();
        members.closed = true;
        let tasks = members.tasks.iter().map(RawTask);
        let idle = tasks.filter(|task| task.header().state.cancel() == Woken::Schedule);
        idle.map(Runnable).collect()
    }

    /// Gives `f` each task's id and location, and whether it is queued or running, under the lock.
    pub fn for_each(&self, mut f: impl FnMut(Id, &'static Location<'static>, bool)) {
        for task in self.members.lock().tasks.iter().map(RawTask) {
            let header = task.header();
            f(header.id, header.location, header.state.is_scheduled());
        }
    }

    /// Whether it has no task.
    pub fn is_empty(&self) -> bool {
        self.members.lock().tasks.is_empty()
    }
}

impl std::fmt::Debug for TaskList {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TaskList").finish_non_exhaustive()
    }
}
