//! The threads behind `spawn_blocking`.
//!
//! Every job is queued, and a thread is added unless there is an idle one for each queued job. Idle
//! threads are called one after another, since the first often finishes all the short jobs in the
//! time that it takes to wake a second. As many are called at once as are busy, so slow jobs double
//! their threads at each step.
//!
//! While there is both a queued job and a sleeper, some thread has been called and has yet to look
//! at the queue. That holds because, under one lock, a thread sleeps only if the queue is empty, and
//! whoever queues a job or takes one calls the next sleeper.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use unstall_primitives::atomic::AtomicBool;
use unstall_primitives::atomic::Ordering::Relaxed;
use unstall_primitives::{Mutex, MutexGuard};

use crate::handle::Handle;
use crate::mailbox::Mailbox;
use crate::spin::Spinner;
use crate::task::Runnable;
use crate::watch::Watch;

/// A closure as a future that is ready at its first poll.
pub(crate) struct Call<F>(pub(crate) Option<F>);

impl<F> Unpin for Call<F> {}

impl<F: FnOnce() -> R, R> Future for Call<F> {
    type Output = R;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<R> {
        Poll::Ready(self.0.take().expect("polled once")())
    }
}

pub(crate) struct Job {
    pub(crate) task: Runnable,
    /// Runs even if shutdown finds it queued, as a file's buffered write must.
    pub(crate) mandatory: bool,
}

#[derive(Default)]
pub(crate) struct Pool {
    state: crossbeam_utils::CachePadded<Mutex<State>>,
    /// The OS refused a thread that queued jobs need.
    short_of_threads: AtomicBool,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    /// The last to sleep is the first called, so the others can time out.
    sleepers: Vec<Arc<Mailbox<()>>>,
    threads: usize,
    /// New threads, and former sleepers, that have yet to look at the queue.
    starting: usize,
    called: usize,
    closed: bool,
}

impl State {
    fn idle(&self) -> usize {
        self.starting + self.called + self.sleepers.len()
    }
}

/// Unlocks, and wakes the sleepers that queued jobs need now.
fn call_sleepers(mut state: MutexGuard<'_, State>) {
    let busy = state.threads - state.idle();
    let wanted = state.queue.len().min(busy.max(1));
    let mut next = || {
        let sleeper = (state.called < wanted).then(|| state.sleepers.pop())??;
        state.called += 1;
        Some(sleeper)
    };
    // One to replace the caller, and one to grow by.
    let sleepers = [next(), next()];
    drop(state);
    sleepers
        .iter()
        .flatten()
        .for_each(|sleeper| sleeper.send(()));
}

/// The pool at one moment.
pub(crate) struct Census {
    pub(crate) threads: usize,
    pub(crate) idle: usize,
    pub(crate) queued: usize,
}

impl Pool {
    pub(crate) fn submit(&self, handle: &Handle, job: Job) {
        let mut state = self.state.lock();
        if state.closed {
            // Before the job, whose destructor is user code.
            return drop(state);
        }
        state.queue.push_back(job);
        let needs_thread = state.queue.len() > state.idle();
        call_sleepers(state);
        if needs_thread {
            self.add_thread(handle);
        }
    }

    /// Starts a thread if queued jobs need one and the limit allows.
    pub(crate) fn add_thread(&self, handle: &Handle) {
        let shared = handle.shared();
        let mut state = self.state.lock();
        let limit = shared.config.max_blocking_threads;
        if state.queue.len() <= state.idle() || state.threads >= limit {
            return self.short_of_threads.store(false, Relaxed);
        }
        state.threads += 1;
        state.starting += 1;
        drop(state);
        let own = handle.clone();
        if shared
            .threads
            .start(handle.clone(), move || own.shared().blocking.serve(&own))
            .is_err()
        {
            let mut state = self.state.lock();
            state.threads -= 1;
            state.starting -= 1;
            self.short_of_threads.store(true, Relaxed);
            let closed = state.closed;
            drop(state);
            if closed {
                // It left the mandatory jobs to this thread, and nobody will try again.
                return self.close();
            }
            handle.retry_later();
        }
    }

