//! `!Send` tasks, which run inside a future that stays on one thread.

use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use unstall_primitives::per_thread;
use unstall_task::JoinHandle;

use super::{Executor, Handle};
use crate::config::ExecutorId;
use crate::scheduler::set::Set;

/// Runs tasks that are not `Send`, on the thread that polls it.
///
/// Drive it with [`run_until`](Self::run_until), or await it to run every task to its end. Its
/// tasks cannot be handed to another thread, so one that blocks holds up the others. Dropping the
/// set drops its tasks.
///
/// ```
/// use std::cell::RefCell;
/// use std::rc::Rc;
/// use unstall::task::LocalSet;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let words = Rc::new(RefCell::new(Vec::new()));
/// let set = LocalSet::new();
/// for word in ["one", "two"] {
///     let words = Rc::clone(&words);
///     set.spawn_local(async move { words.borrow_mut().push(word) });
/// }
/// assert!(words.borrow().is_empty());
/// set.await;
/// assert_eq!(words.borrow().len(), 2);
/// # Ok(()) }
/// ```
pub struct LocalSet(Rc<Set>);

per_thread! {
    static CURRENT: RefCell<Option<Rc<Set>>> = RefCell::new(None);
}

impl LocalSet {
    /// An empty set.
    pub fn new() -> LocalSet {
        Self(Rc::new(Set::new()))
    }

    /// Makes [`spawn_local`] use this set until the guard is dropped.
    pub fn enter(&self) -> LocalEnterGuard {
        let outer = CURRENT.try_with(|current| current.replace(Some(Rc::clone(&self.0))));
        LocalEnterGuard(outer.ok().flatten())
    }

    /// Adds a task, which starts when the set is next polled.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        crate::box_if_large!(pin(future: F) => self.0.spawn(future))
    }

    /// Blocks on [`run_until`](Self::run_until) in `rt`.
    ///
    /// # Panics
    ///
    /// As [`Executor::block_on`] does.
    #[track_caller]
    pub fn block_on<F: Future>(&self, rt: &Executor, future: F) -> F::Output {
        crate::box_if_large!(pin(future: F) => rt.block_on(self.run_until(future)))
    }

    /// Runs the set's tasks until `future` ends. Those that are left go on when it next runs.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe if `future` is. The tasks stay in the set.
    pub async fn run_until<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| self.turn(cx, |cx| future.as_mut().poll(cx))).await
    }

    /// Tells this set from every other, and from every executor.
    pub fn id(&self) -> ExecutorId {
        self.0.id
    }

    /// Polls `main`, and if that is pending, a batch of tasks.
    fn turn<T>(
        &self,
        cx: &mut Context<'_>,
        main: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let _entered = self.enter();
        self.0.turn(cx, main)
    }
}

impl Future for LocalSet {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let _ = self.turn(cx, |_| Poll::<()>::Pending);
        if self.0.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Default for LocalSet {
    fn default() -> LocalSet {
        Self::new()
    }
}

impl Drop for LocalSet {
    fn drop(&mut self) {
        let _entered = self.enter();
        self.0.shut_down();
    }
}

impl fmt::Debug for LocalSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalSet").finish()
    }
}

/// Ends a [`LocalSet::enter`] when dropped.
#[must_use = "the set is entered only while the guard lives"]
pub struct LocalEnterGuard(Option<Rc<Set>>);

impl Drop for LocalEnterGuard {
    fn drop(&mut self) {
        let _ = CURRENT.try_with(|current| current.replace(self.0.take()));
    }
}

impl fmt::Debug for LocalEnterGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalEnterGuard").finish()
    }
}

/// Starts a `!Send` task on the current [`LocalSet`] or [`LocalExecutor`](crate::LocalExecutor).
///
/// ```
/// use std::rc::Rc;
/// use unstall::task::{LocalSet, spawn_local};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let work = async { spawn_local(async { Rc::new("not Send") }).await };
/// assert_eq!(*LocalSet::new().run_until(work).await?, "not Send");
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// If there is neither on this thread. A task from [`spawn`](crate::spawn) is never in a set.
#[track_caller]
pub fn spawn_local<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future + 'static,
    F::Output: 'static,
{
    crate::box_if_large!(pin(future: F) => spawn_here(future))
}

#[track_caller]
fn spawn_here<F: Future<Output: 'static> + 'static>(future: F) -> JoinHandle<F::Output> {
    if let Ok(Some(set)) = CURRENT.try_with(|current| current.borrow().clone()) {
        return set.spawn(future);
    }
    let Some(handle) = Handle::try_current().ok().filter(Handle::is_local) else {
        panic!(
            "`spawn_local` called from outside of a `task::LocalSet` or `runtime::LocalRuntime`"
        );
    };
    handle.spawn_local(future)
}
