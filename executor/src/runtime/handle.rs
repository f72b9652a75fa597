//! A reference to an executor, and the one that a thread has entered.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, RefUnwindSafe, UnwindSafe};
use std::task::Context;
use std::{error, fmt};

use unstall_task::{self as task, JoinHandle};

use super::RuntimeMetrics;
use crate::blocking::{BlockingTask, Job};
use crate::config::{BuildError, ExecutorId, RuntimeFlavor};
use crate::hooks::Step;
use crate::scheduler::current::{self, Entry, Missing};
use crate::scheduler::{Scheduler, Shared, wait};
use crate::upkeep::Host;

/// A reference to an executor, which is cheap to clone and can be sent to any thread.
///
/// It lets code outside the executor spawn tasks, wait for futures, and make sockets and timers. It
/// does not keep the executor running: after shutdown, a task spawned through it is cancelled at once.
///
/// ```
/// use unstall::Handle;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let handle = Handle::current();
/// let thread = std::thread::spawn(move || handle.spawn(async { 6 * 7 }));
/// let task = thread.join().unwrap();
/// assert_eq!(task.await?, 42);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Handle(pub(crate) Scheduler);

impl UnwindSafe for Handle {}
impl RefUnwindSafe for Handle {}

impl Handle {
    /// The executor that this thread runs for, or has entered.
    ///
    /// # Panics
    ///
    /// If there is none.
    #[track_caller]
    pub fn current() -> Self {
        Self(Self::with_current(Scheduler::clone))
    }

    /// The executor that this thread runs for, or has entered.
    ///
    /// ```
    /// use unstall::{Executor, Handle};
    ///
    /// assert!(Handle::try_current().is_err());
    /// Executor::new()?.block_on(async { assert!(Handle::try_current().is_ok()) });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is none, or the thread is exiting.
    pub fn try_current() -> Result<Self, TryCurrentError> {
        current::try_with(Scheduler::clone)
            .map(Self)
            .map_err(TryCurrentError)
    }

    /// `f` must not enter an executor, so it must run no user code.
    #[inline(always)]
    #[track_caller]
    pub(super) fn with_current<R>(f: impl FnOnce(&Scheduler) -> R) -> R {
        match current::try_with(f) {
            Ok(result) => result,
            Err(missing) => panic!("{}", TryCurrentError(missing)),
        }
    }

    /// Makes this the executor for `spawn`, sockets and timers on this thread, while the guard lives.
    ///
    /// ```
    /// let executor = unstall::Executor::new()?;
    /// let task = {
    ///     let _entered = executor.handle().enter();
    ///     unstall::spawn(async { "spawned from plain code" })
    /// };
    /// assert_eq!(executor.block_on(task)?, "spawned from plain code");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    ///
    /// A guard panics if it is dropped before one that was made after it.
    pub fn enter(&self) -> EnterGuard<'_> {
        EnterGuard {
            _entry: AssertUnwindSafe(current::enter(&self.0)),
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
        drop(self.0.spawn(task));
        handle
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
        let (task, handle) = task::create(BlockingTask(Some(func)));
        self.shared()
            .blocking
            .submit(&self.0, Job { task, mandatory });
        handle
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(&self.0, Scheduler::Single(scheduler) if scheduler.owner.is_some())
    }

    #[track_caller]
    pub(crate) fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: 'static> + 'static,
    {
        let here = Some(std::thread::current().id());
        assert!(
            matches!(&self.0, Scheduler::Single(scheduler) if scheduler.owner == here),
            "Local tasks can only be spawned on a LocalRuntime from the thread the runtime was \
             created on"
        );
        // SAFETY: only the `LocalExecutor` runs or drops these tasks, and it cannot leave this
        // thread.
        let (task, handle) = unsafe { task::create_local(future) };
        drop(self.0.spawn(task));
        handle
    }

