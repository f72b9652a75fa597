//! A descriptor of the user's own, registered with the poller.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::task::{Context, Poll};
use std::{error, fmt, io};

use super::{AsyncFdReadyGuard, AsyncFdReadyMutGuard};
use crate::evented::{BlockedBy, Direction, Evented, Interest, Ready};

const DUPLEX: Interest = Interest::READABLE.add(Interest::WRITABLE);

/// Owns a non-blocking descriptor and tells when it is ready.
///
/// Readiness is edge-triggered. It stays set until you clear it, and comes back only with a new
/// event, so clear it only when the descriptor has said `WouldBlock`. [`async_io`](Self::async_io)
/// and each guard's `try_io` do just that.
///
/// Any number of tasks can wait with the `async` methods, all of which are safe to cancel. The
/// `poll_*` methods wake only their latest caller in each direction.
///
/// A descriptor can be in only one `AsyncFd` of an executor at a time.
///
/// ```
/// use std::os::unix::net::UnixDatagram;
/// use unstall::io::Interest;
/// use unstall::io::unix::AsyncFd;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (ours, theirs) = UnixDatagram::pair()?;
/// ours.set_nonblocking(true)?;
/// // SAFETY: a socket keeps its one descriptor open.
/// let ours = unsafe { AsyncFd::register(ours) }?;
///
/// theirs.send(b"event")?;
/// let mut buf = [0; 16];
/// let len =
///     ours.async_io(Interest::READABLE, |socket| socket.recv(&mut buf)).await?;
/// assert_eq!(&buf[..len], b"event");
/// # Ok(()) }
/// ```
pub struct AsyncFd<T: AsRawFd> {
    pub(super) io: Evented<T>,
}

