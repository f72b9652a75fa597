//! Drops the tasks of a current-thread executor.
//!
//! There is no other thread to take over when a destructor blocks on a future. So its wait drives
//! I/O and timers, and drops further tasks if that does not end it. In the end, sockets and timers
//! fail, as they do in a multi-threaded executor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unstall_netpoll::Events;

use unstall_primitives::{Scoped, per_thread, with_local};
use unstall_task::wake_contained;

use super::Single;
use crate::scheduler::{CLEAN_UP_GRACE, POLL_GRACE, poll};

per_thread! {
    /// The executor whose tasks this thread is dropping.
    static TEARDOWN: Scoped<Teardown> = Scoped::new();
}

/// If the caller is a destructor that a teardown runs, returns only once `is_woken`.
pub(crate) fn help_teardown(is_woken: impl Fn() -> bool) {
    with_local(&TEARDOWN, |slot| {
        slot.with(|teardown| teardown.map(|teardown| teardown.wait(is_woken)))
    });
}

/// A wake from another thread does not interrupt the poller, so each wait is limited to this.
const WAIT: Duration = Duration::from_millis(1);

pub(crate) struct Teardown(pub(crate) Arc<Single>);

impl Teardown {
    /// Drops the tasks in the global queue.
    pub(crate) fn run(&self) {
        let drop_all = || self.0.shared.with_task_hooks(|_| while self.drop_next() {});
        with_local(&TEARDOWN, |slot| slot.set(self, drop_all));
    }

    fn drop_next(&self) -> bool {
        let task = self.0.shared.global.pop();
        task.map(poll::cancel)
            .inspect(|()| self.0.counters.finished.add(1))
            .is_some()
    }

    fn wait(&self, is_woken: impl Fn() -> bool) {
        let driver = &self.0.shared.driver;
        let (mut events, mut wakers) = (Events::with_capacity(64), Vec::new());
        let start = Instant::now();
        while !is_woken() {
            // Wait before dropping more tasks: this destructor may hold a lock that theirs take.
            if start.elapsed() >= POLL_GRACE && self.drop_next() {
                continue;
            }
            if start.elapsed() >= CLEAN_UP_GRACE {
                driver.fail_all(&mut wakers);
            }
            driver.poll(&mut events, Some(WAIT), &mut wakers);
            wakers.drain(..).for_each(wake_contained);
        }
    }
}
