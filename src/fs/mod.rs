//! Files and directories.
//!
//! The kernel cannot report when a file is ready, so most calls here run their namesake in
//! [`std::fs`] on the blocking pool. Dropping such a call's future does not stop it. All of them
//! panic outside an executor.
//!
//! Once a write to a regular file is accepted, every later call here sees it, through any [`File`]
//! or path, flushed or not. Calls on other files do not wait for it. Under a seccomp filter that the
//! program installed itself, only calls on the same `File` are sure to see it.
//!
//! A few calls skip the pool when the kernel can answer from memory: metadata, opening a regular
//! file for reading, seeks, and reads of up to 256 KiB (where `RWF_NOWAIT` works). They still yield
//! once. That takes a local filesystem (ext2-4, XFS, Btrfs, F2FS or tmpfs), no seccomp filter, and
//! no library that replaces libc's file functions. Calls on paths need Linux 6.12, and calls on open
//! files 5.12.
//!
//! FIFOs, devices, and network, FUSE and overlay filesystems always use the pool, so a timeout
//! around them can fire. The kernel offers no way to decline a wait on a `fanotify` scanner or on
//! the journal, when it updates an access time; those count as stalls like any other.
//!
//! For a whole file, [`read`] and [`write()`] make fewer trips to the pool than a [`File`] does.
//! Errors are those of `std::fs`. To replace a file so that no reader sees half of it:
//!
//! ```
//! use unstall::fs;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let (draft, config) =
//!     (folder.path().join("draft"), folder.path().join("config"));
//!
//! fs::write(&draft, "port = 80").await?;
//! fs::rename(&draft, &config).await?;
//! assert_eq!(fs::read_to_string(&config).await?, "port = 80");
//! # Ok(()) }
//! ```

mod backlog;
mod dir;
mod file;
mod inode;
mod loss;
mod options;
mod path_ops;
mod sys;

use std::io;

use unstall_executor::spawn_blocking;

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
