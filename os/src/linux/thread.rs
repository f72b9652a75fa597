//! A thread's id, CPU clock and state.

use std::io::Read;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::libc;
use nix::time::{ClockId, clock_gettime};

use crate::ThreadState;

/// A thread of this process, as the kernel knows it. Holds no descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    pub(super) id: libc::pid_t,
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

    /// Allocates nothing: the probed thread may be stuck inside the allocator.
    pub(crate) fn state(&self) -> Option<ThreadState> {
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
