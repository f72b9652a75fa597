//! TCP listeners.

use std::io;
use std::net::SocketAddr;

use crate::evented::{Evented, Interest};
use crate::net::acceptor::{Acceptor, accept_methods};
use crate::net::options::options;
use crate::net::socket::{DEFAULT_BACKLOG, ip_addr, registered_socket};
use crate::net::{TcpSocket, TcpStream, ToSocketAddrs, lookup};

/// A TCP socket that accepts connections.
pub struct TcpListener {
    io: Acceptor<std::net::TcpListener>,
}

impl TcpListener {
    /// Listens on the first address of `addr` that works. Port 0 lets the kernel choose.
    ///
    /// The socket has `SO_REUSEADDR`, and the longest backlog that `net.core.somaxconn` allows.
    /// For other settings, start from a [`TcpSocket`].
    pub async fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<TcpListener> {
        lookup::try_each(addr, async |addr| {
            let socket = TcpSocket::for_addr(addr)?;
            socket.set_reuseaddr(true)?;
            socket.bind(addr)?;
            socket.listen(DEFAULT_BACKLOG)
        })
        .await
    }

    pub(super) fn new(listener: Evented<std::net::TcpListener>) -> Self {
        Self {
            io: Acceptor::new(listener),
        }
    }

    accept_methods!(TcpStream, SocketAddr, ip_addr);
    options!(ttl);
}

registered_socket!(
    TcpListener(std::net::TcpListener),
    SocketAddr,
    Interest::READABLE,
    Self::new
);