    pub(crate) fn is_short_of_threads(&self) -> bool {
        self.short_of_threads.load(Relaxed)
    }

    pub(crate) fn census(&self) -> Census {
        let state = self.state.lock();
        Census {
            threads: state.threads,
            idle: state.sleepers.len(),
            queued: state.queue.len(),
        }
    }

    /// `f` runs under the lock.
    pub(crate) fn for_each_queued(&self, mut f: impl FnMut(&Runnable)) {
        self.state.lock().queue.iter().for_each(|job| f(&job.task));
    }

    pub(crate) fn shrink(&self) {
        self.state.lock().queue.shrink_to_fit();
    }

    /// Whether any job is queued or running.
    pub(crate) fn is_busy(&self) -> bool {
        let census = self.census();
        census.threads > census.idle || census.queued > 0
    }

    fn serve(&self, handle: &Handle) {
        let shared = handle.shared();
        let mailbox = Arc::new(Mailbox::default());
        let watch = Arc::new(Watch::default());
        shared.diagnostics.directory.add_thread(&watch, true);
        let mut spinner = Spinner::default();
        let mut state = self.state.lock();
        state.starting -= 1;
        loop {
            if let Some(job) = state.queue.pop_front() {
                call_sleepers(state);
                watch.begin(Some(&job.task));
                job.task.run_once();
                watch.end();
                state = self.state.lock();
            } else if state.closed {
                state.threads -= 1;
                return;
            } else {
                state.sleepers.push(Arc::clone(&mailbox));
                drop(state);
                if shared.driver.timers.is_paused() {
                    // A paused clock waits for running jobs before it jumps.
                    shared.driver.notify();
                }
                let Some(awake) = self.sleep(handle, &mailbox, &mut spinner) else {
                    // Jobs alone may have been a burst, which no poll told upkeep about.
                    return handle.note_use();
                };
                state = awake;
            }
        }
    }

    /// Returns with the lock held. `None` means that the thread is off the books and must exit.
    fn sleep(
        &self,
        handle: &Handle,
        mailbox: &Arc<Mailbox<()>>,
        spinner: &mut Spinner,
    ) -> Option<MutexGuard<'_, State>> {
        let keep_alive = Some(handle.shared().config.keep_alive);
        if mailbox.receive_eagerly(spinner, keep_alive).is_none() {
            if !unstall_os::may_have_children() {
                let mut state = self.state.lock();
                if let Some(place) = state.sleepers.iter().position(|s| Arc::ptr_eq(s, mailbox)) {
                    state.sleepers.remove(place);
                    // A queued job may be counting on this thread.
                    let retires = state.queue.is_empty();
                    state.threads -= usize::from(retires);
                    return (!retires).then_some(state);
                }
            }
            mailbox.receive(None);
        }
        let mut state = self.state.lock();
        state.called -= 1;
        Some(state)
    }

    /// Refuses new jobs, and cancels queued ones that are not mandatory.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let sleepers = std::mem::take(&mut state.sleepers);
        state.called += sleepers.len();
        // With no thread to run them, mandatory jobs fall to the caller.
        let staffed = state.threads > 0;
        // A job that has a thread coming has as good as begun.
        let coming = state.idle();
        state
            .queue
            .iter_mut()
            .take(coming)
            .for_each(|job| job.mandatory = true);
        let (kept, ours) = state
            .queue
            .drain(..)
            .partition(|job| job.mandatory && staffed);
        state.queue = kept;
        drop(state);
        sleepers.into_iter().for_each(|sleeper| sleeper.send(()));
        ours.into_iter()
            .filter(|job: &Job| job.mandatory)
            .for_each(|job| job.task.run_once());
    }
}
