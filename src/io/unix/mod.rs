//! Readiness for any descriptor that epoll can watch.
//!
//! Use [`AsyncFd`] for a descriptor that has no type in this crate, such as a terminal, an inotify
//! instance or a socket that a C library owns. Regular files cannot be watched.
//!
//! ```
//! use std::io::ErrorKind;
//! use unstall::io::unix::AsyncFd;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let file = tempfile::tempfile()?;
//! // SAFETY: a `File` keeps its one descriptor open.
//! let refused = unsafe { AsyncFd::register(file) }.unwrap_err();
//! let (_file, error) = refused.into_parts();
//! assert_eq!(error.kind(), ErrorKind::PermissionDenied);
//! # Ok(()) }
//! ```

mod async_fd;
mod guard;

pub use async_fd::{AsyncFd, AsyncFdRegisterError};
pub use guard::{AsyncFdReadyGuard, AsyncFdReadyMutGuard, TryIoError};

#[doc(hidden)]
#[deprecated = "renamed to `AsyncFdRegisterError`"]
pub type AsyncFdTryNewError<T> = AsyncFdRegisterError<T>;
