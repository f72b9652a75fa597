//! The one pool of threads that run user code. They take duties from the scheduler, such as holding
//! a P, the jobs of `spawn_blocking`, and *external calls*. Those wait on the outside world and cannot
//! be interrupted, as name look-ups and reads of standard input do. They have a limit of their own, so
//! that they cannot keep jobs out.
//!
//! All work is queued, and a thread is added unless there is an idle one for each piece that may
//! start. Each duty wakes a sleeping thread at once. Jobs wake them one after another, since the
//! first often finishes all the short jobs in the time that it takes to wake a second. As many are
//! woken at once as are running jobs, so slow jobs double their threads at each step.
//!
//! While there is both work that may start and a sleeper, some thread has been woken and has yet to
//! look at the queues. That holds because, under one lock, a thread sleeps only if there is no such
//! work, and whoever queues work or takes some wakes the next sleeper.
//!
//! Work that lacks a thread sets `short_of_threads`. Whoever sets it starts the thread or wakes
//! sysmon, which does not sleep indefinitely until it is clear.

mod serve;
mod state;

use std::io;

use unstall_primitives::atomic::AtomicBool;
use unstall_primitives::atomic::Ordering::Relaxed;
use unstall_primitives::{Mutex, MutexGuard};
use unstall_task::Runnable;

use super::{Duty, Host, Job};
use crate::hooks::TaskMeta;
use crate::threads::Need;
use state::{PoolState, wake_sleepers};

pub(crate) struct Pool {
    state: crossbeam_utils::CachePadded<Mutex<PoolState>>,
    /// Queued work needs a thread that has not been started.
    short_of_threads: AtomicBool,
    /// Mirrors `PoolState::closed`, for file calls that take no lock.
    is_closed: AtomicBool,
}

/// The pool at one moment.
pub(crate) struct PoolStats {
    /// Threads that work for the scheduler, and all the others.
    pub(crate) on_duty: usize,
    pub(crate) threads: usize,
    pub(crate) idle: usize,
    pub(crate) queued: usize,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Self {
        let state = PoolState {
            limit,
            ..PoolState::default()
        };
        Self {
            state: Mutex::new(state).into(),
            short_of_threads: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        }
    }

    pub(crate) fn submit(&self, host: &impl Host, job: Job) {
        let mut state = self.state.lock();
        if state.closed {
            // Unlock before dropping the job, whose destructor is user code.
            return drop(state);
        }
        state.jobs.push_back(job);
        if self.dispatch(state) {
            self.ask_for_thread(host);
        }
    }

    /// Queues an external call, and returns its key.
    pub(crate) fn submit_call(&self, host: &impl Host, task: Runnable) -> u64 {
        let mut state = self.state.lock();
        state.last_call += 1;
        let key = state.last_call;
        if state.closed {
            // Unlock before dropping the task, whose destructor wakes its caller.
            drop(state);
            return key;
        }
        state.calls.insert(key, task);
        state.awaited_calls.insert(key);
        if self.dispatch(state) {
            self.ask_for_thread(host);
        }
        key
    }

    /// Cancels an external call if it is still queued. A paused clock no longer waits for it.
    pub(crate) fn abandon_call(&self, host: &impl Host, key: u64) {
        let mut state = self.state.lock();
        let (_cancelled, was_awaited) =
            (state.calls.remove(&key), state.awaited_calls.remove(&key));
        drop(state);
        if was_awaited && host.driver().timers.is_paused() {
            host.driver().notify();
        }
    }

    /// Queues `duty` for P number `proc`. If this returns true, the caller must see to it that a
    /// thread is started.
    #[must_use]
    pub(crate) fn assign(&self, proc: usize, duty: Duty) -> bool {
        let mut state = self.state.lock();
        state.duties.push_back((Some(proc), duty));
        self.dispatch(state)
    }

