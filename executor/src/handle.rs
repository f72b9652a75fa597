//! A reference to an executor, and the one that a thread has entered.

use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{error, fmt};

use crate::blocking::{Call, Job};
use crate::config::{self, BuildError};
use crate::context::{self, ENTERED};
use crate::metrics::RuntimeMetrics;
use crate::multi::Multi;
use crate::shared::Shared;
use crate::single::Single;
use crate::task::{self, JoinHandle, Runnable};
use crate::{diagnostics, park};

/// Reaches an executor from any thread. It does not keep the executor running: after shutdown, a
/// task spawned through it is cancelled at once.
#[derive(Clone)]
pub struct Handle(pub(crate) Flavor);

#[derive(Clone)]
pub(crate) enum Flavor {
    Multi(Arc<Multi>),
    Single(Arc<Single>),
}

impl UnwindSafe for Handle {}
impl RefUnwindSafe for Handle {}

/// How an executor runs its tasks.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuntimeFlavor {
    /// On the thread that is inside `block_on`.
    CurrentThread,
    /// On worker threads, with handoff.
    MultiThread,
}

/// Tells executors and `LocalSet`s apart.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct ExecutorId(NonZeroU64);

impl ExecutorId {
    pub(crate) fn next() -> Self {
        static USED: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(USED.fetch_add(1, Relaxed)))
    }

    pub(crate) fn get(self) -> u64 {
        self.0.get()
    }
}

impl fmt::Display for ExecutorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Handle {
    /// The executor that this thread runs for, or has entered.
    ///
    /// # Panics
    ///
    /// If there is none.
    #[track_caller]
    pub fn current() -> Self {
        Self::with_current(Self::clone)
    }

    /// As [`current`](Self::current), with an error for a panic.
    pub fn try_current() -> Result<Self, TryCurrentError> {
        Self::try_with_current(Self::clone)
    }

    /// `f` must not enter an executor, so it must run no user code.
    #[inline(always)]
    pub(crate) fn try_with_current<R>(f: impl FnOnce(&Self) -> R) -> Result<R, TryCurrentError> {
        match ENTERED.try_with(|entered| entered.handle.borrow().as_ref().map(f)) {
            Ok(Some(result)) => Ok(result),
            Ok(None) => Err(TryCurrentError {
                thread_is_exiting: false,
            }),
            Err(_) => Err(TryCurrentError {
                thread_is_exiting: true,
            }),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn with_current<R>(f: impl FnOnce(&Self) -> R) -> R {
        match Self::try_with_current(f) {
            Ok(result) => result,
            Err(error) => panic!("{error}"),
        }
    }

    /// Makes this the executor for `spawn`, sockets and timers on this thread, while the guard
    /// lives. Guards must be dropped in reverse order, or they panic.
    pub fn enter(&self) -> EnterGuard<'_> {
        let entered = ENTERED.try_with(|entered| {
            entered.depth.set(entered.depth.get() + 1);
            (
                entered.handle.replace(Some(self.clone())),
                entered.depth.get(),
            )
        });
        let (outer, depth) = entered.unwrap_or_default();
        EnterGuard {
            _entry: Entry { outer, depth },
            stays: PhantomData,
        }
    }

    /// Starts a task. It runs whether or not the handle is awaited.
    #[track_caller]
    #[inline]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (task, handle) = crate::box_if_large!(pin(future: F) => task::create(future));
        drop(self.queue(task));
        handle
    }

    /// Queues a new task, or returns it if the executor has shut down.
    pub(crate) fn queue(&self, task: Runnable) -> Option<Runnable> {
        match &self.0 {
            Flavor::Multi(scheduler) => scheduler.spawn(task),
            Flavor::Single(scheduler) => scheduler.spawn(task),
        }
    }

