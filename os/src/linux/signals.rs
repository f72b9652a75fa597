//! Signal masks. `pthread_create` makes the same call, so no sandbox that allows threads forbids it.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// The signals that a thread blocks.
#[derive(Clone, Copy, Debug)]
pub struct Mask(SigSet);

impl Mask {
    /// The calling thread's.
    pub fn current() -> Self {
        Self(SigSet::thread_get_mask().unwrap_or(SigSet::empty()))
    }

    /// Makes it the calling thread's.
    pub fn apply(&self) {
        // It fails only for an invalid argument.
        let _ = self.0.thread_set_mask();
    }
}

/// Runs `f` with every asynchronous signal blocked. A thread that `f` starts inherits that mask, and
/// so takes no signal that the program means for its own threads.
pub fn with_all_blocked<R>(f: impl FnOnce() -> R) -> R {
    struct Restore(Option<Mask>);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.iter().for_each(Mask::apply);
        }
    }
    use Signal::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let mut blocked = SigSet::all();
    // A fault whose signal is blocked kills the process without running its handler.
    for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
        blocked.remove(fault);
    }
    let outer = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let _restore = Restore(outer.ok().map(Mask));
    f()
}
