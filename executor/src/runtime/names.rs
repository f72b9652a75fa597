//! Task names. They live in the task's future and a table, so other tasks pay nothing for them.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll};

use crossbeam_utils::CachePadded;

use crate::{Handle, LocalSet, hooks};
use unstall_task::{Id, JoinHandle};

type Table = BTreeMap<Id, Arc<str>>;

fn table_for(id: Id) -> MutexGuard<'static, Table> {
    const SHARDS: usize = 16;
    static TABLES: [CachePadded<Mutex<Table>>; SHARDS] =
        [const { CachePadded::new(Mutex::new(Table::new())) }; SHARDS];
    let table = &TABLES[id.get() as usize % SHARDS];
    table.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn name_of(id: Id) -> Option<Arc<str>> {
    table_for(id).get(&id).cloned()
}

/// Shared by the task and its spawner, since the task may end before its id is known.
struct Name {
    text: Arc<str>,
    id: OnceLock<Id>,
}

impl Drop for Name {
    fn drop(&mut self) {
        if let Some(id) = self.id.get() {
            table_for(*id).remove(id);
        }
    }
}

pin_project_lite::pin_project! {
    struct Named<F> {
        #[pin]
        future: F,
        name: Option<Arc<Name>>,
    }
}

impl<F: Future> Future for Named<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        hooks::with_current(|hooks| {
            hooks
                .zip(this.name.as_ref())
                .map(|(hooks, name)| hooks.name(&name.text))
        });
        this.future.poll(cx)
    }
}

/// Spawns a task with a name, which stall reports, dumps and timelines then show.
///
/// ```
/// use unstall::task;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let task = task::Builder::new().name("checksum").spawn(async { 0x2a })?;
/// assert_eq!(task.await?, 42);
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// No method returns one. The signatures are those of tokio's unstable builder.
///
/// # Panics
///
/// Each method panics where the function of the same name does.
#[derive(Debug, Default)]
pub struct Builder<'a> {
    name: Option<&'a str>,
}

impl<'a> Builder<'a> {
    /// A builder with no name.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the task.
    pub fn name(&self, name: &'a str) -> Self {
        Self { name: Some(name) }
    }

    /// As [`spawn`](crate::spawn).
    #[track_caller]
    pub fn spawn<F>(self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        crate::box_if_large!(pin(future: F) => self.spawn_on(future, &Handle::current()))
    }

    /// As [`Handle::spawn`].
    #[track_caller]
    pub fn spawn_on<F>(self, future: F, handle: &Handle) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        crate::box_if_large!(pin(future: F) => {
            let (future, name) = self.attach(future);
            list(handle.spawn(future), name)
        })
    }

    /// As [`spawn_local`](crate::spawn_local).
    #[track_caller]
    pub fn spawn_local<F>(self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future<Output: 'static> + 'static,
    {
        crate::box_if_large!(pin(future: F) => {
            let (future, name) = self.attach(future);
            list(crate::spawn_local(future), name)
        })
    }

    /// As [`LocalSet::spawn_local`].
    #[track_caller]
    pub fn spawn_local_on<F>(self, future: F, set: &LocalSet) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future<Output: 'static> + 'static,
    {
        crate::box_if_large!(pin(future: F) => {
            let (future, name) = self.attach(future);
            list(set.spawn_local(future), name)
        })
    }

    /// As [`spawn_blocking`](crate::spawn_blocking).
    #[track_caller]
    pub fn spawn_blocking<F, R>(self, function: F) -> io::Result<JoinHandle<R>>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        crate::box_if_large!(new(function: F) => self.spawn_job(function, &Handle::current()))
    }

    /// As [`Handle::spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking_on<F, R>(self, function: F, handle: &Handle) -> io::Result<JoinHandle<R>>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        crate::box_if_large!(new(function: F) => self.spawn_job(function, handle))
    }

    #[track_caller]
    fn spawn_job<F, R>(self, function: F, handle: &Handle) -> io::Result<JoinHandle<R>>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        let (job, name) = self.attach(function);
        let job = move || {
            let Named {
                future: function,
                name: _kept,
            } = { job };
            function()
        };
        list(handle.spawn_blocking(job), name)
    }

    fn attach<F>(self, future: F) -> (Named<F>, Option<Arc<Name>>) {
        let name = self.name.map(|text| {
            Arc::new(Name {
                text: text.into(),
                id: OnceLock::new(),
            })
        });
        let kept = name.clone();
        (Named { future, name }, kept)
    }
}

fn list<T>(task: JoinHandle<T>, name: Option<Arc<Name>>) -> io::Result<JoinHandle<T>> {
    if let Some(name) = name {
        let id = *name.id.get_or_init(|| task.id());
        table_for(id).insert(id, Arc::clone(&name.text));
    }
    Ok(task)
}
