//! Unix stream connections, and who is at their other end.

use std::io;
use std::os::unix::net;
use std::path::Path;

use socket2::{SockAddr, Socket, Type};

use super::{SocketAddr, gid_t, pid_t, uid_t};
use crate::evented::{Direction, Evented, Ready};
use crate::net::socket::{self, STREAM};
use crate::net::stream::stream_socket;
use crate::net::{UnixSocket, sys};

/// A connection over a Unix stream socket.
///
/// Shutting it down as an [`AsyncWrite`](crate::io::AsyncWrite) closes only the sending direction.
///
/// Get one from [`connect`](Self::connect), from a listener, or from [`pair`](Self::pair).
///
/// ```
/// use unstall::io::{AsyncReadExt, AsyncWriteExt};
/// use unstall::net::UnixStream;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (mut near, mut far) = UnixStream::pair()?;
/// near.write_all(b"reload").await?;
/// near.shutdown().await?;
///
/// let mut command = String::new();
/// far.read_to_string(&mut command).await?;
/// assert_eq!(command, "reload");
/// # Ok(()) }
/// ```
pub struct UnixStream {
    pub(in crate::net) io: Evented<net::UnixStream>,
}

impl UnixStream {
    /// Connects to the listener at `path`. A leading zero byte makes it an abstract name.
    ///
    /// If the listener's backlog is full this fails with `WouldBlock`, because Linux has no event
    /// for when there is room again.
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such file, and `ConnectionRefused` if nothing listens on it.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
    pub async fn connect<P: AsRef<Path>>(path: P) -> io::Result<UnixStream> {
        let addr = SocketAddr::parse(path.as_ref())?;
        Self::connect_addr(&addr).await
    }

    /// Like [`connect`](Self::connect), to an address.
    pub async fn connect_addr(socket_addr: &SocketAddr) -> io::Result<UnixStream> {
        Self::connect_socket(UnixSocket::new_stream()?.inner, socket_addr.to_kernel()?).await
    }

    /// Two unnamed streams that are connected to each other.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
    #[track_caller]
    pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
        let (one, other) = sys::socket_pair(Type::STREAM)?;
        Ok((Self::connected(one)?, Self::connected(other)?))
    }

    /// Who the peer was when it connected, listened or made the pair.
    pub fn peer_cred(&self) -> io::Result<UCred> {
        let (pid, uid, gid) = sys::peer_credentials(self)?;
        Ok(UCred {
            pid: Some(pid),
            uid,
            gid,
        })
    }

    pub(super) async fn connect_socket(socket: Socket, addr: SockAddr) -> io::Result<Self> {
        let io = socket::connect(socket, addr).await?;
        // Otherwise each of the peer's reads would make an event here.
        io.suspend(Direction::Write);
        Ok(Self { io })
    }

    #[track_caller]
    fn connected(socket: Socket) -> io::Result<Self> {
        socket::register(socket, STREAM, Ready::WRITABLE).map(|io| Self { io })
    }
}

stream_socket!(UnixStream(net::UnixStream), SocketAddr);

/// The credentials of a process, from [`UnixStream::peer_cred`].
///
/// The kernel supplies them, so a server can use them to decide what a client may do.
///
/// ```
/// use unstall::net::UnixStream;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (near, _far) = UnixStream::pair()?;
/// assert_eq!(near.peer_cred()?.pid(), Some(std::process::id() as i32));
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UCred {
    pid: Option<pid_t>,
    uid: uid_t,
    gid: gid_t,
}

impl UCred {
    /// Its effective user id.
    pub fn uid(&self) -> uid_t {
        self.uid
    }

    /// Its effective group id.
    pub fn gid(&self) -> gid_t {
        self.gid
    }

    /// Its process id. Linux always gives one, which is 0 if our PID namespace cannot see it.
    pub fn pid(&self) -> Option<pid_t> {
        self.pid
    }
}