    /// Forgets the queued duties for P number `proc`. If threads are refused, they would otherwise
    /// pile up and keep sysmon trying.
    pub(crate) fn withdraw(&self, proc: usize) {
        let duties = &mut self.state.lock().duties;
        duties.retain(|(other, _)| *other != Some(proc));
    }

    /// Forgets the last duty for `proc`, and says whether it was still queued. Earlier ones stay,
    /// since their threads may be starting.
    pub(crate) fn withdraw_last(&self, proc: usize) -> bool {
        let duties = &mut self.state.lock().duties;
        let place = duties.iter().rposition(|(other, _)| *other == Some(proc));
        place.and_then(|place| duties.remove(place)).is_some()
    }

    /// Gives a duty to an idle thread, if there is one.
    pub(crate) fn assign_to_idle(&self, duty: impl FnOnce() -> Duty) -> bool {
        let mut state = self.state.lock();
        // A thread that is being started may yet be refused.
        let sure = state.idle() - state.starting;
        if sure <= state.duties.len() || state.idle() <= state.ready_work() {
            return false;
        }
        state.duties.push_back((None, duty()));
        wake_sleepers(state);
        true
    }

    /// Unlocks and wakes sleeping threads. True if the work needs a new thread as well.
    fn dispatch(&self, state: MutexGuard<'_, PoolState>) -> bool {
        let missing = state.missing_threads();
        // `names` may hold a stale entry, so only the flag shows that a thread was asked for.
        let unasked = missing > 0 && !self.short_of_threads.swap(true, Relaxed);
        let unnamed = missing > state.names.len();
        wake_sleepers(state);
        unasked || unnamed
    }

    /// Gets a name from the user's function, and has a new thread started.
    ///
    /// A thread inherits its creator's affinity, priority and namespaces, which a task may have
    /// changed. So where there is a sysmon, which runs no user code, it does the starting.
    pub(crate) fn ask_for_thread(&self, host: &impl Host) {
        self.name_a_thread(host);
        if host.has_sysmon() || self.add_thread(host).is_err() {
            host.wake_timekeeper();
        }
    }

    pub(crate) fn name_a_thread(&self, host: &impl Host) {
        let name = host.threads().next_name(host.config());
        self.state.lock().names.push_back(name);
    }

    /// Starts one thread, here, if queued work needs one. Says whether it did.
    pub(crate) fn add_thread(&self, host: &impl Host) -> io::Result<bool> {
        let mut state = self.state.lock();
        let missing = state.missing_threads();
        self.short_of_threads.store(missing > 1, Relaxed);
        if missing == 0 {
            state.names.clear();
            return Ok(false);
        }
        let need = match state.ready_jobs() + state.ready_calls() + state.in_place {
            0 => Need::Optional,
            _ => Need::Required,
        };
        self.start_thread(state, host, need).map(|()| true)
    }

    /// Starts a thread ahead of the next handoff, unless one is idle. Says whether there is one.
    pub(crate) fn keep_a_spare(&self, host: &impl Host) -> bool {
        let state = self.state.lock();
        if state.idle() > state.ready_work() || state.closed {
            return true;
        }
        // A thread that queued work is waiting for would be no spare.
        state.missing_threads() == 0 && self.start_thread(state, host, Need::Optional).is_ok()
    }

    fn start_thread(
        &self,
        mut state: MutexGuard<'_, PoolState>,
        host: &impl Host,
        need: Need,
    ) -> io::Result<()> {
        let name = state.names.pop_front();
        state.threads += 1;
        state.starting += 1;
        drop(state);
        let own = host.clone();
        let serve = move || own.pool().serve(&own);
        let started = host.threads().start(name, need, host.clone(), serve);
        if started.is_err() {
            let mut state = self.state.lock();
            state.threads -= 1;
            state.starting -= 1;
            self.short_of_threads
                .store(state.missing_threads() > 0, Relaxed);
            let abandoned = state.closed && state.threads == 0;
            drop(state);
            if abandoned {
                // `close` left the mandatory jobs to this thread, and nobody will try again.
                drop(self.close());
            }
        }
        started
    }