impl<T: AsRawFd> AsyncFd<T> {
    /// Registers `inner` for reading and writing. The error gives it back.
    ///
    /// # Safety
    ///
    /// For as long as the `AsyncFd` owns `inner`, `as_raw_fd` must return one and the same
    /// descriptor, which must stay open on the same file.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
    #[track_caller]
    pub unsafe fn register(inner: T) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::attach(inner, DUPLEX)
    }

    /// Like [`register`](Self::register), but only `interest` will be reported.
    ///
    /// # Safety
    ///
    /// As for [`register`](Self::register).
    #[track_caller]
    pub unsafe fn register_with_interest(
        inner: T,
        interest: Interest,
    ) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::attach(inner, interest)
    }

    /// [`register`](Self::register) without its `unsafe`, dropping `inner` on failure.
    #[deprecated = "it cannot make sure that the descriptor stays open: use `register`"]
    #[track_caller]
    pub fn new(inner: T) -> io::Result<Self> {
        Ok(Self::attach(inner, DUPLEX)?)
    }

    /// [`register_with_interest`](Self::register_with_interest) without its `unsafe`, dropping
    /// `inner` on failure.
    #[deprecated = "it cannot make sure that the descriptor stays open: use `register_with_interest`"]
    #[track_caller]
    pub fn with_interest(inner: T, interest: Interest) -> io::Result<Self> {
        Ok(Self::attach(inner, interest)?)
    }

    /// [`register`](Self::register) without its `unsafe`.
    #[deprecated = "it cannot make sure that the descriptor stays open: use `register`"]
    #[track_caller]
    pub fn try_new(inner: T) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::attach(inner, DUPLEX)
    }

    /// [`register_with_interest`](Self::register_with_interest) without its `unsafe`.
    #[deprecated = "it cannot make sure that the descriptor stays open: use `register_with_interest`"]
    #[track_caller]
    pub fn try_with_interest(
        inner: T,
        interest: Interest,
    ) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::attach(inner, interest)
    }

    #[track_caller]
    fn attach(inner: T, interest: Interest) -> Result<Self, AsyncFdRegisterError<T>> {
        match Evented::assuming(inner, interest, Ready::EMPTY) {
            Ok(io) => Ok(Self { io }),
            Err((inner, cause)) => Err(AsyncFdRegisterError { inner, cause }),
        }
    }

    /// The wrapped value.
    pub fn get_ref(&self) -> &T {
        self.io.get_ref()
    }

    /// The wrapped value, which must keep its descriptor.
    pub fn get_mut(&mut self) -> &mut T {
        self.io.parts_mut().1
    }

    /// Deregisters the descriptor and returns the wrapped value.
    pub fn into_inner(self) -> T {
        self.io.into_inner()
    }

    /// Polls until a read is worth trying.
    pub fn poll_read_ready<'a>(
        &'a self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyGuard<'a, T>>> {
        (self.io.poll_ready(cx, Direction::Read)).map_ok(|seen| AsyncFdReadyGuard::new(self, seen))
    }

    /// Like [`poll_read_ready`](Self::poll_read_ready), with mutable access.
    pub fn poll_read_ready_mut<'a>(
        &'a mut self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyMutGuard<'a, T>>> {
        (self.io.poll_ready(cx, Direction::Read))
            .map_ok(|seen| AsyncFdReadyMutGuard::new(self, seen))
    }

    /// Polls until a write is worth trying.
    pub fn poll_write_ready<'a>(
        &'a self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyGuard<'a, T>>> {
        (self.io.poll_ready(cx, Direction::Write)).map_ok(|seen| AsyncFdReadyGuard::new(self, seen))
    }

    /// Like [`poll_write_ready`](Self::poll_write_ready), with mutable access.
    pub fn poll_write_ready_mut<'a>(
        &'a mut self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyMutGuard<'a, T>>> {
        (self.io.poll_ready(cx, Direction::Write))
            .map_ok(|seen| AsyncFdReadyMutGuard::new(self, seen))
    }

    /// Waits for any of `interest`. With several, clear each by itself, with
    /// [`clear_ready_matching`](AsyncFdReadyGuard::clear_ready_matching).
    pub async fn ready(&self, interest: Interest) -> io::Result<AsyncFdReadyGuard<'_, T>> {
        let seen = self.io.ready(interest).await?;
        Ok(AsyncFdReadyGuard::new(self, seen))
    }

    /// Like [`ready`](Self::ready), with mutable access.
    pub async fn ready_mut(
        &mut self,
        interest: Interest,
    ) -> io::Result<AsyncFdReadyMutGuard<'_, T>> {
        let seen = self.io.parts_mut().0.ready(interest).await?;
        Ok(AsyncFdReadyMutGuard::new(self, seen))
    }

    /// Waits until a read is worth trying.
    pub async fn readable(&self) -> io::Result<AsyncFdReadyGuard<'_, T>> {
        self.ready(Interest::READABLE).await
    }

    /// Like [`readable`](Self::readable), with mutable access.
    pub async fn readable_mut(&mut self) -> io::Result<AsyncFdReadyMutGuard<'_, T>> {
        self.ready_mut(Interest::READABLE).await
    }

    /// Waits until a write is worth trying.
    pub async fn writable(&self) -> io::Result<AsyncFdReadyGuard<'_, T>> {
        self.ready(Interest::WRITABLE).await
    }

    /// Like [`writable`](Self::writable), with mutable access.
    pub async fn writable_mut(&mut self) -> io::Result<AsyncFdReadyMutGuard<'_, T>> {
        self.ready_mut(Interest::WRITABLE).await
    }

    /// Calls `f` each time the descriptor is ready for `interest`, until it returns something
    /// other than `WouldBlock`. `interest` should be just the one kind that `f` needs.
    pub async fn async_io<R>(
        &self,
        interest: Interest,
        mut f: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.io
            .async_io(interest, BlockedBy::User, || f(self.get_ref()))
            .await
    }

    /// Like [`async_io`](Self::async_io), with mutable access.
    pub async fn async_io_mut<R>(
        &mut self,
        interest: Interest,
        mut f: impl FnMut(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        let (registration, inner) = self.io.parts_mut();
        registration
            .async_io(interest, BlockedBy::User, || f(inner))
            .await
    }

    /// Calls `f` if the descriptor is ready for `interest`, and otherwise fails with `WouldBlock`.
    /// That error from `f` clears the readiness.
    pub fn try_io<R>(
        &self,
        interest: Interest,
        f: impl FnOnce(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.io
            .try_io(interest, BlockedBy::User, || f(self.get_ref()))
    }

    /// Like [`try_io`](Self::try_io), with mutable access.
    pub fn try_io_mut<R>(
        &mut self,
        interest: Interest,
        f: impl FnOnce(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        let (registration, inner) = self.io.parts_mut();
        registration.try_io(interest, BlockedBy::User, || f(inner))
    }
}

impl<T: AsRawFd> AsRawFd for AsyncFd<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.get_ref().as_raw_fd()
    }
}

impl<T: AsRawFd> AsFd for AsyncFd<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: whoever registered it promised that it stays open while `self` owns it.
        unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) }
    }
}

impl<T: AsRawFd + fmt::Debug> fmt::Debug for AsyncFd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The `Some` is what tokio prints.
        f.debug_struct("AsyncFd")
            .field("inner", &Some(self.get_ref()))
            .finish()
    }
}

/// Why a descriptor could not be registered, together with its owner.
pub struct AsyncFdRegisterError<T> {
    inner: T,
    cause: io::Error,
}

impl<T> AsyncFdRegisterError<T> {
    /// The value that was to be registered, and the error.
    pub fn into_parts(self) -> (T, io::Error) {
        (self.inner, self.cause)
    }
}

impl<T> From<AsyncFdRegisterError<T>> for io::Error {
    fn from(error: AsyncFdRegisterError<T>) -> io::Error {
        error.cause
    }
}

impl<T> error::Error for AsyncFdRegisterError<T> {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.cause)
    }
}

impl<T> fmt::Debug for AsyncFdRegisterError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.cause)
    }
}

impl<T> fmt::Display for AsyncFdRegisterError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}
