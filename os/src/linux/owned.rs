//! What would die with a thread: children that asked for `PR_SET_PDEATHSIG`, and io_uring requests.

use std::io::{BufRead, BufReader, Read};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use nix::errno::Errno;
use nix::libc;
use nix::sys::wait::{Id, WaitPidFlag, waitid};

use super::sandbox;

/// Whether the calling thread owns something that would die with it. `None` if that cannot be known.
///
/// A child counts until it is reaped. The kernel does not say whose requests an io_uring holds, so
/// a thread that has used one counts for as long as the process has any.
pub fn owns_resources() -> Option<bool> {
    let children = has_children();
    if children == Some(true) {
        return children;
    }
    match may_have_requests() {
        Some(false) => children,
        requests => requests,
    }
}

fn has_children() -> Option<bool> {
    if sandbox::is_harmless() {
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        // Without `__WALL`, a child that was cloned to exit without `SIGCHLD` would not count.
        let own = WaitPidFlag::__WNOTHREAD | WaitPidFlag::__WALL;
        match waitid(Id::All, peek | own) {
            Ok(_) => return Some(true),
            Err(Errno::ECHILD) => return Some(false),
            Err(_) => {}
        }
    }
    let mut list = sandbox::open("/proc/thread-self/children")?;
    Some(list.read(&mut [0]).ok()? > 0)
}

fn may_have_requests() -> Option<bool> {
    match has_used_a_ring() {
        Some(false) => Some(false),
        _ if process_has_ring() == Some(false) => Some(false),
        used => used,
    }
}

/// `io_uring_enter` looks a registered ring up in the thread's io_uring context, and fails with
/// `EINVAL` if there is no context. Before Linux 5.18 it fails so in any case.
fn has_used_a_ring() -> Option<bool> {
    const REGISTERED_RING: libc::c_long = 1 << 4;
    static CAN_TELL: LazyLock<bool> = LazyLock::new(|| kernel_version() >= Some((5, 18)));
    if !sandbox::is_harmless() || !*CAN_TELL {
        return None;
    }
    let none: libc::c_long = 0;
    // SAFETY: it submits nothing, waits for nothing, and is given no pointer.
    let entered = unsafe {
        let call = libc::SYS_io_uring_enter;
        libc::syscall(call, none, none, none, REGISTERED_RING, none, none)
    };
    let unused = [Errno::EINVAL, Errno::ENOSYS, Errno::EPERM];
    Some(!Errno::result(entered).is_err_and(|error| unused.contains(&error)))
}

fn kernel_version() -> Option<(u32, u32)> {
    let system = nix::sys::utsname::uname().ok()?;
    let mut numbers = (system.release().to_str()?).split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// Threads that ask together share one reading, as long as it began after they asked.
fn process_has_ring() -> Option<bool> {
    static LAST: Mutex<Option<(Instant, bool)>> = Mutex::new(None);
    let asked = Instant::now();
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if last.is_none_or(|(began, _)| began <= asked) {
        *last = Some((Instant::now(), maps_show_ring()?));
    }
    last.map(|(_, found)| found)
}

fn maps_show_ring() -> Option<bool> {
    let mut maps = BufReader::new(sandbox::open("/proc/self/maps")?);
    let mut line = Vec::new();
    while maps.read_until(b'\n', &mut line).ok()? > 0 {
        if line.ends_with(b"anon_inode:[io_uring]\n") {
            return Some(true);
        }
        line.clear();
    }
    Some(false)
}