    /// Runs `func` on a thread that is meant for blocking. Past the limit on those, it queues.
    #[track_caller]
    pub fn spawn_blocking<F, R>(&self, func: F) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        crate::box_if_large!(new(func: F) => self.spawn_job(func, false))
    }

    #[track_caller]
    pub(crate) fn spawn_job<F, R>(&self, func: F, mandatory: bool) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        let (mut task, handle) = task::create(Call(Some(func)));
        // A wait for the pool is no scheduling delay.
        task.replace_stamp(diagnostics::Stamp::default());
        self.shared().blocking.submit(self, Job { task, mandatory });
        handle
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(&self.0, Flavor::Single(scheduler) if scheduler.owner.is_some())
    }

    #[track_caller]
    pub(crate) fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: 'static> + 'static,
    {
        let here = Some(std::thread::current().id());
        assert!(
            matches!(&self.0, Flavor::Single(scheduler) if scheduler.owner == here),
            "Local tasks can only be spawned on a LocalRuntime from the thread the runtime was \
             created on"
        );
        // SAFETY: only the `LocalExecutor` runs or drops these tasks, and it cannot leave this
        // thread.
        let (task, handle) = unsafe { task::create_local(future) };
        drop(self.queue(task));
        handle
    }

    /// Blocks this thread on `future`, with the executor entered. In a task, another thread takes
    /// over the P meanwhile. This does not drive a current-thread executor: its tasks, sockets and
    /// timers need a thread inside [`Executor::block_on`](crate::Executor::block_on).
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        crate::box_if_large!(pin(future: F) => self.run_to_end(future))
    }

    #[track_caller]
    fn run_to_end<F: Future>(&self, future: F) -> F::Output {
        let _entered = self.enter_to_block();
        let site = Location::caller();
        park::erased(future, |step| {
            diagnostics::block_on(self, site, step, &park::block_on)
        })
    }

    #[track_caller]
    pub(crate) fn enter_to_block(&self) -> EnterGuard<'_> {
        assert!(
            !context::is_pinned(),
            // Programs match on tokio's wording, so it comes first.
            "Cannot start a runtime from within a runtime. This happens because a function (like \
             `block_on`) attempted to block the current thread while the thread is being used to \
             drive asynchronous tasks. If you are in an async function, use `.await` on the future \
             instead of blocking on it. (This thread is driving a current-thread executor or a \
             LocalSet. In a task of a multi-threaded executor the call works.)"
        );
        self.enter()
    }

    /// Changes the number of Ps. Queued tasks and timers move to the Ps that remain. From then on
    /// the number no longer follows the CPUs.
    ///
    /// # Errors
    ///
    /// If `procs` is 0 or over 1,024, or anything but 1 for a current-thread executor.
    pub fn set_procs(&self, procs: usize) -> Result<(), BuildError> {
        config::check_procs("procs", procs, self.runtime_flavor())?;
        if let Flavor::Multi(scheduler) = &self.0 {
            scheduler
                .shared
                .upkeep
                .by_hand(|| scheduler.set_procs(procs));
        }
        Ok(())
    }

    /// How the executor runs its tasks.
    pub fn runtime_flavor(&self) -> RuntimeFlavor {
        match self.0 {
            Flavor::Multi(_) => RuntimeFlavor::MultiThread,
            Flavor::Single(_) => RuntimeFlavor::CurrentThread,
        }
    }

    /// The executor's id.
    pub fn id(&self) -> ExecutorId {
        self.shared().id
    }

    /// The name given to its builder.
    pub fn name(&self) -> Option<&str> {
        self.shared().config.name.as_deref()
    }

    /// A live view of the executor's counters.
    pub fn metrics(&self) -> RuntimeMetrics {
        RuntimeMetrics(self.clone())
    }

    #[inline(always)]
    pub(crate) fn shared(&self) -> &Shared {
        match &self.0 {
            Flavor::Multi(scheduler) => &scheduler.shared,
            Flavor::Single(scheduler) => &scheduler.shared,
        }
    }

    /// Wakes the thread that starts missing threads and keeps time for upkeep.
    pub(crate) fn wake_timekeeper(&self) {
        match &self.0 {
            Flavor::Multi(scheduler) => scheduler.wake_sysmon(),
            Flavor::Single(scheduler) => scheduler.announce(),
        }
    }
}

impl futures_task::Spawn for Handle {
    fn spawn_obj(
        &self,
        future: futures_task::FutureObj<'static, ()>,
    ) -> Result<(), futures_task::SpawnError> {
        let (task, _detached) = task::create(future);
        self.queue(task)
            .map_or(Ok(()), |_| Err(futures_task::SpawnError::shutdown()))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Handle");
        debug
            .field("id", &self.id())
            .field("flavor", &self.runtime_flavor())
            .finish()
    }
}

/// Ends a [`Handle::enter`] when dropped.
#[derive(Debug)]
#[must_use = "the executor is entered only while the guard lives"]
pub struct EnterGuard<'a> {
    _entry: Entry,
    /// Makes the guard `Sync` but not `Send`.
    stays: PhantomData<(&'a Handle, std::sync::MutexGuard<'static, ()>)>,
}

/// The guard itself has no `Drop`, so that it may be dropped after what it borrows. reqwest's
/// blocking client does that.
#[derive(Debug)]
struct Entry {
    outer: Option<Handle>,
    depth: usize,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _ = ENTERED.try_with(|entered| {
            if entered.depth.get() != self.depth {
                assert!(
                    std::thread::panicking(),
                    "`EnterGuard` values dropped out of order: the last one made must go first"
                );
                return None;
            }
            entered.depth.set(self.depth - 1);
            entered.handle.replace(self.outer.take())
        });
    }
}

/// There is no executor on this thread.
#[derive(Debug)]
pub struct TryCurrentError {
    thread_is_exiting: bool,
}

impl TryCurrentError {
    /// Whether the thread has entered no executor.
    pub fn is_missing_context(&self) -> bool {
        !self.thread_is_exiting
    }

    /// Whether the call came from a thread-local's destructor, too late to tell.
    pub fn is_thread_local_destroyed(&self) -> bool {
        self.thread_is_exiting
    }
}

impl fmt::Display for TryCurrentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Programs match on tokio's wording, so it comes first.
        f.write_str(if self.thread_is_exiting {
            "The Tokio context thread-local variable has been destroyed."
        } else {
            "there is no reactor running, must be called from the context of a Tokio 1.x runtime \
             (on unstall: inside a task, `block_on` or `Handle::enter` of an executor)"
        })
    }
}

impl error::Error for TryCurrentError {}
