//! Spinning before sleep, but only while it has been paying off.
//!
//! A sleep and its wake-up cost about 10 µs of CPU. A thread spins when its last wait was about
//! that short, so a quiet or I/O-paced program never does.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_micros(20);

/// On one CPU the awaited thread cannot run while we spin.
static USEFUL: AtomicBool = AtomicBool::new(false);

/// Says whether the process has a second CPU. Until then no thread spins.
pub fn allow(has_second_cpu: bool) {
    USEFUL.store(has_second_cpu && !cfg!(unstall_loom), Relaxed);
}

/// Whether one waiter's spins have been paying off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spinner {
    /// Short waits to see before spinning again.
    doubt: u8,
    /// Spins in a row that failed, as when both threads share a CPU.
    failures: u8,
    promising: bool,
}

impl Spinner {
    /// Whether the next spin is likely to work.
    pub fn is_promising(&self) -> bool {
        self.promising
    }

    /// Notes how long after going to sleep the waiter was woken.
    pub fn slept(&mut self, gap: Duration) {
        if gap < LIMIT && USEFUL.load(Relaxed) {
            self.promising = self.doubt == 0;
            self.doubt = self.doubt.saturating_sub(1);
        }
    }

    /// Tries `attempt` every `pause` for a short while, if that is likely to work.
    pub fn spin<T>(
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
