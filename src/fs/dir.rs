//! Creating and listing directories.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, FileType, Metadata};
use std::future::poll_fn;
use std::os::unix::fs::{DirBuilderExt, DirEntryExt};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use unstall_executor::{JoinHandle, spawn_blocking};

use super::{backlog, on_pool};
use crate::io::offload::{OwedYield, job_failed};

/// How many entries the first trip to the pool fetches. Each later trip doubles it, up to `MOST`,
/// so a glance at a huge directory is cheap and a walk through it makes few trips.
const FEWEST: usize = 32;
const MOST: usize = 512;

/// How many entries a task may take without yielding.
const PER_TURN: usize = 32;

/// Creates directories with chosen options.
///
/// ```
/// use unstall::fs::{self, DirBuilder};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("state/keys");
/// DirBuilder::new().recursive(true).mode(0o700).create(&path).await?;
/// assert!(fs::metadata(&path).await?.is_dir());
/// # Ok(()) }
/// ```
#[derive(Debug, Default)]
pub struct DirBuilder {
    recursive: bool,
    mode: Option<u32>,
}

impl DirBuilder {
    /// Starts with mode `0o777`, not recursive.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to create missing parents too, and accept a directory that exists.
    pub fn recursive(&mut self, recursive: bool) -> &mut Self {
        self.recursive = recursive;
        self
    }

    /// The permission bits of each new directory, before the umask.
    pub fn mode(&mut self, mode: u32) -> &mut Self {
        self.mode = Some(mode);
        self
    }

    /// Creates the directory `path`.
    pub async fn create(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let (mut builder, path) = (fs::DirBuilder::new(), path.as_ref().to_owned());
        builder
            .recursive(self.recursive)
            .mode(self.mode.unwrap_or(0o777));
        on_pool(move || builder.create(path)).await
    }
}

/// Lists a directory, in no particular order and without `.` and `..`.
///
/// Entries are fetched in batches, so one may have been removed by the time you get it.
///
/// ```
/// use unstall::fs;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// fs::write(folder.path().join("a.log"), "").await?;
///
/// let mut names = Vec::new();
/// let mut entries = fs::read_dir(folder.path()).await?;
/// while let Some(entry) = entries.next_entry().await? {
///     names.push(entry.file_name());
/// }
/// assert_eq!(names, ["a.log"]);
/// # Ok(()) }
/// ```
pub async fn read_dir(path: impl AsRef<Path>) -> io::Result<ReadDir> {
    let path = path.as_ref().to_owned();
    on_pool(move || Ok(ReadDir::fetch(fs::read_dir(path)?, FEWEST))).await
}

/// The entries of a directory, from [`read_dir`].
///
/// It does not descend into subdirectories. To walk a tree, keep a list of those still to visit:
///
/// ```
/// use unstall::fs;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// fs::create_dir_all(folder.path().join("a/b")).await?;
///
/// let (mut pending, mut visited) = (vec![folder.path().to_owned()], 0);
/// while let Some(path) = pending.pop() {
///     visited += 1;
///     let mut entries = fs::read_dir(path).await?;
///     while let Some(entry) = entries.next_entry().await? {
///         if entry.file_type().await?.is_dir() {
///             pending.push(entry.path());
///         }
///     }
/// }
/// assert_eq!(visited, 3);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct ReadDir {
    fetched: VecDeque<io::Result<DirEntry>>,
    rest: Rest,
    taken: usize,
    owed: OwedYield,
}

#[derive(Debug)]
enum Rest {
    Unfetched { listing: fs::ReadDir, batch: usize },
    Fetching(JoinHandle<ReadDir>),
    Nothing,
}

impl ReadDir {
    /// Blocks.
    fn fetch(mut listing: fs::ReadDir, batch: usize) -> Self {
        let entries = listing.by_ref().take(batch);
        let fetched: VecDeque<_> = entries.map(|entry| entry.map(DirEntry::new)).collect();
        let rest = if fetched.len() < batch {
            Rest::Nothing
        } else {
            let batch = MOST.min(2 * batch);
            Rest::Unfetched { listing, batch }
        };
        Self {
            fetched,
            rest,
            taken: 0,
            owed: OwedYield::default(),
        }
    }

    /// Yields the next entry, or `None` after the last.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: it has no effect unless it completes.
    pub async fn next_entry(&mut self) -> io::Result<Option<DirEntry>> {
        poll_fn(|cx| self.poll_next_entry(cx)).await
    }

    /// The polling form of [`next_entry`](Self::next_entry). Only the latest waker is woken.
    pub fn poll_next_entry(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<DirEntry>>> {
        while self.fetched.is_empty() {
            if let Rest::Fetching(job) = &mut self.rest {
                let fetched = ready!(Pin::new(job).poll(cx));
                self.rest = Rest::Nothing;
                *self = fetched.map_err(job_failed)?;
            } else if let Rest::Unfetched { listing, batch } =
                mem::replace(&mut self.rest, Rest::Nothing)
            {
                self.rest = Rest::Fetching(spawn_blocking(move || Self::fetch(listing, batch)));
            } else {
                break;
            }
        }
        ready!(self.owed.poll_pay(cx));
        self.taken += 1;
        self.owed.set(self.taken % PER_TURN == 0);
        Poll::Ready(self.fetched.pop_front().transpose())
    }
}

/// One name in a directory.
///
/// ```
/// use unstall::fs;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// fs::create_dir(folder.path().join("cache")).await?;
///
/// let entry = fs::read_dir(folder.path()).await?.next_entry().await?.unwrap();
/// assert!(entry.file_type().await?.is_dir());
/// assert_eq!(entry.path(), folder.path().join("cache"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct DirEntry {
    std: Arc<fs::DirEntry>,
    /// Most filesystems list this with the name.
    file_type: Option<FileType>,
}

impl DirEntry {
    /// May block.
    fn new(entry: fs::DirEntry) -> Self {
        Self {
            file_type: entry.file_type().ok(),
            std: Arc::new(entry),
        }
    }

    /// The path given to [`read_dir`], joined with the name.
    pub fn path(&self) -> PathBuf {
        self.std.path()
    }

    /// The name alone.
    pub fn file_name(&self) -> OsString {
        self.std.file_name()
    }

    /// The inode number.
    pub fn ino(&self) -> u64 {
        self.std.ino()
    }

    /// Describes the entry, without following a symbolic link.
    pub async fn metadata(&self) -> io::Result<Metadata> {
        let entry = Arc::clone(&self.std);
        on_pool(move || backlog::caught_up(|| entry.metadata())).await
    }

    /// The kind of the entry, without following a symbolic link.
    pub async fn file_type(&self) -> io::Result<FileType> {
        match self.file_type {
            Some(known) => Ok(known),
            None => Ok(self.metadata().await?.file_type()),
        }
    }
}
