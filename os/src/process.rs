//! What concerns the whole process: its memory, its exit and its signals.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::libc;
use nix::unistd::{SysconfVar, sysconf};

/// The process's memory that is in RAM, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Resident {
    /// All of it.
    pub total: u64,
    /// The part that no file backs: heap and stacks.
    pub private: u64,
}

impl Resident {
    /// `None` without procfs, or if the program has added a seccomp filter. Allocates nothing.
    pub fn now() -> Option<Self> {
        let page = page_size() as u64;
        let file = super::sandbox::open("/proc/self/statm")?;
        let [_, resident, shared] = super::procfs::read_numbers(file)?;
        Some(Self {
            total: resident * page,
            private: resident.saturating_sub(shared) * page,
        })
    }
}

/// Makes no system call.
pub(crate) fn page_size() -> usize {
    let size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten();
    size.expect("POSIX requires a page size") as usize
}

/// Has `f` called when `main` returns or `process::exit` is called.
pub fn at_exit(f: extern "C" fn()) {
    // SAFETY: `f` is a safe function.
    unsafe { libc::atexit(f) };
}

/// A signal that a program can spare for asking questions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpSignal {
    /// `SIGQUIT`, which Ctrl-\ sends.
    Quit,
    /// `SIGUSR1`.
    User1,
    /// `SIGUSR2`.
    User2,
}

/// Notes the arrival of a signal. Other handlers go on working, but its default action is gone for
/// the life of the process.
#[derive(Debug)]
pub struct SignalFlag(Arc<AtomicBool>, signal_hook_registry::SigId);

impl SignalFlag {
    /// Starts listening.
    ///
    /// # Errors
    ///
    /// If the OS refuses the handler.
    pub fn new(signal: DumpSignal) -> io::Result<Self> {
        let number = match signal {
            DumpSignal::Quit => libc::SIGQUIT,
            DumpSignal::User1 => libc::SIGUSR1,
            DumpSignal::User2 => libc::SIGUSR2,
        };
        let flag = Arc::new(AtomicBool::new(false));
        let arrived = Arc::clone(&flag);
        // SAFETY: an atomic store is async-signal-safe.
        let id =
            unsafe { signal_hook_registry::register(number, move || arrived.store(true, Relaxed)) };
        Ok(Self(flag, id?))
    }

    /// Whether the signal has come since the last call.
    pub fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

impl Drop for SignalFlag {
    fn drop(&mut self) {
        signal_hook_registry::unregister(self.1);
    }
}
