//! The process's memory.

use nix::unistd::{SysconfVar, sysconf};

use crate::Resident;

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
