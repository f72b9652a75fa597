//! Telling whether two paths or descriptors lead to the same file.
//!
//! The calls go through libc, so they see the files that `std::fs` sees. They are of the kinds that
//! the program's loader made, and are skipped under a seccomp filter that was added since.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::stat::{self, FileStat};
use unstall_os::sandbox::may_read_files;

/// A regular file or a block device. Other files have none: a write to a pipe or a terminal may be
/// waiting for the very call that would wait for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Inode {
    device: u64,
    number: u64,
}

/// What a call does with a symbolic link at the end of its path.
#[derive(Clone, Copy)]
pub(super) enum Links {
    Follow,
    Keep,
}

impl Inode {
    fn new(mode: u32, device: u64, number: u64) -> Option<Self> {
        let stores = matches!(mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFBLK);
        stores.then_some(Self { device, number })
    }

    #[allow(clippy::useless_conversion, reason = "the widths vary by target")]
    fn from_stat(ask: impl FnOnce() -> nix::Result<FileStat>) -> Option<Self> {
        let about = may_read_files().then(ask)?.ok()?;
        Self::new(about.st_mode, about.st_dev.into(), about.st_ino.into())
    }

    /// One that no file has, and that differs for each `number`.
    pub(super) fn alone(number: u64) -> Self {
        let device = u64::MAX;
        Self { device, number }
    }

    pub(super) fn of(about: &Metadata) -> Option<Self> {
        Self::new(about.mode(), about.dev(), about.ino())
    }

    /// May block.
    pub(super) fn of_file(file: &File) -> Option<Self> {
        Self::from_stat(|| stat::fstat(file))
    }

    /// May block.
    pub(super) fn at(path: &Path, links: Links) -> Option<Self> {
        Self::from_stat(|| match links {
            Links::Follow => stat::stat(path),
            Links::Keep => stat::lstat(path),
        })
    }
}

/// False if `file` is not `inode`, as far as procfs can tell without asking the file's server. Also
/// false where this thread may not ask at all.
pub(super) fn may_be(file: &File, inode: Inode) -> bool {
    let listed_number = || {
        let mut text = [0; 256];
        let path = format!("/proc/thread-self/fdinfo/{}", file.as_raw_fd());
        let len = File::open(path).ok()?.read(&mut text).ok()?;
        let mut lines = std::str::from_utf8(&text[..len]).ok()?.lines();
        lines.find_map(|line| line.strip_prefix("ino:\t")?.parse::<u64>().ok())
    };
    inode.device != u64::MAX
        && may_read_files()
        && listed_number().is_none_or(|number| number == inode.number)
}
