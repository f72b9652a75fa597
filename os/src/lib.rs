//! What only Linux has: thread probes, time slices and `membarrier`.
//!
//! An old kernel may refuse any of these calls, and none is made unless [`sandbox`] allows it.
//! Each says what happens then.

mod cpus;
mod heap;
mod owned;
mod process;
mod procfs;
mod sample;
pub mod sandbox;
mod shortage;
pub mod signals;
mod slice;
mod unwind;
mod usage;

use std::io::Read;
use std::os::unix::thread::JoinHandleExt;
use std::sync::OnceLock;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use nix::time::{ClockId, clock_gettime};

pub use cpus::{CpuCounter, count_cpus, estimate_cpus};
pub use heap::{Arena, Sweep};
pub use owned::owns_resources;
pub use process::{DumpSignal, Resident, SignalFlag, at_exit};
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

/// A limit that the process is close to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// Its cgroup, or an ancestor, uses over 80% of its memory, without what can be reclaimed.
    Memory,
    /// Over 75% of its soft limit of descriptors is in use.
    Descriptors,
}

/// A thread of this process, as the kernel knows it. Holds no descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    id: libc::pid_t,
    clock: libc::clockid_t,
}

impl Thread {
    /// The calling thread. Makes no system call.
    pub fn current() -> Self {
        // SAFETY: the calling thread is alive.
        unsafe { Self::from_pthread(libc::pthread_self()) }.expect("this thread has a CPU clock")
    }

    /// The thread behind `handle`, or `None` if it has exited. Makes no system call.
    pub fn of<T>(handle: &JoinHandle<T>) -> Option<Self> {
        // SAFETY: a thread that has a handle is neither joined nor detached.
        unsafe { Self::from_pthread(handle.as_pthread_t() as libc::pthread_t) }
    }

    /// # Safety
    ///
    /// `thread` must be running, or else not yet joined or detached.
    unsafe fn from_pthread(thread: libc::pthread_t) -> Option<Self> {
        let mut clock = 0;
        // SAFETY: the caller's promise, and `clock` is valid for a write.
        let error = unsafe { libc::pthread_getcpuclockid(thread, &mut clock) };
        // The kernel's `make_thread_cpuclock` puts the inverted id above three bits of flags.
        let id = !(clock >> 3);
        (error == 0 && id > 0).then_some(Self { id, clock })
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
        // "id (name) state ...": the name is at most 15 bytes, and only numbers follow the state.
        let mut stat = [0; 64];
        let length = self.open("stat")?.read(&mut stat).ok()?;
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
///
/// A filter that is installed meanwhile may kill these calls. For a thread that starts with its
/// runtime, have the builder call [`Thread::shorten_slice`], and put off [`tighten_timer_slack`].
pub fn become_punctual() {
    Thread::current().shorten_slice();
    tighten_timer_slack();
}

/// Makes the calling thread's timed waits end within 1 µs. The default of 50 µs would more than
/// triple the monitor's shortest tick.
pub fn tighten_timer_slack() {
    if !sandbox::is_harmless() {
        return;
    }
    if let Ok(slack) = prctl::get_timerslack() {
        USUAL_SLACK.get_or_init(|| slack as libc::c_ulong);
        let _ = prctl::set_timerslack(1_000);
    }
}

/// The timer slack that the process had before any thread became punctual.
static USUAL_SLACK: OnceLock<libc::c_ulong> = OnceLock::new();

/// Undoes the slice and timer slack that a new thread inherits when a punctual one starts it.
/// Other threads should not call it, for the reason given at [`become_punctual`].
pub fn become_ordinary() {
    Thread::current().restore_slice();
    if let Some(&slack) = USUAL_SLACK.get().filter(|_| sandbox::is_harmless()) {
        let _ = prctl::set_timerslack(slack);
    }
}

/// How often the calling thread has gone to sleep. Zero if the kernel will not say.
pub fn sleeps_so_far() -> i64 {
    if sandbox::is_harmless() {
        count_sleeps()
    } else {
        0
    }
}

/// As [`sleeps_so_far`], but also under an inherited filter. Container runtimes allow the call, and
/// the user has asked for reports that need it.
pub fn sleeps_for_reports() -> i64 {
    if sandbox::may_read_files() {
        count_sleeps()
    } else {
        0
    }
}

fn count_sleeps() -> i64 {
    getrusage(UsageWho::RUSAGE_THREAD).map_or(0, |usage| usage.voluntary_context_switches() as _)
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
    sandbox::is_harmless() && unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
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
