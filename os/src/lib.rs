//! What only Linux has: thread probes, time slices and `membarrier`.
//!
//! A seccomp filter or an old kernel may refuse any of these calls. Each says what happens then.

mod process;
mod sample;
pub mod sandbox;
pub mod signals;
mod slice;
mod unwind;
mod usage;

use std::fs::File;
use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::time::{ClockId, clock_gettime};

pub use process::{DumpSignal, Resident, SignalFlag, at_exit, trim_heap};
pub use sample::{Sampler, Stack};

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
    /// procfs could not be read.
    Unknown,
}

/// A thread of this process, as the kernel knows it. Holds no descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    id: libc::pid_t,
    clock: libc::clockid_t,
}

impl Thread {
    /// The calling thread.
    pub fn current() -> Self {
        let mut clock = libc::CLOCK_THREAD_CPUTIME_ID;
        // SAFETY: the calling thread is alive, and `clock` is valid for a write.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        Self {
            id: nix::unistd::gettid().as_raw(),
            clock,
        }
    }

    /// The kernel's id for it.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// The CPU time it has used, or `None` once it has exited.
    pub fn cpu_time(&self) -> Option<Duration> {
        clock_gettime(ClockId::from_raw(self.clock))
            .ok()
            .map(Duration::from)
    }

    /// Its CPU time and state, or `None` once it has exited.
    pub fn probe(&self) -> Option<Probe> {
        Prober::default().probe(self)
    }

    /// Allocates nothing: the probed thread may be stuck inside the allocator.
    fn state(&self) -> Option<ThreadState> {
        use std::io::Write;
        let mut path = std::io::Cursor::new([0; 48]);
        write!(path, "/proc/self/task/{}/stat", self.id).ok()?;
        let path = std::str::from_utf8(&path.get_ref()[..path.position() as usize]).ok()?;
        // "id (name) state ...": the name is at most 15 bytes, and only numbers follow the state.
        let mut stat = [0; 64];
        let length = File::open(path).ok()?.read(&mut stat).ok()?;
        let name_end = stat[..length].iter().rposition(|&byte| byte == b')')?;
        match stat.get(name_end + 2)? {
            // Stopped by a signal or a debugger, it is no more blocked than under a quota.
            b'R' | b'T' | b't' => Some(ThreadState::Runnable),
            _ => Some(ThreadState::Asleep),
        }
    }
}

/// Probes threads again and again, and spares procfs while one waits for a CPU: a runnable thread
/// has to run before it can sleep.
#[derive(Debug, Default)]
pub struct Prober {
    /// The thread last found runnable, and its CPU time just before.
    runnable: Option<(libc::pid_t, Duration)>,
    reuses: u8,
}

impl Prober {
    /// The kernel takes a hypervisor's stolen time off the CPU clock, which can hide a short run.
    const MAX_REUSES: u8 = 4;

    /// As [`Thread::probe`].
    pub fn probe(&mut self, thread: &Thread) -> Option<Probe> {
        let cpu = thread.cpu_time()?;
        let state = self.state((thread.id, cpu), || thread.state());
        Some(Probe { cpu, state })
    }

    fn state(
        &mut self,
        seen: (libc::pid_t, Duration),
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

/// Makes the calling thread wake on time, even when every CPU is busy.
pub fn become_punctual() {
    Thread::current().shorten_slice();
    // The default slack of 50 µs would more than triple the shortest tick.
    if let Ok(slack) = prctl::get_timerslack() {
        USUAL_SLACK.get_or_init(|| slack as libc::c_ulong);
        let _ = prctl::set_timerslack(1_000);
    }
}

/// The timer slack that the process had before any thread became punctual.
static USUAL_SLACK: OnceLock<libc::c_ulong> = OnceLock::new();

/// Undoes the slice and timer slack that a new thread inherits when a punctual one starts it.
pub fn become_ordinary() {
    Thread::current().restore_slice();
    if let Some(&slack) = USUAL_SLACK.get() {
        let _ = prctl::set_timerslack(slack);
    }
}

/// How often the calling thread has gone to sleep. Zero if the kernel will not say.
pub fn sleeps_so_far() -> i64 {
    getrusage(UsageWho::RUSAGE_THREAD).map_or(0, |usage| usage.voluntary_context_switches() as _)
}

/// Whether the calling thread may be the parent of a process. If it exited, a child that asked for
/// `PR_SET_PDEATHSIG` would be killed.
pub fn may_have_children() -> bool {
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    // Without `__WALL`, a child that was cloned to exit without `SIGCHLD` would not count.
    waitid(
        Id::All,
        peek | WaitPidFlag::__WNOTHREAD | WaitPidFlag::__WALL,
    ) != Err(Errno::ECHILD)
}

/// Prepares the process for [`fence_all_threads`], and says whether it may be used.
pub fn register_for_fences() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

/// Makes every running thread of the process pass a full memory fence. False if refused.
pub fn fence_all_threads() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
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
