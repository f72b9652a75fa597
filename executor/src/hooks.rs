//! How an observer sees an executor's tasks and threads.
//!
//! An executor has at most one [`Hooks`], and needs none. Without it, each call site costs one branch.

use std::panic::Location;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use unstall_primitives::{Scoped, per_thread, with_local};
use unstall_task::{Id, Runnable};

/// Polls a future that is stored elsewhere, and says whether it has ended.
pub type Step<'a> = &'a mut dyn FnMut(&mut Context<'_>) -> bool;

/// Which task a hook is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskMeta {
    /// Its id.
    pub id: Id,
    /// Where it was spawned.
    pub spawned_at: &'static Location<'static>,
}

impl TaskMeta {
    /// Puts the two together.
    pub fn new(id: Id, spawned_at: &'static Location<'static>) -> Self {
        Self { id, spawned_at }
    }

    pub(crate) fn of(task: &Runnable) -> Self {
        Self {
            id: task.id(),
            spawned_at: task.location(),
        }
    }
}

/// What is done about a poll that holds up its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handoff {
    /// Its queue is about to go to another thread.
    Begun,
    /// That did not happen, since the poll ended first.
    Withdrawn,
    /// It keeps its queue, because a limit allows no more threads.
    Refused(unstall_sysmon::Limit),
}

/// What an observer knows, and the executor does not.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The tasks that are being polled.
    pub running: Vec<TaskMeta>,
    /// Stalls that were recorded.
    pub stalls: u64,
    /// Records of stalls that were dropped.
    pub stalls_dropped: u64,
}

/// Calls that an executor makes as it works. A method that is given a closure must call it exactly
/// once. Only `block_on` and `shut_down` may panic. `spawn_blocking` jobs are not reported.
#[allow(unused_variables, reason = "the defaults do nothing")]
pub trait Hooks: Send + Sync {
    /// A task has been made, and is about to be queued.
    fn spawn(&self, task: TaskMeta) {}

    /// Runs a task's code: one poll, or the destructor of a future that was cancelled.
    fn poll(&self, task: TaskMeta, poll: &mut dyn FnMut()) {
        poll();
    }

    /// That was the task's last `poll`.
    fn end(&self, task: TaskMeta) {}

    /// Something is done about the poll on `thread`, which is the kernel's id. Sysmon calls this, so
    /// it must be quick and run no user code.
    fn handoff(&self, thread: i32, handoff: Handoff) {}

    /// Whether to make the calls about spawns and polls at all.
    fn wants_tasks(&self) -> bool {
        true
    }

    /// The task that is being polled on this thread has a name.
    fn name(&self, name: &Arc<str>) {}

    /// Has the calling thread work as a worker.
    fn work(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Has `drive` run the future of a `block_on` that was called at `site`.
    fn block_on(&self, site: &'static Location<'static>, step: Step<'_>, drive: &dyn Fn(Step<'_>)) {
        drive(step);
    }

    /// Runs a call that is meant to block: a `block_in_place` at `site`, or else a wait.
    fn block(&self, site: Option<&'static Location<'static>>, call: &mut dyn FnMut()) {
        call();
    }

    /// For dumps and metrics.
    fn observed(&self) -> Observed {
        Observed::default()
    }

    /// The last step of shutdown. `join` waits for the threads, and returns how much time is left.
    fn shut_down(&self, join: &mut dyn FnMut() -> Option<Duration>) {
        join();
    }
}

per_thread! {
    /// The hooks that see the polls on this thread.
    static CURRENT: Scoped<dyn Hooks> = Scoped::new();
}

#[inline(always)]
pub(crate) fn with_current<R>(f: impl FnOnce(Option<&dyn Hooks>) -> R) -> R {
    with_local(&CURRENT, |current| {
        current.with(|hooks| f(hooks.map(|hooks| hooks as _)))
    })
}

/// Has `hooks` see the polls on this thread while `f` runs.
pub(crate) fn enter<R>(hooks: &Arc<dyn Hooks>, f: impl FnOnce() -> R) -> R {
    with_local(&CURRENT, |current| current.set(&**hooks, f))
}

/// Passes `f` to `hook`, in the form that a hook takes, and returns its result.
#[cold]
#[inline(never)]
pub(crate) fn through<R>(hook: impl FnOnce(&mut dyn FnMut()), f: impl FnOnce() -> R) -> R {
    let (mut f, mut result) = (Some(f), None);
    hook(&mut || result = f.take().map(|f| f()));
    result.expect("a hook calls its closure once")
}

/// Runs `f`, which is meant to block and so is no stall.
#[inline(always)]
pub(crate) fn block<R>(site: Option<&'static Location<'static>>, f: impl FnOnce() -> R) -> R {
    with_current(|hooks| match hooks {
        Some(hooks) => through(|call| hooks.block(site, call), f),
        None => f(),
    })
}
