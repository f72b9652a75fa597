//! Spinning before sleep, but only while it has been paying off.
//!
//! A sleep and its wake-up cost about 10 µs of CPU. A thread spins when its last wait was about
//! that short, so a quiet or I/O-paced program never does.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_micros(20);

/// On one CPU the awaited thread cannot run while we spin.
static USEFUL: AtomicBool = AtomicBool::new(false);

/// Finds out whether there is a second CPU. That reads files, so it is done when an executor is
/// built, and under a seccomp filter the number of Ps has to stand for it.
pub(crate) fn prepare(procs: usize) {
    static COUNTED: Once = Once::new();
    if cfg!(unstall_loom) || COUNTED.is_completed() {
        return;
    }
    if unstall_os::sandbox::is_harmless() {
        COUNTED.call_once(|| USEFUL.store(crate::config::cpus() > 1, Relaxed));
    } else if procs > 1 {
        USEFUL.store(true, Relaxed);
    }
}

/// One waiter's recent luck.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spinner {
    /// Short waits to see before spinning again.
    doubt: u8,
    /// Spins in a row that failed, as when both threads share a CPU.
    failures: u8,
    promising: bool,
}

impl Spinner {
    pub(crate) fn is_promising(&self) -> bool {
        self.promising
    }

    /// Notes how long after going to sleep the waiter was called.
    pub(crate) fn slept(&mut self, gap: Duration) {
        if gap < LIMIT && USEFUL.load(Relaxed) {
            self.promising = self.doubt == 0;
            self.doubt = self.doubt.saturating_sub(1);
        }
    }

    /// Tries `attempt` every `pause` for a short while, if that is likely to work.
    pub(crate) fn spin<T>(
        &mut self,
        pause: Duration,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        if !self.promising {
            return None;
        }
        let start = Instant::now();
        let mut tried_at = Duration::ZERO;
        while tried_at < LIMIT {
            std::hint::spin_loop();
            let now = start.elapsed();
            if now - tried_at >= pause {
                tried_at = now;
                if let Some(found) = attempt() {
                    self.failures = 0;
                    return Some(found);
                }
            }
        }
        self.promising = false;
        self.doubt = (1 << self.failures) - 1;
        self.failures = (self.failures + 1).min(7);
        None
    }
}
