//! Signal handlers that leave an earlier one working. One that is installed later has to call ours,
//! as that of `signal-hook` and of `unstall::signal` does.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::libc;

pub(super) type Action = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Our place in one signal's chain of handlers.
pub(super) struct Handler {
    pub(super) signal: c_int,
    previous: OnceLock<libc::sigaction>,
    outcome: OnceLock<Result<(), Errno>>,
}

impl Handler {
    pub(super) const fn new(signal: c_int) -> Self {
        Self {
            signal,
            previous: OnceLock::new(),
            outcome: OnceLock::new(),
        }
    }

    /// Installs `ours`, once for the life of the process.
    ///
    /// # Safety
    ///
    /// `ours` must be async-signal-safe.
    pub(super) unsafe fn install(&self, ours: Action) -> io::Result<()> {
        // SAFETY: `sigaction` is plain data, and the caller vouches for the function.
        let install = || unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            Errno::result(libc::sigaction(self.signal, ptr::null(), &mut action))?;
            self.previous.get_or_init(|| action);
            action.sa_sigaction = ours as usize;
            // The earlier handler's mask and stack are kept for it.
            action.sa_flags &= libc::SA_ONSTACK;
            action.sa_flags |= libc::SA_SIGINFO | libc::SA_RESTART;
            Errno::result(libc::sigaction(self.signal, &action, ptr::null_mut())).map(drop)
        };
        Ok((*self.outcome.get_or_init(install))?)
    }

    pub(super) fn is_installed(&self) -> bool {
        self.outcome.get() == Some(&Ok(()))
    }

    /// Calls the handler that ours replaced, if there was one. The default action is not taken.
    ///
    /// # Safety
    ///
    /// The arguments must be those that our handler was called with.
    pub(super) unsafe fn forward(&self, info: *mut libc::siginfo_t, context: *mut c_void) {
        let is_function = |previous: &&libc::sigaction| {
            ![libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction)
        };
        let Some(previous) = self.previous.get().filter(is_function) else {
            return;
        };
        let function = previous.sa_sigaction as *const ();
        // SAFETY: the flag says which type of function was installed.
        unsafe {
            if previous.sa_flags & libc::SA_SIGINFO == 0 {
                mem::transmute::<*const (), extern "C" fn(c_int)>(function)(self.signal);
            } else {
                mem::transmute::<*const (), Action>(function)(self.signal, info, context);
            }
        }
    }
}
