//! The settings for opening a file, and for changing its times.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use super::inode::Links;
use super::{File, backlog, on_pool};

/// How to open a [`File`]. The rules are those of [`std::fs::OpenOptions`].
///
/// ```
/// use unstall::fs;
/// use unstall::io::AsyncWriteExt;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("log");
/// for line in ["one\n", "two\n"] {
///     let mut log =
///         fs::OpenOptions::new().append(true).create(true).open(&path).await?;
///     log.write_all(line.as_bytes()).await?;
///     log.flush().await?;
/// }
/// assert_eq!(fs::read_to_string(&path).await?, "one\ntwo\n");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct OpenOptions(fs::OpenOptions);

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($argument:ident: $type:ty);)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $argument: $type) -> &mut Self {
            self.0.$name($argument);
            self
        }
    )*};
}

impl OpenOptions {
    /// Starts with every option off.
    pub fn new() -> OpenOptions {
        Self(fs::OpenOptions::new())
    }

    setters! {
        /// Allows reading.
        read(read: bool);
        /// Allows writing.
        write(write: bool);
        /// Allows writing, and sends every write to the end of the file.
        append(append: bool);
        /// Empties the file if it exists. Needs `write`.
        truncate(truncate: bool);
        /// Creates the file if it is missing. Needs `write` or `append`.
        create(create: bool);
        /// Creates the file, and fails if anything has that name. Needs `write` or `append`.
        create_new(create_new: bool);
        /// The permission bits of a new file, before the umask. The default is `0o666`.
        mode(mode: u32);
        /// More `O_*` flags for `open(2)`, in place of any given before. They cannot change the
        /// access mode.
        custom_flags(flags: i32);
    }

    /// Opens `path` with these options.
    pub async fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let (options, path) = (self.0.clone(), path.as_ref().to_owned());
        on_pool(move || {
            // It may empty the file.
            backlog::catch_up(&path, Links::Follow);
            options
                .open(path)
                .map(File::examine)
                .inspect(File::identify)
        })
        .await
    }
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<fs::OpenOptions> for OpenOptions {
    fn from(options: fs::OpenOptions) -> OpenOptions {
        Self(options)
    }
}

/// New times for a file. Those that are not set stay as they are.
///
/// ```
/// use std::time::UNIX_EPOCH;
/// use unstall::fs::{self, File};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let file = File::create(folder.path().join("artifact")).await?;
/// file.set_times(fs::FileTimes::new().set_modified(UNIX_EPOCH)).await?;
/// assert_eq!(file.metadata().await?.modified()?, UNIX_EPOCH);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "it changes nothing until it is passed to `File::set_times`"]
pub struct FileTimes(pub(super) fs::FileTimes);

impl FileTimes {
    /// Starts with no time set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets when the file was last read.
    pub fn set_accessed(self, t: SystemTime) -> Self {
        Self(self.0.set_accessed(t))
    }

    /// Sets when the file was last written.
    pub fn set_modified(self, t: SystemTime) -> Self {
        Self(self.0.set_modified(t))
    }
}
