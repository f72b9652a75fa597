//! Drops the tasks of a current-thread executor.
//!
//! There is no other thread to take over when a destructor blocks on a future. So its wait drives
//! I/O and timers, and drops further tasks if that does not end it. In the end, sockets and timers
//! fail, as they do in a multi-threaded executor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unstall_netpoll::Events;

use crate::context;
use crate::multi::{CLEAN_UP_GRACE, POLL_GRACE};
use crate::single::Single;
use crate::task::wake_contained;

/// The poller does not hear a wake from another thread, so a wait in it is this short.
const WAIT: Duration = Duration::from_millis(1);

pub(crate) struct Teardown(pub(crate) Arc<Single>);

impl Teardown {
    /// Drops the tasks in the global queue.
    pub(crate) fn run(&self) {
        context::with(|thread| thread.teardown.set(self, || while self.drop_next() {}));
    }

    fn drop_next(&self) -> bool {
        let task = self.0.shared.global.pop();
        task.map(drop)
            .inspect(|()| self.0.counters.finished.add(1))
            .is_some()
    }

    /// For a destructor that is blocked: returns once `is_woken`.
    pub(crate) fn wait(&self, is_woken: impl Fn() -> bool) {
        let driver = &self.0.shared.driver;
        let (mut events, mut wakers) = (Events::with_capacity(64), Vec::new());
        let start = Instant::now();
        while !is_woken() {
            // Not at once: the destructor may hold a lock that another one takes.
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
