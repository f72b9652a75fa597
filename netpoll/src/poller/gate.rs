//! A wake-up that needs no descriptor.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Ends one wait for each ring, or the next wait if there is none. Rings merge until they are taken.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    rung: Mutex<bool>,
    changed: Condvar,
}

impl Gate {
    pub(crate) fn ring(&self) {
        *self.lock() = true;
        self.changed.notify_one();
    }

    pub(crate) fn is_rung(&self) -> bool {
        *self.lock()
    }

    /// Returns whether it took a ring. It may also end early without one.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> bool {
        let mut rung = self.lock();
        if !*rung && timeout != Some(Duration::ZERO) {
            rung = match timeout {
                None => (self.changed.wait(rung)).unwrap_or_else(PoisonError::into_inner),
                Some(timeout) => {
                    let woken = self.changed.wait_timeout(rung, timeout);
                    woken.unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
        std::mem::take(&mut *rung)
    }

    fn lock(&self) -> MutexGuard<'_, bool> {
        self.rung.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
