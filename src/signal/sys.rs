//! The Linux part of signal delivery.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, RawFd};

use nix::sys::eventfd::{EfdFlags, EventFd};

/// No architecture numbers a signal higher. MIPS has 128, and the others 64.
pub(super) const MAX_SIGNAL: usize = 128;

/// Whether this system has a signal with this positive number.
pub(super) fn exists(number: c_int) -> bool {
    number <= libc::SIGRTMAX()
}

/// Gives one edge to every poller that watches it, each time it rings.
///
/// Nobody reads it: each write to an eventfd is a new edge whatever its count, and a read by one
/// poller would hide that edge from the others. The count has 64 bits, so it never fills.
pub(super) struct Bell(EventFd);

impl Bell {
    pub(super) fn new() -> io::Result<Self> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        Ok(Self(EventFd::from_flags(flags)?))
    }

    /// Async-signal-safe: it is one `write`.
    pub(super) fn ring(&self) {
        let _ = self.0.write(1);
    }
}

impl AsRawFd for Bell {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