    /// Blocks this thread on `future`, with the executor entered. In a task, another thread takes over
    /// the worker meanwhile.
    ///
    /// This does not drive a current-thread executor: its tasks, sockets and timers need a thread inside
    /// [`Executor::block_on`](crate::Executor::block_on).
    ///
    /// ```
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let handle = unstall::Handle::current();
    /// let (sender, receiver) = unstall::sync::oneshot::channel();
    /// let job = unstall::task::spawn_blocking(move || handle.block_on(receiver));
    /// sender.send(5).unwrap();
    /// assert_eq!(job.await??, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// If `future` does, or on a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        crate::box_if_large!(pin(future: F) => self.run_to_end(future))
    }

    #[track_caller]
    fn run_to_end<F: Future>(&self, future: F) -> F::Output {
        let _entered = self.enter_to_block();
        let site = Location::caller();
        wait::erased(future, |step| self.drive(site, step, &wait::block_on))
    }

    /// Has `drive` run the future of a `block_on`, where upkeep and the hooks see it.
    pub(super) fn drive(
        &self,
        site: &'static Location<'static>,
        step: Step<'_>,
        drive: &dyn Fn(Step<'_>),
    ) {
        let mut step = |cx: &mut Context<'_>| {
            self.0.note_use();
            step(cx)
        };
        self.shared().with_task_hooks(|hooks| match hooks {
            Some(hooks) => hooks.block_on(site, &mut step, drive),
            None => drive(&mut step),
        });
    }

    #[track_caller]
    pub(crate) fn enter_to_block(&self) -> EnterGuard<'_> {
        assert!(
            !wait::is_pinned(),
            // Programs match on tokio's wording, so it comes first.
            "Cannot start a runtime from within a runtime. This happens because a function (like \
             `block_on`) attempted to block the current thread while the thread is being used to \
             drive asynchronous tasks. If you are in an async function, use `.await` on the future \
             instead of blocking on it. (This thread is driving a current-thread executor or a \
             LocalSet. In a task of a multi-threaded executor the call works.)"
        );
        self.enter()
    }

    /// Changes the number of workers. Queued tasks and timers move to the workers that remain. From then
    /// on the number no longer follows the CPUs.
    ///
    /// ```
    /// let executor = unstall::Executor::builder().procs(1).build()?;
    /// executor.handle().set_procs(3)?;
    /// assert_eq!(executor.metrics().num_workers(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `procs` is 0 or over 1,024, or anything but 1 for a current-thread executor.
    pub fn set_procs(&self, procs: usize) -> Result<(), BuildError> {
        let shared = self.shared();
        shared.config.check_procs(procs)?;
        shared.upkeep.by_hand(|| self.0.set_procs(procs));
        Ok(())
    }

    /// How the executor runs its tasks.
    pub fn runtime_flavor(&self) -> RuntimeFlavor {
        match self.0 {
            Scheduler::Multi(_) => RuntimeFlavor::MultiThread,
            Scheduler::Single(_) => RuntimeFlavor::CurrentThread,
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
        self.0.shared()
    }
}

#[cfg(feature = "futures-task")]
impl futures_task::Spawn for Handle {
    fn spawn_obj(
        &self,
        future: futures_task::FutureObj<'static, ()>,
    ) -> Result<(), futures_task::SpawnError> {
        let (task, _detached) = task::create(future);
        self.0
            .spawn(task)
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
#[must_use = "the executor is entered only while the guard lives"]
pub struct EnterGuard<'a> {
    /// The guard itself has no `Drop`, so that it may be dropped after what it borrows. reqwest's
    /// blocking client does that.
    _entry: AssertUnwindSafe<Entry>,
    /// Makes the guard `Sync` but not `Send`.
    stays: PhantomData<(&'a Handle, std::sync::MutexGuard<'static, ()>)>,
}

impl fmt::Debug for EnterGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnterGuard").finish_non_exhaustive()
    }
}

/// There is no executor on this thread.
#[derive(Debug)]
pub struct TryCurrentError(pub(super) Missing);

impl TryCurrentError {
    /// Whether the thread has entered no executor.
    pub fn is_missing_context(&self) -> bool {
        self.0 == Missing::NotEntered
    }

    /// Whether the call came from a thread-local's destructor, too late to tell.
    pub fn is_thread_local_destroyed(&self) -> bool {
        self.0 == Missing::ThreadIsExiting
    }
}

impl fmt::Display for TryCurrentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Programs match on tokio's wording, so it comes first.
        f.write_str(if self.is_thread_local_destroyed() {
            "The Tokio context thread-local variable has been destroyed."
        } else {
            "there is no reactor running, must be called from the context of a Tokio 1.x runtime \
             (on unstall: inside a task, `block_on` or `Handle::enter` of an executor)"
        })
    }
}

impl error::Error for TryCurrentError {}
