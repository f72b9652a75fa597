//! A group of tasks that are joined in the order in which they finish.

mod finished;

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, panic};

use unstall_executor::{AbortHandle, Handle, Id, JoinError, JoinHandle, LocalSet, coop};

use finished::Finished;

/// An empty set keeps the memory for this many tasks, and gives back any more.
const RETAINED: usize = 16 * 1024;

/// Tasks with one output type, joined in the order in which they finish.
///
/// Dropping the set aborts the tasks that are still in it.
///
/// A finished task keeps its memory until it is joined, so a set that lives long must be joined as
/// it goes.
///
/// ```
/// use std::time::Duration;
/// use unstall::task::JoinSet;
/// use unstall::time;
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let mut mirrors = JoinSet::new();
///     for (name, delay) in [("far", 90), ("near", 10)] {
///         mirrors.spawn(async move {
///             time::sleep(Duration::from_millis(delay)).await;
///             name
///         });
///     }
///     assert_eq!(mirrors.join_next().await.unwrap()?, "near");
///
///     // Aborts the slower one.
///     drop(mirrors);
///     Ok(())
/// }
/// ```
pub struct JoinSet<T> {
    /// Indexed by the numbers that `finished` reports.
    slots: Vec<TaskSlot<T>>,
    /// The head of the list of vacant slots, which ends at `slots.len()`.
    vacant: usize,
    len: usize,
    finished: Finished,
}

enum TaskSlot<T> {
    Task(JoinHandle<T>),
    Vacant { next: usize },
}

impl<T> JoinSet<T> {
    /// Makes an empty set, without allocating.
    pub fn new() -> Self {
        Self {
            slots: Vec::new(),
            vacant: 0,
            len: 0,
            finished: Finished::new(),
        }
    }

    /// The number of tasks not yet joined, finished or not.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no task is left to join.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn abort_each(&self) {
        for slot in &self.slots {
            if let TaskSlot::Task(task) = slot {
                task.abort();
            }
        }
    }
}

