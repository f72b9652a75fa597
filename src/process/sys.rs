//! The Linux part of waiting for a child.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

/// Opens a close-on-exec descriptor that becomes readable when process `pid` exits.
pub(super) fn open_exit_descriptor(pid: u32) -> io::Result<OwnedFd> {
    // SAFETY: `pidfd_open` takes a process id and flags, and touches no memory.
    let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid as libc::pid_t, 0) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nobody else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}
