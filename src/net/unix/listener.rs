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
///
/// Binding fails with `AddrInUse` while that file exists, so a server removes it before it starts
/// again.
///
/// ```
/// use std::io::ErrorKind;
/// use unstall::fs;
/// use unstall::io::{AsyncReadExt, AsyncWriteExt};
/// use unstall::net::{UnixListener, UnixStream};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("api.sock");
/// drop(UnixListener::bind(&path)?);
/// assert_eq!(UnixListener::bind(&path).unwrap_err().kind(), ErrorKind::AddrInUse);
///
/// fs::remove_file(&path).await?;
/// let listener = UnixListener::bind(&path)?;
/// UnixStream::connect(&path).await?.write_u8(7).await?;
/// assert_eq!(listener.accept().await?.0.read_u8().await?, 7);
/// # Ok(()) }
/// ```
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
