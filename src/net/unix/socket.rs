//! A Unix socket before it connects or listens.

use std::io;
use std::path::Path;

use socket2::{Domain, SockAddr, Socket, Type};

use super::mode_t;
use crate::evented::{Interest, Ready};
use crate::net::socket::{self, unregistered_socket};
use crate::net::{UnixDatagram, UnixListener, UnixStream, sys};

/// A Unix socket to set up, before it becomes a [`UnixStream`], a [`UnixListener`] or a
/// [`UnixDatagram`]. Those conversions panic outside an executor with I/O.
///
/// ```
/// use std::os::unix::fs::PermissionsExt;
/// use unstall::net::UnixSocket;
/// use unstall::net::unix::Permissions;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("admin.sock");
///
/// let socket = UnixSocket::new_stream()?;
/// socket.set_permissions(Permissions::from_mode(0o600))?;
/// socket.bind(&path)?;
/// let _listener = socket.listen(16)?;
/// assert_eq!(path.metadata()?.permissions().mode() & 0o077, 0);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct UnixSocket {
    pub(super) inner: Socket,
}

impl UnixSocket {
    /// A socket for [`connect`](Self::connect) or [`listen`](Self::listen).
    pub fn new_stream() -> io::Result<UnixSocket> {
        sys::socket(Domain::UNIX, Type::STREAM).map(|inner| Self { inner })
    }

    /// A socket for [`datagram`](Self::datagram).
    pub fn new_datagram() -> io::Result<UnixSocket> {
        sys::socket(Domain::UNIX, Type::DGRAM).map(|inner| Self { inner })
    }

    /// Sets the mode that [`bind`](Self::bind) will create the file with, less the umask, so that
    /// it is never open to more users. It fails once the socket is bound to a path.
    pub fn set_permissions(&self, perm: Permissions) -> io::Result<()> {
        match self.inner.local_addr()?.as_pathname() {
            Some(_) => Err(misuse("set_permissions", "bound")),
            None => sys::set_socket_mode(self, perm.mode),
        }
    }

    /// Sets the local address. A leading zero byte makes it an abstract name.
    pub fn bind(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.inner.bind(&SockAddr::unix(path)?)
    }

    /// Starts listening, with room for `backlog` connections that wait to be accepted. It fails on
    /// a datagram socket.
    #[track_caller]
    pub fn listen(self, backlog: u32) -> io::Result<UnixListener> {
        let socket = self.unless(Type::DGRAM, "listen")?;
        socket::listen(&socket, backlog)?;
        socket::register(socket, Interest::READABLE, Ready::EMPTY).map(UnixListener::new)
    }

    /// Connects like [`UnixStream::connect`]. It fails on a datagram socket.
    pub async fn connect(self, path: impl AsRef<Path>) -> io::Result<UnixStream> {
        UnixStream::connect_socket(self.unless(Type::DGRAM, "connect")?, SockAddr::unix(path)?)
            .await
    }

    /// Makes the socket ready to send and receive. It fails on a stream socket.
    #[track_caller]
    pub fn datagram(self) -> io::Result<UnixDatagram> {
        let socket = self.unless(Type::STREAM, "datagram")?;
        socket.take_error()?.map_or(Ok(()), Err)?;
        UnixDatagram::new(socket)
    }

    /// The socket, unless it is of the type that `method` is not for.
    fn unless(self, wrong: Type, method: &str) -> io::Result<Socket> {
        match self.inner.r#type()? {
            kind if kind != wrong => Ok(self.inner),
            Type::DGRAM => Err(misuse(method, "datagram")),
            _ => Err(misuse(method, "stream")),
        }
    }
}

unregistered_socket!(UnixSocket);

fn misuse(method: &str, kind: &str) -> io::Error {
    io::Error::other(format!("{method} cannot be called on a {kind} socket"))
}

/// The mode of a socket's file, for [`UnixSocket::set_permissions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Permissions {
    mode: mode_t,
}

impl Permissions {
    /// From mode bits such as `0o600`.
    pub fn from_mode(mode: mode_t) -> Permissions {
        Self { mode }
    }

    /// The mode bits.
    pub fn mode(&self) -> mode_t {
        self.mode
    }
}
