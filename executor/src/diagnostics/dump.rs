//! A list of an executor's live tasks.
//!
//! No one place holds them all, since that would cost each spawn a lock. Those that have been
//! pending are in task lists. The others are in a queue, or in their first poll on some thread.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use unstall_primitives::Mutex;

use super::frames::site;
use super::names;
use super::recorder::Activity;
use super::stall::Who;
use crate::context;
use crate::handle::{Flavor, Handle};
use crate::task::{Id, Runnable, TaskList};
use crate::watch::Watch;

/// The live tasks of an executor and of the `LocalSet`s polled in it, and its blocking jobs. Its
/// `Display` has a line for each group of alike tasks.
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
            write!(f, "\n    {state}: {}", Who(Some(first), name))?;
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

/// A thread that shows what it is polling.
pub(crate) trait Watched: Send + Sync {
    fn watch(&self) -> &Watch;
}

impl Watched for Watch {
    fn watch(&self) -> &Watch {
        self
    }
}

/// Where tasks are that the scheduler itself has no hold on.
#[derive(Default)]
pub(crate) struct Directory {
    /// Each with whether it is in the blocking pool.
    threads: Mutex<Vec<(Weak<dyn Watched>, bool)>>,
    sets: Mutex<Vec<Weak<TaskList>>>,
    /// Calls of `block_on` in progress, if threads have recorders.
    pub(super) blocked_on: AtomicUsize,
}

/// Forgets dead entries only when the list would grow, so that adding stays cheap.
fn add<T>(list: &Mutex<Vec<T>>, entry: T, is_alive: impl FnMut(&T) -> bool) {
    let mut list = list.lock();
    if list.len() == list.capacity() {
        list.retain(is_alive);
        let alive = list.len();
        list.reserve(alive);
    }
    list.push(entry);
}

impl Directory {
    pub(crate) fn add_thread<W: Watched + 'static>(&self, thread: &Arc<W>, in_pool: bool) {
        let thread: Weak<W> = Arc::downgrade(thread);
        add(&self.threads, (thread, in_pool), |(thread, _)| {
            thread.strong_count() > 0
        });
    }

    pub(crate) fn add_set(&self, list: &Arc<TaskList>) {
        add(&self.sets, Arc::downgrade(list), |list| {
            list.strong_count() > 0
        });
    }
}

impl Handle {
    /// Lists the live tasks. They go on running meanwhile, so one that starts, ends or moves just
    /// then may be missed. It takes time in proportion to their number.
    pub fn dump(&self) -> TaskDump {
        let shared = self.shared();
        let directory = &shared.diagnostics.directory;
        // A later sighting of a task says more than an earlier one.
        let mut seen = Vec::new();
        let mut queued =
            |task: &Runnable| seen.push((task.id(), task.location(), TaskState::Queued));
        match &self.0 {
            Flavor::Multi(scheduler) => scheduler.for_each_queued(&mut queued),
            Flavor::Single(scheduler) => {
                shared.global.for_each(&mut queued);
                let home = crate::task::Home::of(&**scheduler);
                context::with(|thread| {
                    thread
                        .executor_queue
                        .with(|own| own.map(|own| own.for_each(home, &mut queued)))
                });
            }
        }
        let listed = |list: &TaskList, seen: &mut Vec<_>| {
            list.for_each(|id, location, scheduled| {
                let state = if scheduled {
                    TaskState::Queued
                } else {
                    TaskState::Waiting
                };
                seen.push((id, location, state));
            });
        };
        shared.lists().for_each(|list| listed(list, &mut seen));
        let threads = directory.threads.lock().clone();
        let mut jobs = Vec::new();
        shared
            .blocking
            .for_each_queued(|job| jobs.push((job.id(), job.location(), TaskState::QueuedToBlock)));
        for (thread, in_pool) in threads {
            match thread.upgrade().and_then(|thread| thread.watch().task()) {
                Some((id, location)) if in_pool => jobs.push((id, location, TaskState::Blocking)),
                Some((id, location)) => seen.push((id, location, TaskState::Running)),
                None => {}
            }
        }
        let mut tasks = BTreeMap::new();
        let merge = |tasks: &mut BTreeMap<_, _>, seen: Vec<_>| {
            tasks.extend(
                seen.into_iter()
                    .map(|(id, location, state)| (id, (location, state))),
            );
        };
        merge(&mut tasks, seen);
        let mut own = tasks.len();
        let sets = directory.sets.lock().clone();
        for list in sets.iter().filter_map(Weak::upgrade) {
            listed(&list, &mut jobs);
        }
        merge(&mut tasks, jobs);
        let recorders = shared
            .diagnostics
            .observer
            .get()
            .map(|observer| observer.recorders());
        for recorder in recorders.unwrap_or_default() {
            if let Activity::Poll(subject) = recorder.activity().0 {
                let running = (subject.location, TaskState::Running);
                own += usize::from(
                    subject
                        .task
                        .is_some_and(|id| tasks.insert(id, running).is_none()),
                );
            }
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
