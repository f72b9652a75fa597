//! Free functions that use the executor of the calling thread.

use std::panic::Location;
use std::sync::Arc;

use unstall_netpoll::{Poller, TimerQueue, Timers};

use unstall_task::{self as task, JoinHandle, Runnable, coop};

use super::{Handle, TryCurrentError};
use crate::scheduler::multi::with_worker;
use crate::scheduler::{Scheduler, current, wait};
use crate::{driver, hooks};

/// Starts a task on the current executor.
///
/// The task runs whether or not its [`JoinHandle`] is awaited, and is never polled inside this call.
/// A panic in it reaches only the handle. If the executor shuts down first, the task is dropped.
///
/// The future may move between threads, so whatever it holds across an `.await` must be `Send`.
///
/// ```
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let squares = [1, 2, 3].map(|n| unstall::spawn(async move { n * n }));
/// let mut sum = 0;
/// for square in squares {
///     sum += square.await?;
/// }
/// assert_eq!(sum, 14);
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// Outside an executor.
#[track_caller]
#[inline]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    let (task, handle) = crate::box_if_large!(pin(future: F) => task::create(future));
    queue(task);
    handle
}

#[track_caller]
fn queue(task: Runnable) {
    let mut task = Some(task);
    // A refused task is dropped out here, where its destructor may enter an executor.
    Handle::with_current(|handle| task = task.take().and_then(|task| handle.spawn(task)));
}

/// Runs `f` on a thread that is meant for blocking, and returns a handle to its result.
///
/// Once `Builder::max_blocking_threads` are busy, further jobs wait in a queue.
///
/// ```
/// use unstall::task;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, receiver) = std::sync::mpsc::channel();
/// let job = task::spawn_blocking(move || receiver.iter().sum::<u32>());
/// sender.send(1)?;
/// sender.send(2)?;
/// drop(sender);
/// assert_eq!(job.await?, 3);
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// Outside an executor. A panic in `f` reaches only the handle.
///
/// # Cancel safety
///
/// Dropping the handle does not stop the job, and aborting stops it only while it is queued.
/// Shutdown waits for a job that has started.
#[track_caller]
pub fn spawn_blocking<F, R>(f: F) -> JoinHandle<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    crate::box_if_large!(new(f: F) => Handle::current().spawn_job(f, false))
}

/// As [`spawn_blocking`], but the job runs even if shutdown finds it queued.
#[track_caller]
pub fn spawn_mandatory_blocking<F, R>(f: F) -> JoinHandle<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    Handle::current().spawn_job(f, true)
}

/// Runs `f` on this thread, declaring that it may block.
///
/// If it does, another thread takes over the worker, and it is not reported as a stall. A short call
/// costs a few nanoseconds. Unlike a [`spawn_blocking`] job, `f` may borrow from the task.
///
/// ```
/// use unstall::task;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut numbers = vec![3, 1, 2];
/// task::block_in_place(|| numbers.sort());
/// assert_eq!(numbers, [1, 2, 3]);
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// If `f` does, or on a thread that is driving a current-thread executor or a `LocalSet`.
///
/// # Cancel safety
///
/// The call cannot be cancelled. Other futures in the same task, such as a timeout around it or
/// another branch of a `select!`, wait until it returns.
#[track_caller]
#[inline]
pub fn block_in_place<F, R>(f: F) -> R
where
    F: FnOnce() -> R,
{
    crate::box_if_large!(new(f: F) => if const { task::is_large::<R>() } {
        *declare_blocking(|| Box::new(f()))
    } else {
        declare_blocking(f)
    })
}

#[track_caller]
#[inline]
fn declare_blocking<R>(f: impl FnOnce() -> R) -> R {
    assert!(
        !wait::is_pinned(),
        "cannot call `block_in_place` from a `current_thread` runtime or from within a `LocalSet`: \
         no other thread can run their tasks"
    );
    let site = Location::caller();
    let run = || {
        with_worker(|worker| match worker {
            Some(worker) => worker.block_in_place(site, f),
            None => f(),
        })
    };
    coop::without_budget(|| hooks::block(Some(site), run))
}

/// The index of the worker that began the calling task's present poll, or `None` off a worker.
/// After a handoff, two threads can have the same answer.
///
/// ```
/// let executor = unstall::Executor::builder().procs(1).build()?;
/// let task = executor.spawn(async { unstall::worker_index() });
/// assert_eq!(executor.block_on(task)?, Some(0));
/// assert_eq!(unstall::worker_index(), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn worker_index() -> Option<usize> {
    current::worker_index()
}

/// The current executor's poller.
///
/// # Panics
///
/// Outside an executor, or if it was built without I/O.
#[track_caller]
pub fn current_poller() -> Arc<Poller> {
    Handle::with_current(poller_of).expect(
        "A Tokio 1.x context was found, but IO is disabled. Call `enable_io` on the runtime \
         builder to enable IO.",
    )
}

/// As [`current_poller`], with `None` for a panic.
pub fn try_current_poller() -> Option<Arc<Poller>> {
    current::try_with(poller_of).ok().flatten()
}

fn poller_of(handle: &Scheduler) -> Option<Arc<Poller>> {
    let shared = handle.shared();
    shared
        .config
        .io
        .then(|| driver::for_sources(&shared.driver.poller))
}

/// Lends `f` the current executor's timers and this worker's queue. `f` must run no user code.
///
/// # Panics
///
/// Outside an executor, or if it was built without timers.
#[track_caller]
#[inline]
pub fn with_timers<R>(f: impl FnOnce(&Timers, &Arc<TimerQueue>) -> R) -> R {
    match Handle::with_current(|handle| timers_of(handle, f)) {
        Some(result) => result,
        None => panic!(
            "A Tokio 1.x context was found, but timers are disabled. Call `enable_time` on the \
             runtime builder to enable timers."
        ),
    }
}

/// As [`with_timers`], with `None` for a panic.
#[inline]
pub fn try_with_timers<R>(f: impl FnOnce(&Timers, &Arc<TimerQueue>) -> R) -> Option<R> {
    current::try_with(|handle| timers_of(handle, f))
        .ok()
        .flatten()
}

#[inline(always)]
fn timers_of<R>(handle: &Scheduler, f: impl FnOnce(&Timers, &Arc<TimerQueue>) -> R) -> Option<R> {
    let shared = handle.shared();
    let index = with_worker(|worker| worker.map_or(0, |worker| worker.index()));
    let timers = &shared.driver.timers;
    shared.config.time.then(|| f(timers, timers.queue(index)))
}

/// Lends `f` the current executor's timers for their clock, which it has even if they are
/// disabled. `f` must run no user code.
///
/// # Errors
///
/// Outside an executor.
pub fn with_clock<R>(f: impl FnOnce(&Timers) -> R) -> Result<R, TryCurrentError> {
    current::try_with(|handle| f(&handle.shared().driver.timers)).map_err(TryCurrentError)
}

/// Blocks the thread until `future` ends. In a task, another thread takes over its worker meanwhile.
///
/// # Panics
///
/// On a thread that is driving a current-thread executor or a `LocalSet`.
#[track_caller]
pub fn wait<F: Future>(future: F) -> F::Output {
    assert!(
        !wait::is_pinned(),
        "Cannot block the current thread from within a runtime. It is driving a current-thread \
         executor or a LocalSet, whose tasks no other thread can run: await the operation instead."
    );
    wait::erased(future, wait::block_on)
}
