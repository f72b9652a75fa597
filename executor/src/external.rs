//! Threads for calls that wait on the outside world and cannot be interrupted: name look-ups and
//! reads of standard input.
//!
//! They are kept apart from the blocking pool, so that such calls cannot fill it, and shutdown does
//! not wait for a thread that is inside one. Otherwise they follow the pool's settings. They wake
//! the callers, which is user code, so they run between the start and stop hooks.
//!
//! All state is under one lock. Every call is queued, and a thread is added unless there is an idle
//! one for each queued call. A thread stops being idle, to take a call or to retire, in the same
//! critical section in which it looks at the queue.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

use unstall_os::sandbox::Filters;
use unstall_primitives::{Condvar, Mutex, MutexGuard, thread};

use crate::blocking::{Call, Job};
use crate::handle::Handle;
use crate::task::{self, JoinError, JoinHandle, Runnable};
use crate::{diagnostics, unwind};

#[derive(Default)]
pub(crate) struct External {
    state: Mutex<State>,
    queued: Condvar,
    /// After the close, a thread has ended or entered a call.
    settled: Condvar,
    /// Written under the lock.
    closed: AtomicBool,
}

#[derive(Default)]
struct State {
    last_key: u64,
    queue: BTreeMap<u64, Runnable>,
    /// The calls, queued or running, whose result is still wanted.
    awaited: BTreeSet<u64>,
    /// Threads that count against the limit.
    serving: usize,
    idle: usize,
    /// Threads that shutdown waits for: those that have not ended and are not inside a call.
    joinable: usize,
}

per_thread! {
    /// Whether this thread is one of ours.
    static IS_EXTERNAL: Cell<bool> = Cell::new(false);
}

/// A call from [`spawn_external`]. Dropping it cancels the call, or abandons it if it has begun.
pub struct ExternalCall<R> {
    result: JoinHandle<R>,
    executor: Handle,
    key: u64,
}

/// Runs `call`, which may block for ever, on a thread that neither the blocking pool nor shutdown
/// waits for. A paused clock does wait for it. `call` must run no user code.
///
/// Where no such thread can be started, it runs on the blocking pool.
///
/// # Panics
///
/// Outside an executor.
#[track_caller]
pub fn spawn_external<F, R>(call: F) -> ExternalCall<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    let executor = Handle::current();
    let own = executor.clone();
    let (mut task, result) = task::create(Call(Some(move || own.shared().external.detach(call))));
    // A wait for a thread is no scheduling delay.
    task.replace_stamp(diagnostics::Stamp::default());
    let key = executor.shared().external.submit(&executor, task);
    ExternalCall {
        result,
        executor,
        key,
    }
}

/// Whether the current executor has shut down, and so refuses blocking calls.
///
/// # Panics
///
/// Outside an executor.
#[track_caller]
pub fn is_shut_down() -> bool {
    Handle::with_current(|handle| handle.shared().external.closed.load(Relaxed))
}

impl<R> Future for ExternalCall<R> {
    type Output = Result<R, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.result).poll(cx)
    }
}

impl<R> Drop for ExternalCall<R> {
    fn drop(&mut self) {
        // It may be in the blocking pool's queue.
        self.result.abort();
        let external = &self.executor.shared().external;
        let _cancelled = external.state.lock().queue.remove(&self.key);
        external.release_clock(&self.executor, self.key);
    }
}

impl<R> fmt::Debug for ExternalCall<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExternalCall").finish_non_exhaustive()
    }
}

impl External {
    /// Whether a paused clock has to wait.
    pub(crate) fn is_awaited(&self) -> bool {
        !self.state.lock().awaited.is_empty()
    }

    fn release_clock(&self, handle: &Handle, key: u64) {
        let driver = &handle.shared().driver;
        let was_awaited = self.state.lock().awaited.remove(&key);
        if was_awaited && driver.timers.is_paused() {
            driver.notify();
        }
    }

