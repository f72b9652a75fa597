//! Files and directories.
//!
//! The kernel cannot report when a file is ready, so most calls here run their namesake in
//! [`std::fs`] on the blocking pool. Dropping such a call's future does not stop it. All of them
//! panic outside an executor.
//!
//! A few calls finish inside the caller's poll when the kernel can answer from memory: metadata,
//! opening a regular file for reading, seeks, and reads of up to 256 KiB (where `RWF_NOWAIT`
//! works). That takes Linux 5.12 and a local filesystem: ext2-4, XFS, Btrfs, F2FS or tmpfs.
//!
//! FIFOs, devices, and network, FUSE and overlay filesystems always use the pool, so a timeout
//! around them can fire. The kernel offers no way to decline a wait on a `fanotify` scanner or on
//! the journal, when it updates an access time; those count as stalls like any other.

mod dir;
mod file;
mod options;
mod path_ops;
mod sys;

use std::future::poll_fn;
use std::io;

use unstall_executor::{Handle, coop, spawn_blocking};

pub use dir::{DirBuilder, DirEntry, ReadDir, read_dir};
pub use file::File;
pub use options::{FileTimes, OpenOptions};
pub use path_ops::*;

use crate::io::offload::job_failed;

/// Runs a blocking call on the pool.
async fn on_pool<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    spawn_blocking(call).await.map_err(job_failed)?
}

/// Pays for a call that may finish without waiting, so that a loop of them still yields.
async fn spend_budget() {
    // Whether a program panics outside an executor must not depend on what the kernel has cached.
    drop(Handle::current());
    poll_fn(|cx| coop::poll_proceed(cx).map(|unit| unit.made_progress())).await;
}