impl<T: 'static> JoinSet<T> {
    /// Starts `task` on the current executor, as a member of the set.
    ///
    /// # Panics
    ///
    /// Outside an executor.
    #[track_caller]
    pub fn spawn<F>(&mut self, task: F) -> AbortHandle
    where
        F: Future<Output = T> + Send + 'static,
        T: Send,
    {
        self.adopt(unstall_executor::spawn(task))
    }

    /// Starts `task` on `handle`'s executor, as a member of the set.
    #[track_caller]
    pub fn spawn_on<F>(&mut self, task: F, handle: &Handle) -> AbortHandle
    where
        F: Future<Output = T> + Send + 'static,
        T: Send,
    {
        self.adopt(handle.spawn(task))
    }

    /// Starts `task`, which need not be `Send`, on this thread as a member of the set.
    ///
    /// # Panics
    ///
    /// Wherever [`spawn_local`](super::spawn_local) does.
    #[track_caller]
    pub fn spawn_local<F: Future<Output = T> + 'static>(&mut self, task: F) -> AbortHandle {
        self.adopt(unstall_executor::spawn_local(task))
    }

    /// Adds `task` to `local_set`, as a member of this set. It runs while `local_set` does.
    #[track_caller]
    pub fn spawn_local_on<F>(&mut self, task: F, local_set: &LocalSet) -> AbortHandle
    where
        F: Future<Output = T> + 'static,
    {
        self.adopt(local_set.spawn_local(task))
    }

    /// Runs `f` on the current executor's blocking pool, as a member of the set. Once it has
    /// started it cannot be aborted.
    ///
    /// # Panics
    ///
    /// Outside an executor.
    #[track_caller]
    pub fn spawn_blocking<F>(&mut self, f: F) -> AbortHandle
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send,
    {
        self.adopt(unstall_executor::spawn_blocking(f))
    }

    /// Like [`spawn_blocking`](Self::spawn_blocking), on `handle`'s executor.
    #[track_caller]
    pub fn spawn_blocking_on<F>(&mut self, f: F, handle: &Handle) -> AbortHandle
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send,
    {
        self.adopt(handle.spawn_blocking(f))
    }

    #[inline]
    fn adopt(&mut self, mut task: JoinHandle<T>) -> AbortHandle {
        let number = self.vacant;
        self.finished.lend_waker(number, |waker| {
            if task.set_waker(waker) {
                waker.wake_by_ref();
            }
        });
        let abort = task.abort_handle();
        if let Some(&TaskSlot::Vacant { next }) = self.slots.get(number) {
            self.slots[number] = TaskSlot::Task(task);
            self.vacant = next;
        } else {
            self.slots.push(TaskSlot::Task(task));
            self.vacant = self.slots.len();
        }
        self.len += 1;
        abort
    }

    /// Waits for a task to finish, and removes it. Yields `None` if the set is empty.
    ///
    /// A task that panicked or was aborted yields a [`JoinError`].
    ///
    /// ```
    /// use std::future;
    /// use unstall::task::JoinSet;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let mut tasks = JoinSet::new();
    /// tasks.spawn(future::pending::<()>()).abort();
    /// assert!(tasks.join_next().await.unwrap().unwrap_err().is_cancelled());
    /// assert!(tasks.join_next().await.is_none());
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: no task is removed unless it completes.
    pub async fn join_next(&mut self) -> Option<Result<T, JoinError>> {
        poll_fn(|cx| self.poll_join_next(cx)).await
    }

    /// Like [`join_next`](Self::join_next), with the task's id. An error has it too.
    pub async fn join_next_with_id(&mut self) -> Option<Result<(Id, T), JoinError>> {
        poll_fn(|cx| self.poll_join_next_with_id(cx)).await
    }

    /// Removes a task that has finished, if there is one.
    pub fn try_join_next(&mut self) -> Option<Result<T, JoinError>> {
        without_id(self.try_join_next_with_id())
    }

    /// Like [`try_join_next`](Self::try_join_next), with the task's id.
    pub fn try_join_next_with_id(&mut self) -> Option<Result<(Id, T), JoinError>> {
        let number = self.finished.front()?;
        let mut cx = Context::from_waker(Waker::noop());
        match coop::without_budget(|| self.poll_remove(number, &mut cx)) {
            Poll::Ready(outcome) => Some(outcome),
            Poll::Pending => unreachable!("only the budget can hold up a finished task"),
        }
    }

    /// The polling form of [`join_next`](Self::join_next). Only the latest waker is woken.
    #[inline]
    pub fn poll_join_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T, JoinError>>> {
        self.poll_join_next_with_id(cx).map(without_id)
    }

    /// The polling form of [`join_next_with_id`](Self::join_next_with_id).
    #[inline]
    pub fn poll_join_next_with_id(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<(Id, T), JoinError>>> {
        if self.is_empty() {
            return Poll::Ready(None);
        }
        let number = ready!(self.finished.poll_front(cx));
        self.poll_remove(number, cx).map(Some)
    }

    /// Takes the output of the task at the front of `finished`, if the budget allows.
    #[inline]
    fn poll_remove(
        &mut self,
        number: usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(Id, T), JoinError>> {
        let TaskSlot::Task(task) = &mut self.slots[number] else {
            unreachable!("a task finishes only once");
        };
        let id = task.id();
        let outcome = ready!(Pin::new(task).poll(cx));
        self.finished.pop();
        self.slots[number] = TaskSlot::Vacant { next: self.vacant };
        self.vacant = number;
        self.len -= 1;
        if self.len == 0 && self.slots.len() > RETAINED {
            self.detach_all();
        }
        Poll::Ready(outcome.map(|output| (id, output)))
    }

    /// Waits for every task, and yields their outputs in the order in which they finished.
    ///
    /// ```
    /// use unstall::task::JoinSet;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let tasks: JoinSet<_> =
    ///     (1..=3).map(|number| async move { number * 10 }).collect();
    /// let mut outputs = tasks.join_all().await;
    /// outputs.sort();
    /// assert_eq!(outputs, [10, 20, 30]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// As soon as a task panics or is aborted. The rest are then aborted.
    ///
    /// # Cancel safety
    ///
    /// Not cancel safe: it drops the set, which aborts the remaining tasks, and the outputs so far.
    pub async fn join_all(mut self) -> Vec<T> {
        let mut outputs = Vec::with_capacity(self.len);
        while let Some(outcome) = self.join_next().await {
            match outcome.map_err(JoinError::try_into_panic) {
                Ok(output) => outputs.push(output),
                Err(Ok(payload)) => panic::resume_unwind(payload),
                Err(Err(aborted)) => panic!("{aborted}"),
            }
        }
        outputs
    }

    /// Aborts every task and waits until all are gone, ignoring their outputs and panics.
    ///
    /// ```
    /// use std::future;
    /// use std::sync::Arc;
    /// use unstall::io::AsyncWriteExt;
    /// use unstall::task::JoinSet;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let resource = Arc::new(());
    /// let held = resource.clone();
    /// let mut tasks = JoinSet::new();
    /// tasks.spawn(async move {
    ///     let _held = held;
    ///     future::pending::<()>().await
    /// });
    ///
    /// tasks.shutdown().await;
    /// assert_eq!(Arc::strong_count(&resource), 1);
    /// # }
    /// ```
    pub async fn shutdown(&mut self) {
        self.abort_each();
        while self.join_next().await.is_some() {}
    }

    /// Aborts every task. They stay in the set until they are joined.
    pub fn abort_all(&mut self) {
        self.abort_each();
    }

    /// Empties the set and lets the tasks run on.
    pub fn detach_all(&mut self) {
        // A task that is finishing now may still report, so its number cannot be used again.
        let mut old = std::mem::take(self);
        self.finished = old.finished.successor();
        old.slots.clear();
    }
}

fn without_id<T>(next: Option<Result<(Id, T), JoinError>>) -> Option<Result<T, JoinError>> {
    Some(next?.map(|(_, output)| output))
}

impl<T> Drop for JoinSet<T> {
    fn drop(&mut self) {
        if !self.is_empty() {
            self.abort_each();
        }
    }
}

impl<T> Default for JoinSet<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for JoinSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinSet").field("len", &self.len).finish()
    }
}

/// [Spawns](JoinSet::spawn) each future.
impl<T: Send + 'static, F: Future<Output = T> + Send + 'static> Extend<F> for JoinSet<T> {
    #[track_caller]
    fn extend<I: IntoIterator<Item = F>>(&mut self, futures: I) {
        for future in futures {
            self.spawn(future);
        }
    }
}

/// [Spawns](JoinSet::spawn) each future.
impl<T: Send + 'static, F: Future<Output = T> + Send + 'static> FromIterator<F> for JoinSet<T> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = F>>(futures: I) -> Self {
        let mut set = Self::new();
        set.extend(futures);
        set
    }
}