    fn submit(&self, handle: &Handle, task: Runnable) -> u64 {
        let shared = handle.shared();
        let mut state = self.state.lock();
        state.last_key += 1;
        let key = state.last_key;
        if self.closed.load(Relaxed) {
            // Before the task, whose destructor cancels it.
            drop(state);
            return key;
        }
        state.queue.insert(key, task);
        state.awaited.insert(key);
        if state.queue.len() <= state.idle || state.serving >= shared.config.max_blocking_threads {
            drop(state);
            self.queued.notify_one();
            return key;
        }
        state.serving += 1;
        state.idle += 1;
        state.joinable += 1;
        drop(state);
        if start_thread(handle).is_err() {
            let mut state = self.state.lock();
            state.serving -= 1;
            state.idle -= 1;
            // Other calls may have been queued on the strength of this thread.
            let stranded = mem::take(&mut state.queue);
            self.stop_being_joinable(state);
            for (key, task) in stranded {
                let mandatory = false;
                shared.blocking.submit(handle, Job { task, mandatory });
                self.release_clock(handle, key);
            }
        }
        key
    }

    fn serve(&self, handle: &Handle) {
        let keep_alive = handle.shared().config.keep_alive;
        let mut idle_since = Instant::now();
        let mut state = self.state.lock();
        loop {
            if let Some((key, task)) = state.queue.pop_first() {
                state.idle -= 1;
                drop(state);
                task.run_once();
                // After the caller's wake-up, so that the clock cannot jump in between.
                self.release_clock(handle, key);
                idle_since = Instant::now();
                state = self.state.lock();
                state.idle += 1;
                continue;
            }
            let left = keep_alive.saturating_sub(idle_since.elapsed());
            if left.is_zero() || self.closed.load(Relaxed) {
                state.idle -= 1;
                state.serving -= 1;
                return;
            }
            state = self.queued.wait(state, Some(left));
        }
    }

    /// Runs `call` without holding up shutdown.
    fn detach<R>(&self, call: impl FnOnce() -> R) -> R {
        if !IS_EXTERNAL.with(Cell::get) {
            return call();
        }
        self.stop_being_joinable(self.state.lock());
        let _rejoins = unwind::OnDrop(|| self.state.lock().joinable += 1);
        call()
    }

    fn stop_being_joinable(&self, mut state: MutexGuard<'_, State>) {
        state.joinable -= 1;
        if self.closed.load(Relaxed) {
            self.settled.notify_all();
        }
    }

    /// Refuses new calls, and cancels queued ones.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        self.closed.store(true, Relaxed);
        let _cancelled = mem::take(&mut state.queue);
        state.awaited.clear();
        drop(state);
        self.queued.notify_all();
    }

    /// After the close, waits for the stop hook of every thread that is not inside a call. Returns
    /// what is left of `patience`.
    pub(crate) fn join(&self, patience: Option<Duration>) -> Option<Duration> {
        let start = Instant::now();
        let mut state = self.state.lock();
        loop {
            let left = patience.map(|limit| limit.saturating_sub(start.elapsed()));
            // A waker may own the executor, and its thread cannot wait for itself.
            if state.joinable == 0 || left == Some(Duration::ZERO) || IS_EXTERNAL.with(Cell::get) {
                return left;
            }
            state = self.settled.wait(state, left);
        }
    }
}

fn start_thread(handle: &Handle) -> io::Result<()> {
    // Such a filter may kill for a new thread, where the pool has an idle one.
    if matches!(Filters::now(), Filters::Added(_)) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let config = &handle.shared().config;
    let mut name = String::from(crate::config::THREAD_NAME);
    if let Some(name_fn) = &config.thread_name {
        unwind::contain(|| name = name_fn().replace('\0', " "));
    }
    let mut builder = thread::Builder::new().name(name);
    if let Some(size) = config.stack_size {
        builder = builder.stack_size(size);
    }
    let handle = handle.clone();
    let body = move || {
        let shared = handle.shared();
        let (config, external) = (&shared.config, &shared.external);
        IS_EXTERNAL.with(|it| it.set(true));
        let _ends = unwind::OnDrop(|| external.stop_being_joinable(external.state.lock()));
        let _entered = handle.enter();
        unwind::contain(|| config.on_start.iter().for_each(|hook| hook()));
        external.serve(&handle);
        unwind::contain(|| config.on_stop.iter().for_each(|hook| hook()));
    };
    unstall_os::signals::with_all_blocked(|| builder.spawn(body)).map(drop)
}
