//! The operations that take paths and keep nothing open.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use castaway::cast;
use unstall_executor::{is_shut_down, yield_now};

use super::backlog::{catch_up, caught_up};
use super::inode::Links::{Follow, Keep};
use super::on_pool;
use super::sys::{self, Attempt, Contents};

/// Tries `cached` in this poll, and if it declines runs `blocking` on the pool.
pub(super) async fn cached_or_on_pool<T: Send + 'static>(
    path: impl AsRef<Path>,
    cached: impl FnOnce(&Path) -> Attempt<T>,
    blocking: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    // Neither the panic outside an executor nor the error after shutdown depends on the caches.
    let attempt = (!is_shut_down()).then(|| cached(path.as_ref())).flatten();
    if let Some(outcome) = attempt {
        // The caller's timeouts and neighbours get the turn that a trip to the pool would give them.
        yield_now().await;
        return outcome;
    }
    let path = path.as_ref().to_owned();
    on_pool(move || {
        sys::learn_support();
        blocking(path)
    })
    .await
}

/// Describes what `path` leads to, following symbolic links.
pub async fn metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    let blocking = |path| caught_up(|| fs::metadata(&path));
    cached_or_on_pool(path, sys::metadata, blocking).await
}

/// Like [`metadata`], but describes a symbolic link itself.
///
/// ```
/// use unstall::fs;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let link = folder.path().join("current");
/// fs::symlink("no such release", &link).await?;
/// assert!(fs::symlink_metadata(&link).await?.is_symlink());
/// assert!(!fs::try_exists(&link).await?);
/// # Ok(()) }
/// ```
pub async fn symlink_metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    let blocking = |path| caught_up(|| fs::symlink_metadata(&path));
    cached_or_on_pool(path, sys::symlink_metadata, blocking).await
}

/// Whether `path` leads to anything. A broken symbolic link does not. It is an error if that
/// cannot be told, as in a directory that may not be searched.
///
/// ```
/// use unstall::fs;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// assert!(fs::try_exists(folder.path()).await?);
/// assert!(!fs::try_exists(folder.path().join("missing")).await?);
/// # Ok(()) }
/// ```
pub async fn try_exists(path: impl AsRef<Path>) -> io::Result<bool> {
    cached_or_on_pool(path, sys::exists, fs::exists).await
}

/// Reads a whole file.
pub async fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    read_as(path, Ok).await
}

/// Reads a whole file, which must be UTF-8 or the error is
/// [`InvalidData`](ErrorKind::InvalidData).
///
/// ```
/// use std::io::ErrorKind;
/// use unstall::fs;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("binary");
/// fs::write(&path, [0xff]).await?;
/// let error = fs::read_to_string(&path).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidData);
/// # Ok(()) }
/// ```
pub async fn read_to_string(path: impl AsRef<Path>) -> io::Result<String> {
    let not_text = || io::Error::new(ErrorKind::InvalidData, "stream did not contain valid UTF-8");
    let decode = move |bytes| String::from_utf8(bytes).map_err(|_| not_text());
    read_as(path, decode).await
}

/// Reads a whole file. `decode` runs where the read did, so a long file is not decoded in a poll.
async fn read_as<T: Send + 'static>(
    path: impl AsRef<Path>,
    decode: impl Fn(Vec<u8>) -> io::Result<T> + Copy + Send + 'static,
) -> io::Result<T> {
    let cached = move |path: &Path| {
        Some(sys::read(path)?.and_then(|contents| match contents {
            Contents::Whole(bytes) => decode(bytes).map(Ok),
            Contents::Unread(file) => Ok(Err(file)),
        }))
    };
    let blocking = move |path: PathBuf| {
        catch_up(&path, Follow);
        decode(fs::read(path)?).map(Ok)
    };
    let mut unread = match cached_or_on_pool(path, cached, blocking).await? {
        Ok(decoded) => return Ok(decoded),
        Err(file) => file,
    };
    on_pool(move || {
        let mut bytes = Vec::new();
        unread.read_to_end(&mut bytes)?;
        decode(bytes)
    })
    .await
}

/// Makes `contents` the whole of a file, creating it if need be. A `Vec<u8>` or a `String` is
/// moved to the pool; anything else is copied.
///
/// It neither syncs the file nor replaces it atomically.
///
/// ```
/// use unstall::fs;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("data");
/// fs::write(&path, "a long first version").await?;
/// fs::write(&path, [1, 2]).await?;
/// assert_eq!(fs::read(&path).await?, [1, 2]);
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Once polled, the write goes on even if the future is dropped.
pub async fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let path = path.as_ref().to_owned();
    let bytes = cast!(contents, Vec<u8>)
        .or_else(|other| cast!(other, String).map(String::into_bytes))
        .unwrap_or_else(|other| other.as_ref().to_vec());
    on_pool(move || {
        catch_up(&path, Follow);
        fs::write(path, bytes)
    })
    .await
}

/// Sets the permissions of what `path` leads to.
pub async fn set_permissions(path: impl AsRef<Path>, perm: Permissions) -> io::Result<()> {
    let path = path.as_ref().to_owned();
    on_pool(move || {
        catch_up(&path, Follow);
        fs::set_permissions(path, perm)
    })
    .await
}

/// Defines functions that pass their paths to a blocking function on the pool. A path that says
/// what it does with links first waits for the writes to its file.
macro_rules! always_on_pool {
    ($($(#[$doc:meta])* $name:ident($($path:ident $(: $links:ident)?),+) -> $value:ty = $blocking:path;)*) => {$(
        $(#[$doc])*
        pub async fn $name($($path: impl AsRef<Path>),+) -> io::Result<$value> {
            $(let $path = $path.as_ref().to_owned();)+
            on_pool(move || {
                $($(catch_up(&$path, $links);)?)+
                $blocking($($path),+)
            })
            .await
        }
    )*};
}

always_on_pool! {
    /// The absolute form of `path`, with no `.`, `..` or symbolic link in it.
    canonicalize(path) -> PathBuf = fs::canonicalize;
    /// Gives `to` the contents and permissions of `from`, and yields the number of bytes.
    copy(from: Follow, to: Follow) -> u64 = fs::copy;
    /// Creates a directory whose parent exists.
    create_dir(path) -> () = fs::create_dir;
    /// Creates a directory and its parents, where they are missing.
    create_dir_all(path) -> () = fs::create_dir_all;
    /// Makes `link` another name for the file `original`.
    hard_link(original: Keep, link) -> () = fs::hard_link;
    /// The path that a symbolic link holds.
    read_link(path) -> PathBuf = fs::read_link;
    /// Removes an empty directory.
    remove_dir(path) -> () = fs::remove_dir;
    /// Removes a directory and everything in it, following no symbolic link.
    remove_dir_all(path) -> () = fs::remove_dir_all;
    /// Removes one name of a file.
    remove_file(path: Keep) -> () = fs::remove_file;
    /// Moves a file or directory within its mount, replacing `to` if it exists.
    rename(from: Keep, to) -> () = fs::rename;
    /// Makes `link` a symbolic link to `original`.
    symlink(original, link) -> () = std::os::unix::fs::symlink;
}