    pub(crate) fn is_short_of_threads(&self) -> bool {
        self.short_of_threads.load(Relaxed)
    }

    /// Counts a call of `block_in_place` against the limit, if there is room or `past_limit`.
    pub(crate) fn begin_in_place(&self, past_limit: bool) -> bool {
        let mut state = self.state.lock();
        let allowed = past_limit || state.room() > 0;
        state.in_place += usize::from(allowed);
        allowed
    }

    /// True if a job that may now start needs a new thread, which the caller must see to.
    #[must_use]
    pub(crate) fn end_in_place(&self) -> bool {
        let mut state = self.state.lock();
        state.in_place -= 1;
        self.dispatch(state)
    }

    pub(crate) fn stats(&self) -> PoolStats {
        let state = self.state.lock();
        // Duties go first, so a thread that is still starting will take one.
        let on_duty = state.on_duty + state.starting.min(state.duties.len());
        PoolStats {
            on_duty,
            threads: state.threads - on_duty,
            idle: state.sleepers.len(),
            queued: state.jobs.len(),
        }
    }

    /// The jobs that are queued, and those that are running.
    pub(crate) fn jobs(&self) -> [Vec<TaskMeta>; 2] {
        let state = self.state.lock();
        let queued = state.jobs.iter().map(|job| TaskMeta::of(&job.task));
        let running = state.statuses.iter().filter_map(|status| status.task());
        [queued.collect(), running.collect()]
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub(crate) fn shrink(&self) {
        let outgrown = crate::upkeep::shrink(&mut self.state.lock().jobs);
        drop(outgrown);
    }

    /// Whether any job or awaited call is queued or running.
    pub(crate) fn is_busy(&self) -> bool {
        let state = self.state.lock();
        state.running_jobs > 0 || !state.jobs.is_empty() || !state.awaited_calls.is_empty()
    }

    /// Refuses new jobs, and lets idle threads exit. Returns the queued jobs that will not run, for
    /// the caller to drop.
    #[must_use]
    pub(crate) fn close(&self) -> Vec<Runnable> {
        let mut state = self.state.lock();
        state.closed = true;
        self.is_closed.store(true, Relaxed);
        state.awaited_calls.clear();
        let calls = std::mem::take(&mut state.calls);
        let sleepers = std::mem::take(&mut state.sleepers);
        state.called += sleepers.len();
        // With no thread to run them, the caller runs the mandatory jobs.
        let staffed = state.threads > 0;
        // A job for which a thread is already waking or starting counts as begun, and so runs.
        let coming = if staffed { state.ready_jobs() } else { 0 };
        (state.jobs.iter_mut().take(coming)).for_each(|job| job.mandatory = true);
        let (kept, ours) = (state.jobs.drain(..)).partition(|job| job.mandatory && staffed);
        state.jobs = kept;
        drop(state);
        sleepers.into_iter().for_each(|sleeper| sleeper.send(()));
        let run_or_cancel = |job: Job| match job.mandatory {
            true => {
                job.task.run_once();
                None
            }
            false => Some(job.task),
        };
        ours.into_iter()
            .filter_map(run_or_cancel)
            .chain(calls.into_values())
            .collect()
    }
}

#[cfg(all(test, not(unstall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn withdrawing_the_last_duty_leaves_the_others() {
        let pool = Pool::new(1);
        for proc in [7, 0, 7, 1] {
            let _ = pool.assign(proc, Box::new(|| {}));
        }
        assert!(pool.withdraw_last(7));
        assert!(!pool.withdraw_last(2));
        let state = pool.state.lock();
        let left = state.duties.iter().filter_map(|(proc, _)| *proc);
        assert_eq!(left.collect::<Vec<_>>(), [7, 0, 1]);
    }
}
