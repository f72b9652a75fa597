//! Asking whether a thread runs or sleeps.

use std::time::Duration;

use crate::Thread;

/// What the kernel says about a thread.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// CPU time used since it started.
    pub cpu: Duration,
    /// Whether it wants a CPU.
    pub state: ThreadState,
}

/// Whether a thread wants a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    /// Running, or queued for a CPU.
    Runnable,
    /// Waiting in the kernel.
    Asleep,
    /// The system does not say.
    Unknown,
}

impl Thread {
    /// Its CPU time and state, or `None` once it has exited.
    pub fn probe(&self) -> Option<Probe> {
        Prober::default().probe(self)
    }
}

/// Probes threads again and again, and spares procfs while one waits for a CPU: a runnable thread
/// has to run before it can sleep.
#[derive(Debug, Default)]
pub struct Prober {
    /// The thread last found runnable, and its CPU time just before.
    runnable: Option<(i32, Duration)>,
    reuses: u8,
}

impl Prober {
    /// The kernel takes a hypervisor's stolen time off the CPU clock, which can hide a short run.
    const MAX_REUSES: u8 = 4;

    /// As [`Thread::probe`].
    pub fn probe(&mut self, thread: &Thread) -> Option<Probe> {
        let cpu = thread.cpu_time()?;
        let state = self.state((thread.id(), cpu), || thread.state());
        Some(Probe { cpu, state })
    }

    fn state(
        &mut self,
        seen: (i32, Duration),
        read: impl FnOnce() -> Option<ThreadState>,
    ) -> ThreadState {
        if self.runnable == Some(seen) && self.reuses < Self::MAX_REUSES {
            self.reuses += 1;
            return ThreadState::Runnable;
        }
        let state = read().unwrap_or(ThreadState::Unknown);
        self.runnable = (state == ThreadState::Runnable).then_some(seen);
        self.reuses = 0;
        state
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ThreadState::{Asleep, Runnable};

    #[test]
    fn only_a_runnable_thread_that_has_not_run_is_taken_on_trust_and_not_for_long() {
        let mut prober = Prober::default();
        let mut state =
            |id, micros, real| prober.state((id, Duration::from_micros(micros)), || Some(real));
        assert_eq!(state(1, 5, Asleep), Asleep);
        assert_eq!(state(1, 5, Runnable), Runnable);
        assert_eq!(state(1, 6, Asleep), Asleep);
        assert_eq!(state(1, 6, Runnable), Runnable);
        assert_eq!(state(2, 6, Asleep), Asleep);
        assert_eq!(state(2, 6, Runnable), Runnable);
        for _ in 0..Prober::MAX_REUSES {
            assert_eq!(state(2, 6, Asleep), Runnable);
        }
        assert_eq!(state(2, 6, Asleep), Asleep);
    }
}
