//! Fences on other threads, with `membarrier`.

use nix::libc;

use super::sandbox;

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
