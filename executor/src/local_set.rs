//! `!Send` tasks, which run inside a future that stays on one thread.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

#[cfg(not(unstall_loom))]
use atomic_waker::AtomicWaker;

use crate::handle::{ExecutorId, Handle};
use crate::local::{LocalQueue, Surroundings};
use crate::metrics::ProcCounters;
#[cfg(unstall_loom)]
use crate::model::AtomicWaker;
use crate::queue::SharedQueue;
use crate::task::{self, Home, JoinHandle, Runnable, Schedule, TaskList};
use crate::{Executor, context, coop, unwind};

/// Tasks polled before the set yields to whatever polls it.
const BATCH: u32 = 61;
const REMOTE_INTERVAL: u32 = 31;

/// Runs tasks that are not `Send`, on the thread that polls it.
///
/// Drive it with [`run_until`](Self::run_until), or await it to run every task to its end. Its
/// tasks cannot be handed to another thread, so one that blocks holds up the others. Dropping the
/// set drops its tasks.
pub struct LocalSet(Rc<Set>);

struct Set {
    id: ExecutorId,
    remote: Arc<Remote>,
    queue: LocalQueue,
    list: Arc<TaskList>,
    counters: ProcCounters,
    closed: Cell<bool>,
    /// The executor whose dumps list its tasks, and the count of its scavenges.
    host: Cell<Option<ExecutorId>>,
    scavenges: Cell<u64>,
}

/// The part that wakers on other threads reach.
#[derive(Default)]
struct Remote {
    queue: SharedQueue,
    waker: AtomicWaker,
}

impl Schedule for Remote {
    fn schedule(self: Arc<Self>, task: Runnable) -> Option<Waker> {
        self.queue.extend([task]);
        self.waker.take()
    }
}

per_thread! {
    static CURRENT: RefCell<Option<Rc<Set>>> = RefCell::new(None);
}

impl Set {
    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            remote: &self.remote.queue,
            remote_interval: REMOTE_INTERVAL,
            list: &self.list,
            counters: &self.counters,
        }
    }

    /// Takes part in the dumps and scavenges of the executor that polls the set.
    fn check_in(&self, host: &Handle) {
        let shared = host.shared();
        if self.host.replace(Some(shared.id)) != Some(shared.id) {
            shared.diagnostics.directory.add_set(&self.list);
        }
        if shared.upkeep.has_scavenged(&self.scavenges) {
            self.queue.shrink();
            self.remote.queue.shrink();
        }
    }

    #[track_caller]
    fn spawn<F: Future<Output: 'static> + 'static>(&self, future: F) -> JoinHandle<F::Output> {
        // SAFETY: a `Set` stays on its thread, and only it runs or drops what is in its queues.
        // It empties them, and its list, before it is freed.
        let (task, handle) = unsafe { task::create_local(future) };
        if !self.closed.get() {
            self.counters.spawned.add(1);
            let home = Home::of(Arc::as_ptr(&self.remote));
            let offer = |queue: Option<&LocalQueue>| LocalQueue::offer(queue, home, task);
            if let Some(task) = context::with(|thread| thread.set_queue.with(offer)) {
                self.queue.push(task);
                self.remote.waker.wake();
            }
        }
        handle
    }
}

impl LocalSet {
    /// An empty set.
    pub fn new() -> LocalSet {
        let remote = Arc::new(Remote::default());
        let home: Weak<Remote> = Arc::downgrade(&remote);
        Self(Rc::new(Set {
            id: ExecutorId::next(),
            queue: LocalQueue::new(Home::of(home.as_ptr())),
            list: TaskList::new(home),
            remote,
            counters: ProcCounters::default(),
            closed: Cell::new(false),
            host: Cell::new(None),
            scavenges: Cell::new(0),
        }))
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
        let set = &*self.0;
        let _entered = self.enter();
        let _ = Handle::try_with_current(|host| set.check_in(host));
        set.remote.waker.register(cx.waker());
        let turn = || {
            let result = main(cx);
            if result.is_pending() {
                set.queue.run(&set.surroundings(), BATCH);
            }
            result
        };
        let result =
            context::pinned(|| context::with(|thread| thread.set_queue.set(&set.queue, turn)));
        if !set.queue.is_empty() || !set.remote.queue.is_empty() {
            // The registered waker, too: after `main` is ready, another future may be driving.
            match result {
                Poll::Pending => cx.waker().wake_by_ref(),
                Poll::Ready(_) => set.remote.waker.wake(),
            }
        }
        result
    }
}

impl Future for LocalSet {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let _ = self.turn(cx, |_| Poll::<()>::Pending);
        let counters = &self.0.counters;
        if counters.spawned.get() == counters.finished.get() {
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
        self.0.closed.set(true);
        unwind::contain(|| drop(self.0.remote.waker.take()));
        let shut_down = || self.0.queue.shut_down(&self.0.surroundings());
        // As on tokio, the tasks' destructors may block unless async code drops the set.
        if coop::is_limited() {
            context::pinned(|| coop::without_budget(shut_down));
        } else {
            shut_down();
        }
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
/// # Panics
///
/// If there is neither on this thread.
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
