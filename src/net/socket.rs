//! What every kind of socket has in common: registering, descriptor traits and readiness methods.
//!
//! tokio's API repeats the same methods on many types and has no trait for them. The macros here
//! and in the sibling modules write each one once. Those that take `|this| expression` use it to
//! get from `self` to the type's `Evented`.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};

use socket2::{SockAddr, SockRef, Socket};

use super::sys::EINPROGRESS;
use crate::evented::{Direction, Evented, Interest, Ready};

pub(super) const DATAGRAM: Interest = Interest::READABLE.add(Interest::WRITABLE);
/// Streams have to know about urgent data, because a read stops short at its mark.
pub(super) const STREAM: Interest = DATAGRAM.add(Interest::PRIORITY);

/// The kernel cuts this down to `net.core.somaxconn`. A shorter queue drops connections in a
/// burst, and each costs its client a second.
pub(super) const DEFAULT_BACKLOG: u32 = u32::MAX;

/// Registers a socket that we made.
#[track_caller]
pub(super) fn register<T: AsRawFd + From<Socket>>(
    socket: Socket,
    interest: Interest,
    assumed: Ready,
) -> io::Result<Evented<T>> {
    Evented::assuming(socket.into(), interest, assumed).map_err(|(_, error)| error)
}

/// Registers a socket that the user made.
#[track_caller]
pub(super) fn adopt<T: AsFd + AsRawFd>(socket: T, interest: Interest) -> io::Result<Evented<T>> {
    if cfg!(all(debug_assertions, not(tokio_allow_from_blocking_fd))) {
        assert!(
            SockRef::from(&socket).nonblocking()?,
            "`from_std` was given a blocking socket: call `set_nonblocking(true)` on it first, \
             or build with `--cfg tokio_allow_from_blocking_fd` to skip this check"
        );
    }
    // A stream may still be connecting, and its owner may wait to be told that it is writable.
    let assumed = if interest == DATAGRAM {
        Ready::WRITABLE
    } else {
        Ready::EMPTY
    };
    Evented::assuming(socket, interest, assumed).map_err(|(_, error)| error)
}

pub(super) async fn connect<T>(socket: Socket, addr: SockAddr) -> io::Result<Evented<T>>
where
    T: AsFd + AsRawFd + From<Socket>,
{
    match socket.connect(&addr) {
        Err(error) if error.raw_os_error() != Some(EINPROGRESS) => return Err(error),
        _ => {}
    }
    // Not registered until now, since an unconnected socket reports a hang-up.
    let stream: Evented<T> = register(socket, STREAM, Ready::EMPTY)?;
    let outcome = poll_fn(|cx| stream.poll_ready(cx, Direction::Write)).await?;
    // A failure closes the socket, so only then is there an error to ask for.
    if outcome.ready().is_write_closed() {
        SockRef::from(stream.get_ref())
            .take_error()?
            .map_or(Ok(()), Err)?;
    }
    Ok(stream)
}

pub(super) fn listen(socket: &Socket, backlog: u32) -> io::Result<()> {
    socket.listen(backlog.try_into().unwrap_or(i32::MAX))
}

#[inline]
pub(super) fn ip_addr(addr: &SockAddr) -> io::Result<SocketAddr> {
    addr.as_socket()
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "not an IPv4 or IPv6 address"))
}

/// `AsFd` and `AsRawFd`.
macro_rules! fd_traits {
    ($name:ident, |$this:ident| $fd:expr) => {
        impl std::os::fd::AsFd for $name {
            #[inline]
            #[track_caller]
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                let $this = self;
                std::os::fd::AsFd::as_fd($fd)
            }
        }

        impl std::os::fd::AsRawFd for $name {
            #[inline]
            #[track_caller]
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsRawFd::as_raw_fd(&std::os::fd::AsFd::as_fd(self))
            }
        }
    };
}

/// The descriptor traits of a socket that is not registered yet, kept in its field `inner`.
macro_rules! unregistered_socket {
    ($name:ident) => {
        $crate::net::socket::fd_traits!($name, |this| &this.inner);

        impl std::os::fd::FromRawFd for $name {
            /// Takes over `fd`, which should be in non-blocking mode.
            unsafe fn from_raw_fd(fd: std::os::fd::RawFd) -> Self {
                // SAFETY: the caller hands over an open descriptor.
                let inner = unsafe { socket2::Socket::from_raw_fd(fd) };
                Self { inner }
            }
        }

        impl std::os::fd::IntoRawFd for $name {
            fn into_raw_fd(self) -> std::os::fd::RawFd {
                self.inner.into_raw_fd()
            }
        }
    };
}

