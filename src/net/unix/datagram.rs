//! Unix datagram sockets.

use std::io;
use std::net::Shutdown;
use std::os::unix::net;
use std::path::Path;
use std::task::{Context, Poll};

use socket2::{Socket, Type};

use super::SocketAddr;
use crate::evented::{Direction, Evented, Ready};
use crate::io::ReadBuf;
use crate::net::buffer::recv;
use crate::net::socket::{self, DATAGRAM};
use crate::net::{UnixSocket, datagram, sys};

/// A Unix datagram socket. Every method takes `&self`, so tasks can share one through an `Arc`.
/// If it is bound to a path, the file stays when it is dropped.
///
/// The functions that make one panic outside an executor with I/O.
///
/// Unlike UDP, it neither loses nor reorders datagrams: a sender waits while the receiver's queue
/// is full.
///
/// ```
/// use unstall::net::UnixDatagram;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("log.sock");
/// let collector = UnixDatagram::bind(&path)?;
/// UnixDatagram::unbound()?.send_to(b"started", &path).await?;
///
/// let mut buf = [0; 64];
/// let (len, sender) = collector.recv_from(&mut buf).await?;
/// assert_eq!(&buf[..len], b"started");
/// assert!(sender.is_unnamed());
/// # Ok(()) }
/// ```
pub struct UnixDatagram {
    io: Evented<net::UnixDatagram>,
}

impl UnixDatagram {
    /// A socket bound to `path`, which must not exist.
    #[track_caller]
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixDatagram> {
        let socket = UnixSocket::new_datagram()?.inner;
        socket.bind(&SocketAddr::parse(path.as_ref())?.to_kernel()?)?;
        Self::new(socket)
    }

    /// A socket with no address.
    #[track_caller]
    pub fn unbound() -> io::Result<UnixDatagram> {
        Self::new(UnixSocket::new_datagram()?.inner)
    }

    /// Two unnamed sockets that are connected to each other.
    #[track_caller]
    pub fn pair() -> io::Result<(UnixDatagram, UnixDatagram)> {
        let (one, other) = sys::socket_pair(Type::DGRAM)?;
        Ok((Self::new(one)?, Self::new(other)?))
    }

    #[track_caller]
    pub(super) fn new(socket: Socket) -> io::Result<Self> {
        socket::register(socket, DATAGRAM, Ready::WRITABLE).map(|io| Self { io })
    }

    /// Makes `path` the target of [`send`](Self::send), and the only one that is received from.
    pub fn connect<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        self.io.get_ref().connect(path)
    }

    /// Closes one or both directions.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.io.get_ref().shutdown(how)
    }

    /// Sends `buf` as one datagram to the socket at `target`.
    ///
    /// Linux reports room in a receiver's queue only to senders that are connected to it. To wait
    /// for a slow receiver efficiently, [`connect`](Self::connect) and [`send`](Self::send).
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has sent nothing.
    pub async fn send_to<P: AsRef<Path>>(&self, buf: &[u8], target: P) -> io::Result<usize> {
        self.io
            .async_write(move |socket| socket.send_to(buf, &target))
            .await
    }

    /// Polls for [`send_to`](Self::send_to). Only the latest caller is woken.
    pub fn poll_send_to<P: AsRef<Path>>(
        &self,
        cx: &mut Context<'_>,
        buf: &[u8],
        target: P,
    ) -> Poll<io::Result<usize>> {
        self.io.poll_io(cx, Direction::Write, || {
            self.io.get_ref().send_to(buf, &target)
        })
    }

    /// Like [`send_to`](Self::send_to), but fails with `WouldBlock` instead of waiting.
    pub fn try_send_to<P: AsRef<Path>>(&self, buf: &[u8], target: P) -> io::Result<usize> {
        self.io.try_write(|socket| socket.send_to(buf, target))
    }
}

datagram::datagram_socket!(
    UnixDatagram(net::UnixDatagram),
    SocketAddr,
    SocketAddr::from_kernel,
    |io| Self { io }
);
