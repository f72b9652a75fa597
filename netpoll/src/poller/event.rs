//! A wake-up that needs no descriptor.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Each notification ends one wait, or else the next. Notifications merge until a wait takes them.
#[derive(Debug, Default)]
pub(crate) struct AutoResetEvent {
    woken: Mutex<bool>,
    changed: Condvar,
}

impl AutoResetEvent {
    pub(crate) fn wake(&self) {
        *self.lock() = true;
        self.changed.notify_one();
    }

    pub(crate) fn is_set(&self) -> bool {
        *self.lock()
    }

    /// Returns whether it took a notification. It may also end early without one.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> bool {
        let mut woken = self.lock();
        if !*woken && timeout != Some(Duration::ZERO) {
            woken = match timeout {
                None => (self.changed.wait(woken)).unwrap_or_else(PoisonError::into_inner),
                Some(timeout) => {
                    let woken = self.changed.wait_timeout(woken, timeout);
                    woken.unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
        std::mem::take(&mut *woken)
    }

    fn lock(&self) -> MutexGuard<'_, bool> {
        self.woken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