/// What a registered socket shares with `$std`, which its field `io` wraps. `$wrap` makes the
/// socket from an `Evented`.
macro_rules! registered_socket {
    ($name:ident($std:ty), $addr:ty, $interest:expr, $wrap:expr) => {
        impl $name {
            /// Registers a socket, which must already be in non-blocking mode.
            ///
            /// # Panics
            ///
            /// Outside an executor with I/O, and in a debug build if the socket is blocking.
            #[track_caller]
            pub fn from_std(socket: $std) -> std::io::Result<$name> {
                $crate::net::socket::adopt(socket, $interest).map($wrap)
            }

            /// Deregisters the socket and returns it, still in non-blocking mode.
            pub fn into_std(self) -> std::io::Result<$std> {
                Ok(self.io.into_inner())
            }

            /// The address that the socket is bound to.
            pub fn local_addr(&self) -> std::io::Result<$addr> {
                self.io.get_ref().local_addr().map(<$addr>::from)
            }

            /// Returns and clears the pending error (`SO_ERROR`).
            pub fn take_error(&self) -> std::io::Result<Option<std::io::Error>> {
                self.io.get_ref().take_error()
            }
        }

        impl TryFrom<$std> for $name {
            type Error = std::io::Error;

            /// The same as `from_std`.
            #[track_caller]
            fn try_from(socket: $std) -> std::io::Result<Self> {
                Self::from_std(socket)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(self.io.get_ref(), f)
            }
        }

        $crate::net::socket::fd_traits!($name, |this| this.io.get_ref());
    };
}

/// The listed ones of `ready`, `readable` and `writable`.
macro_rules! wait_methods {
    (|$this:ident| $io:expr, $($name:ident: $interest:ident),*) => {
        /// Waits until any of `interest` may be ready, and says which. Follow it with a `try_*`
        /// call, which can still fail with `WouldBlock`.
        ///
        /// A closed direction counts as ready for good, so check for that or the loop will spin.
        /// Neither this nor the `try_*` calls spend the task's budget, so they never force a yield.
        ///
        /// # Cancel safety
        ///
        /// Waiting uses nothing up, so it is safe to cancel.
        pub async fn ready(&self, interest: $crate::io::Interest) -> std::io::Result<$crate::io::Ready> {
            let $this = self;
            Ok($io.ready(interest).await?.ready())
        }

        $(
            #[doc = concat!("[`ready`](Self::ready) for `Interest::", stringify!($interest), "`.")]
            pub async fn $name(&self) -> std::io::Result<()> {
                let $this = self;
                $io.ready($crate::io::Interest::$interest).await.map(drop)
            }
        )*
    };
}

/// A method that polls for readiness in each listed direction.
macro_rules! poll_ready_methods {
    (|$this:ident| $io:expr, $($name:ident: $direction:ident),*) => {$(
        /// Polls for readiness in this direction. Of all the `poll_*` calls in one direction, only
        /// the latest is woken.
        pub fn $name(&self, cx: &mut std::task::Context<'_>) -> std::task::Poll<std::io::Result<()>> {
            let $this = self;
            $io.poll_ready(cx, $crate::evented::Direction::$direction).map_ok(drop)
        }
    )*};
}

/// What a socket that goes both ways has besides its reads and writes.
macro_rules! duplex_methods {
    ($addr:ty, $poll_read:ident, $poll_write:ident) => {
        /// The address that the socket is connected to.
        pub fn peer_addr(&self) -> std::io::Result<$addr> {
            self.io.get_ref().peer_addr().map(<$addr>::from)
        }

        $crate::net::socket::wait_methods!(|this| this.io, readable: READABLE, writable: WRITABLE);
        $crate::net::socket::poll_ready_methods!(|this| this.io, $poll_read: Read, $poll_write: Write);

        /// Runs `f`, a syscall of your own on this socket, if it is ready for `interest`.
        /// Otherwise fails with `WouldBlock`.
        ///
        /// `WouldBlock` from `f` clears that readiness, so `f` must return it only when the kernel
        /// did, and `interest` should be just the one kind that the call needs. `f` must not use
        /// this type's own I/O methods.
        pub fn try_io<R>(&self, interest: $crate::io::Interest, f: impl FnOnce() -> std::io::Result<R>) -> std::io::Result<R> {
            self.io.try_io(interest, $crate::evented::BlockedBy::User, f)
        }

        /// Like [`try_io`](Self::try_io), but waits for readiness and calls `f` again until it
        /// returns something other than `WouldBlock`.
        pub async fn async_io<R>(&self, interest: $crate::io::Interest, f: impl FnMut() -> std::io::Result<R>) -> std::io::Result<R> {
            self.io.async_io(interest, $crate::evented::BlockedBy::User, f).await
        }
    };
}

pub(super) use {
    duplex_methods, fd_traits, poll_ready_methods, registered_socket, unregistered_socket,
    wait_methods,
};
