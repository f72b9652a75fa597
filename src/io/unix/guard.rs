//! Readiness that an [`AsyncFd`] has reported, and the choice of whether to clear it.

use std::os::fd::AsRawFd;
use std::{fmt, io};

use unstall_netpoll::ReadyEvent;

use super::AsyncFd;
use crate::io::Ready;

/// Readiness from an [`AsyncFd`]. Dropping the guard leaves it set.
///
/// Readiness may be out of date, so use the guard in a loop.
///
/// ```
/// use std::os::unix::net::UnixDatagram;
/// use unstall::io::unix::AsyncFd;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (ours, theirs) = UnixDatagram::pair()?;
/// ours.set_nonblocking(true)?;
/// // SAFETY: a socket keeps its one descriptor open.
/// let ours = unsafe { AsyncFd::register(ours) }?;
/// theirs.send(b"event")?;
///
/// let len = loop {
///     let mut guard = ours.readable().await?;
///     if let Ok(result) = guard.try_io(|fd| fd.get_ref().recv(&mut [0; 16])) {
///         break result?;
///     }
/// };
/// assert_eq!(len, 5);
/// # Ok(()) }
/// ```
#[must_use = "clear the readiness or retain it, or the next wait will end at once"]
pub struct AsyncFdReadyGuard<'a, T: AsRawFd> {
    async_fd: &'a AsyncFd<T>,
    seen: ReadyEvent,
}

/// An [`AsyncFdReadyGuard`] that gives mutable access.
#[must_use = "clear the readiness or retain it, or the next wait will end at once"]
pub struct AsyncFdReadyMutGuard<'a, T: AsRawFd> {
    async_fd: &'a mut AsyncFd<T>,
    seen: ReadyEvent,
}

/// The operation given to a guard's `try_io` would block, and the readiness has been cleared.
#[derive(Debug)]
pub struct TryIoError(());

/// What both guards have. They hold a `$held`, and lend `try_io`'s closure a `$lent`.
macro_rules! guard {
    ($name:ident<$a:lifetime, $T:ident>, $debug:literal, $held:ty, $lent:ty) => {
        impl<$a, $T: AsRawFd> $name<$a, $T> {
            pub(super) fn new(async_fd: $held, seen: ReadyEvent) -> Self {
                Self { async_fd, seen }
            }

            /// What was reported, less what this guard has cleared.
            pub fn ready(&self) -> Ready {
                self.seen.ready()
            }

            /// Clears all that was reported, so that the next wait lasts until a new event. Do
            /// this only after `WouldBlock`, or that event may never come.
            ///
            /// Closed states stay, and so does everything if an event has come since the report.
            pub fn clear_ready(&mut self) {
                self.clear_ready_matching(Ready::ALL);
            }

            /// Like [`clear_ready`](Self::clear_ready), for just the conditions in `ready`.
            pub fn clear_ready_matching(&mut self, ready: Ready) {
                let used = self.seen.without(Ready::ALL - ready);
                self.async_fd.io.source().clear(used);
                self.seen = self.seen.without(ready);
            }

            /// Leaves the readiness set. It only shows that this is meant.
            pub fn retain_ready(&mut self) {}

            /// Calls `f`. If that would block, clears the readiness and returns `TryIoError`.
            pub fn try_io<R>(
                &mut self,
                f: impl FnOnce($lent) -> io::Result<R>,
            ) -> Result<io::Result<R>, TryIoError> {
                let result = f(self.async_fd);
                if result
                    .as_ref()
                    .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
                {
                    self.clear_ready();
                    return Err(TryIoError(()));
                }
                Ok(result)
            }
        }

        impl<$T: AsRawFd + fmt::Debug> fmt::Debug for $name<'_, $T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct($debug)
                    .field("async_fd", &self.async_fd)
                    .finish()
            }
        }
    };
}

guard!(
    AsyncFdReadyGuard<'a, T>,
    "ReadyGuard",
    &'a AsyncFd<T>,
    &'a AsyncFd<T>
);
guard!(
    AsyncFdReadyMutGuard<'a, T>,
    "MutReadyGuard",
    &'a mut AsyncFd<T>,
    &mut AsyncFd<T>
);

impl<'a, T: AsRawFd> AsyncFdReadyGuard<'a, T> {
    /// The `AsyncFd` that this came from.
    pub fn get_ref(&self) -> &'a AsyncFd<T> {
        self.async_fd
    }

    /// The value in that `AsyncFd`.
    pub fn get_inner(&self) -> &'a T {
        self.async_fd.get_ref()
    }
}

impl<T: AsRawFd> AsyncFdReadyMutGuard<'_, T> {
    /// The `AsyncFd` that this came from.
    pub fn get_ref(&self) -> &AsyncFd<T> {
        self.async_fd
    }

    /// The `AsyncFd` that this came from.
    pub fn get_mut(&mut self) -> &mut AsyncFd<T> {
        self.async_fd
    }

    /// The value in that `AsyncFd`.
    pub fn get_inner(&self) -> &T {
        self.async_fd.get_ref()
    }

    /// The value in that `AsyncFd`, which must keep its descriptor.
    pub fn get_inner_mut(&mut self) -> &mut T {
        self.async_fd.get_mut()
    }
}
