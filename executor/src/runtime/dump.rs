//! A list of an executor's live tasks.
//!
//! No one place holds them all, since that would cost each spawn a lock. Those that have been
//! pending are in task lists. The others are in a queue, or in their first poll on some thread.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use unstall_task::{Id, Runnable, TaskList};

use super::inspect::{TaskLabel, site};
use super::{Handle, names};
use crate::hooks::TaskMeta;
use crate::scheduler::Scheduler;

/// The live tasks of an executor and of the `LocalSet`s polled in it, and its blocking jobs.
///
/// [`Handle::dump`] makes one. Its `Display` has a line for each group of tasks with the same state,
/// name and spawn location.
///
/// ```
/// use unstall::diagnostics::TaskState;
/// use unstall::{Handle, task};
///
/// # #[unstall::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let forever = std::future::pending::<()>();
/// task::Builder::new().name("listener").spawn(forever)?;
/// task::yield_now().await;
///
/// let dump = Handle::current().dump();
/// assert_eq!(dump.tasks[0].name.as_deref(), Some("listener"));
/// assert_eq!(dump.tasks[0].state, TaskState::Waiting);
/// assert!(dump.to_string().starts_with("1 task"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskDump {
    /// In the order of their ids.
    pub tasks: Vec<TaskInfo>,
    /// How many more are alive. They have never been polled, and only another thread can see them.
    pub unlisted: usize,
}

/// One task in a [`TaskDump`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskInfo {
    /// Its id.
    pub id: Id,
    /// The name that it was spawned with.
    pub name: Option<Arc<str>>,
    /// Where it was spawned.
    pub spawned_at: &'static Location<'static>,
    /// What it is doing.
    pub state: TaskState,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// A thread is polling it.
    Running,
    /// It is a `spawn_blocking` job that has started.
    Blocking,
    /// It is ready, and waits for its turn.
    Queued,
    /// It is a `spawn_blocking` job that waits for a thread.
    QueuedToBlock,
    /// It waits to be woken.
    Waiting,
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Blocking => "blocking",
            Self::Queued => "queued",
            Self::QueuedToBlock => "queued to block",
            Self::Waiting => "waiting",
        })
    }
}

impl fmt::Display for TaskDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = BTreeMap::new();
        for task in &self.tasks {
            let key = (task.state, task.spawned_at, task.name.as_deref());
            groups.entry(key).or_insert((task.id, 0)).1 += 1;
        }
        let total = self.tasks.len() + self.unlisted;
        write!(f, "{total} task{}", if total == 1 { "" } else { "s" })?;
        for ((state, location, name), (first, count)) in groups {
            write!(f, "\n    {state}: {}", TaskLabel(Some(first), name))?;
            if count > 1 {
                write!(f, " and {} more", count - 1)?;
            }
            write!(f, ", spawned at {}", site(location))?;
        }
        if self.unlisted > 0 {
            write!(f, "\n    not started: {}", self.unlisted)?;
        }
        Ok(())
    }
}

impl Handle {
    /// Lists the live tasks. They go on running meanwhile, so one that starts, ends or moves just
    /// then may be missed. It takes time in proportion to their number.
    pub fn dump(&self) -> TaskDump {
        let shared = self.shared();
        // A later sighting of a task says more than an earlier one.
        let mut tasks = BTreeMap::new();
        let mut see = |state, task: TaskMeta| {
            tasks.insert(task.id, (task.spawned_at, state));
            tasks.len()
        };
        let mut count = 0;
        let queued = |task: &Runnable| count = see(TaskState::Queued, TaskMeta::of(task));
        let running = match &self.0 {
            Scheduler::Multi(scheduler) => {
                scheduler.for_each_queued(queued);
                scheduler.running()
            }
            Scheduler::Single(scheduler) => {
                scheduler.for_each_queued(queued);
                Vec::new()
            }
        };
        let running = running.into_iter().map(|task| (TaskState::Running, task));
        for (state, task) in shared.lists().flat_map(|list| listed(list)).chain(running) {
            count = see(state, task);
        }
        // The rest are not counted among the executor's live tasks.
        let (mut own, [queued_jobs, jobs]) = (count, shared.blocking.jobs());
        let sets = shared.sets();
        let others = (sets.iter().flat_map(|list| listed(list)))
            .chain(
                queued_jobs
                    .into_iter()
                    .map(|job| (TaskState::QueuedToBlock, job)),
            )
            .chain(jobs.into_iter().map(|job| (TaskState::Blocking, job)));
        others.for_each(|(state, task)| count = see(state, task));
        let observed = shared.hooks().map(|hooks| hooks.observed());
        for task in observed.unwrap_or_default().running {
            let before = std::mem::replace(&mut count, see(TaskState::Running, task));
            own += count - before;
        }
        let describe = |(id, (spawned_at, state))| TaskInfo {
            id,
            name: names::name_of(id),
            spawned_at,
            state,
        };
        TaskDump {
            tasks: tasks.into_iter().map(describe).collect(),
            unlisted: self.metrics().num_alive_tasks().saturating_sub(own),
        }
    }
}

fn listed(list: &TaskList) -> Vec<(TaskState, TaskMeta)> {
    let mut tasks = Vec::new();
    list.for_each(|id, spawned_at, is_scheduled| {
        let state = if is_scheduled {
            TaskState::Queued
        } else {
            TaskState::Waiting
        };
        tasks.push((state, TaskMeta { id, spawned_at }));
    });
    tasks
}
