//! Reaps children that were dropped while they ran.
//!
//! They are checked at each `SIGCHLD`, so they cost no descriptor, task or timer. The list belongs
//! to the process: what one executor leaves is reaped by the next that starts a child.

use std::sync::{Arc, Once};

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use unstall_netpoll::Poller;
use unstall_primitives::Mutex;

use crate::signal::relay::{self, Channel};

static ORPHANS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Takes over a child that has not been reaped. `poller` is where it was being watched.
pub(super) fn adopt(pid: u32, poller: &Arc<Poller>) {
    // Either of the two executors may be the one that goes on running.
    watch(poller);
    if let Some(current) = unstall_executor::try_current_poller() {
        watch(&current);
    }
    // The handler is in place, so an exit after this check is followed by `reap`, which waits for
    // the lock and then finds the child listed.
    let pid = Pid::from_raw(pid as i32);
    let mut orphans = ORPHANS.lock();
    if !try_reap(pid) {
        orphans.push(pid);
    }
}

/// Has `poller` look after the orphans too, in case their executors are gone.
pub(super) fn share_with(poller: &Arc<Poller>) {
    if !ORPHANS.lock().is_empty() {
        watch(poller);
    }
}

/// Fails only if the poller has shut down or descriptors have run out. Then `share_with` tries
/// again.
fn watch(poller: &Arc<Poller>) {
    static CATCH_UP: Once = Once::new();
    let caught = Channel::of(libc::SIGCHLD).and_then(|channel| {
        channel.hook.get_or_init(|| reap);
        relay::catch(libc::SIGCHLD, poller)
    });
    if caught.is_ok() {
        // An orphan that exited before there was a handler will send no other signal.
        CATCH_UP.call_once(reap);
    }
}

fn reap() {
    let mut orphans = ORPHANS.lock();
    orphans.retain(|&pid| !try_reap(pid));
    if orphans.is_empty() {
        orphans.shrink_to_fit();
    }
}

/// Whether the child is gone. An error means that it is: someone else has reaped it, or nix has no
/// name for the signal that killed it.
fn try_reap(pid: Pid) -> bool {
    waitpid(pid, Some(WaitPidFlag::WNOHANG)) != Ok(WaitStatus::StillAlive)
}
