//! A TCP socket before it connects or listens.

use std::net::SocketAddr;
use std::{fmt, io};

use socket2::{Domain, Socket, Type};

use crate::evented::{Interest, Ready};
use crate::net::options::{option, options};
use crate::net::socket::{self, unregistered_socket};
use crate::net::{TcpListener, TcpStream, sys};

/// A TCP socket to set options on, before it becomes a [`TcpStream`] or a [`TcpListener`].
///
/// Unlike [`TcpListener::bind`], it does not set `SO_REUSEADDR` for you. For an option that has no
/// method here, use its descriptor with a crate such as `socket2`.
///
/// ```
/// use unstall::net::TcpSocket;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let socket = TcpSocket::new_v4()?;
/// socket.set_reuseaddr(true)?;
/// socket.bind("127.0.0.1:0".parse()?)?;
/// let listener = socket.listen(128)?;
///
/// let socket = TcpSocket::new_v4()?;
/// socket.set_nodelay(true)?;
/// let client = socket.connect(listener.local_addr()?).await?;
/// assert!(client.nodelay()?);
/// # Ok(()) }
/// ```
pub struct TcpSocket {
    inner: Socket,
}

impl TcpSocket {
    /// A socket for IPv4.
    pub fn new_v4() -> io::Result<TcpSocket> {
        Self::new(Domain::IPV4)
    }

    /// A socket for IPv6.
    pub fn new_v6() -> io::Result<TcpSocket> {
        Self::new(Domain::IPV6)
    }

    /// Takes over a socket that is not connected yet, and must be in non-blocking mode.
    pub fn from_std_stream(std_stream: std::net::TcpStream) -> TcpSocket {
        Self {
            inner: std_stream.into(),
        }
    }

    pub(super) fn for_addr(addr: SocketAddr) -> io::Result<TcpSocket> {
        Self::new(Domain::for_address(addr))
    }

    fn new(domain: Domain) -> io::Result<TcpSocket> {
        sys::socket(domain, Type::STREAM).map(|inner| Self { inner })
    }

    /// Sets the local address.
    pub fn bind(&self, addr: SocketAddr) -> io::Result<()> {
        self.inner.bind(&addr.into())
    }

    /// Connects to `addr`.
    ///
    /// It fails and panics as [`TcpStream::connect`] does.
    pub async fn connect(self, addr: SocketAddr) -> io::Result<TcpStream> {
        let io = socket::connect(self.inner, addr.into()).await?;
        Ok(TcpStream { io })
    }

    /// Starts listening, with room for `backlog` connections that wait to be accepted. The kernel
    /// caps that at `net.core.somaxconn`.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
    #[track_caller]
    pub fn listen(self, backlog: u32) -> io::Result<TcpListener> {
        socket::listen(&self.inner, backlog)?;
        socket::register(self.inner, Interest::READABLE, Ready::EMPTY).map(TcpListener::new)
    }

    /// The address that the socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        socket::ip_addr(&self.inner.local_addr()?)
    }

    /// Returns and clears the pending error (`SO_ERROR`).
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.inner.take_error()
    }

    /// The size of the send buffer (`SO_SNDBUF`).
    pub fn send_buffer_size(&self) -> io::Result<u32> {
        Ok(self.inner.send_buffer_size()? as u32)
    }

    /// Asks for a send buffer of `size` bytes. Linux doubles that, and keeps it within its limits.
    pub fn set_send_buffer_size(&self, size: u32) -> io::Result<()> {
        self.inner.set_send_buffer_size(size as usize)
    }

    /// The size of the receive buffer (`SO_RCVBUF`).
    pub fn recv_buffer_size(&self) -> io::Result<u32> {
        Ok(self.inner.recv_buffer_size()? as u32)
    }

    /// Asks for a receive buffer of `size` bytes. Linux doubles that, and keeps it within its limits.
    pub fn set_recv_buffer_size(&self, size: u32) -> io::Result<()> {
        self.inner.set_recv_buffer_size(size as usize)
    }

    option! {
        "whether an idle connection is probed (`SO_KEEPALIVE`)",
        bool: keepalive = keepalive, set_keepalive(keepalive) = set_keepalive
    }
    option! {
        "whether `bind` may take an address that closed connections still hold (`SO_REUSEADDR`)",
        bool: reuseaddr = reuse_address, set_reuseaddr(reuseaddr) = set_reuse_address
    }
    option! {
        "whether several sockets may listen on one port and share its connections (`SO_REUSEPORT`)",
        bool: reuseport = reuse_port, set_reuseport(reuseport) = set_reuse_port
    }
    options!(nodelay, linger, traffic_class, device);
}

impl fmt::Debug for TcpSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

unregistered_socket!(TcpSocket);
