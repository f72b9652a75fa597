//! The main loop of a pool thread: it takes work, sleeps when there is none, and at last exits.

use std::sync::Arc;
use std::time::Duration;

use unstall_primitives::spin::Spinner;
use unstall_primitives::unwind::OnDrop;
use unstall_primitives::{Mailbox, MutexGuard};

use super::Pool;
use super::state::{PoolState, wake_sleepers};
use crate::blocking::Host;
use crate::threads::PollStatus;
use crate::upkeep::heap;

/// The least time between two checks of whether a thread that had to stay may retire.
const RECHECK_RETIREMENT: Duration = Duration::from_millis(250);

impl Pool {
    pub(super) fn serve(&self, host: &impl Host) {
        let mailbox = Arc::new(Mailbox::default());
        let status = Arc::new(PollStatus::default());
        let _unlists =
            OnDrop(|| (self.state.lock().statuses).retain(|other| !Arc::ptr_eq(other, &status)));
        let mut spinner = Spinner::default();
        let mut has_polled = false;
        let mut state = self.state.lock();
        state.starting -= 1;
        state.statuses.push(Arc::clone(&status));
        loop {
            if let Some((_, duty)) = state.duties.pop_front() {
                state.on_duty += 1;
                wake_sleepers(state);
                duty();
                has_polled = true;
                state = self.state.lock();
                state.on_duty -= 1;
            } else if state.ready_calls() > 0 {
                let (key, task) = state.calls.pop_first().expect("one is ready");
                state.running_calls += 1;
                wake_sleepers(state);
                task.run_once();
                // After the caller's wake-up, so that a paused clock cannot jump in between.
                self.abandon_call(host, key);
                state = self.state.lock();
                state.running_calls -= 1;
            } else if state.ready_jobs() > 0 {
                let job = state.jobs.pop_front().expect("one is ready");
                state.running_jobs += 1;
                wake_sleepers(state);
                status.begin(&job.task);
                job.task.run_once();
                status.end();
                state = self.state.lock();
                state.running_jobs -= 1;
            } else if state.closed {
                state.threads -= 1;
                return;
            } else {
                state.sleepers.push(Arc::clone(&mailbox));
                drop(state);
                if host.driver().timers.is_paused() {
                    // A paused clock waits for running jobs before it jumps.
                    host.driver().notify();
                }
                let keep_alive = host.config().keep_alive;
                let Some(awake) = self.sleep(&mailbox, &mut spinner, keep_alive, has_polled) else {
                    heap::sweep_before_retiring(host);
                    // Upkeep counts only polls, so it would miss the memory left by a burst of
                    // jobs.
                    return host.note_use();
                };
                state = awake;
            }
        }
    }

    /// Returns with the lock held. `None` means that the thread has left the pool and must exit.
    fn sleep(
        &self,
        mailbox: &Arc<Mailbox<()>>,
        spinner: &mut Spinner,
        mut keep_alive: Duration,
        has_polled: bool,
    ) -> Option<MutexGuard<'_, PoolState>> {
        let is_called = heap::sweep_until_called(mailbox);
        while !is_called && mailbox.receive_eagerly(spinner, Some(keep_alive)).is_none() {
            // A thread stays if it owns something that would die with it. If the OS cannot say, any
            // thread that has polled tasks stays, as in tokio.
            if unstall_os::owns_resources().unwrap_or(has_polled) {
                keep_alive = keep_alive.max(RECHECK_RETIREMENT);
                continue;
            }
            let mut state = self.state.lock();
            let Some(place) = state.sleepers.iter().position(|s| Arc::ptr_eq(s, mailbox)) else {
                // It has just been woken, and the message is on its way.
                drop(state);
                mailbox.receive(None);
                break;
            };
            state.sleepers.remove(place);
            // Queued work may be counting on this thread.
            let retires = state.ready_work() == 0;
            state.threads -= usize::from(retires);
            return (!retires).then_some(state);
        }
        let mut state = self.state.lock();
        state.called -= 1;
        Some(state)
    }
}
