//! Unix stream listeners.

use std::io;
use std::os::unix::net;
use std::path::Path;

use super::SocketAddr;
use crate::evented::{Evented, Interest};
use crate::net::acceptor::{Acceptor, accept_methods};
use crate::net::socket::{DEFAULT_BACKLOG, registered_socket};
use crate::net::{UnixSocket, UnixStream};

/// A Unix socket that accepts connections. Its file stays when it is dropped.
pub struct UnixListener {
    io: Acceptor<net::UnixListener>,
}

impl UnixListener {
    /// Listens at `path`, which must not exist. A leading zero byte makes it an abstract name.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
    #[track_caller]
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixListener> {
        Self::bind_addr(&SocketAddr::parse(path.as_ref())?)
    }

    /// Like [`bind`](Self::bind), from an address.
    #[track_caller]
    pub fn bind_addr(socket_addr: &SocketAddr) -> io::Result<UnixListener> {
        let socket = UnixSocket::new_stream()?;
        socket.inner.bind(&socket_addr.to_kernel()?)?;
        socket.listen(DEFAULT_BACKLOG)
    }

    pub(super) fn new(listener: Evented<net::UnixListener>) -> Self {
        Self {
            io: Acceptor::new(listener),
        }
    }

    accept_methods!(UnixStream, SocketAddr, SocketAddr::from_kernel);
}

registered_socket!(
    UnixListener(net::UnixListener),
    SocketAddr,
    Interest::READABLE,
    Self::new
);
