//! TCP listeners.

use std::io;
use std::net::SocketAddr;

use crate::evented::{Evented, Interest};
use crate::net::acceptor::{Acceptor, accept_methods};
use crate::net::options::options;
use crate::net::socket::{DEFAULT_BACKLOG, ip_addr, registered_socket};
use crate::net::{TcpSocket, TcpStream, ToSocketAddrs, lookup};

/// A TCP socket that accepts connections.
///
/// The kernel completes connections and queues them from the moment it is bound.
/// [`accept`](Self::accept) takes `&self`, so several tasks can share one listener. Dropping it
/// leaves the accepted streams open.
///
/// ```
/// use unstall::net::{TcpListener, TcpStream};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let listener = TcpListener::bind("127.0.0.1:0").await?;
/// let client = TcpStream::connect(listener.local_addr()?).await?;
///
/// let (_stream, peer) = listener.accept().await?;
/// assert_eq!(peer, client.local_addr()?);
/// # Ok(()) }
/// ```
///
/// To use a socket that was opened elsewhere, such as by a service manager, make it non-blocking
/// first:
///
/// ```
/// use unstall::net::TcpListener;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let inherited = std::net::TcpListener::bind("127.0.0.1:0")?;
/// inherited.set_nonblocking(true)?;
/// let listener = TcpListener::from_std(inherited)?;
/// assert!(listener.local_addr()?.ip().is_loopback());
/// # Ok(()) }
/// ```
pub struct TcpListener {
    io: Acceptor<std::net::TcpListener>,
}

impl TcpListener {
    /// Listens on the first address of `addr` that works. Port 0 lets the kernel choose.
    ///
    /// The socket has `SO_REUSEADDR`, and the longest backlog that `net.core.somaxconn` allows.
    /// For other settings, start from a [`TcpSocket`].
    ///
    /// ```
    /// use std::io::ErrorKind;
    /// use unstall::net::TcpListener;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let first = TcpListener::bind("127.0.0.1:0").await?;
    /// let error = TcpListener::bind(first.local_addr()?).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::AddrInUse);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the name does not resolve or no address can be bound. `AddrInUse` means that another
    /// socket listens there.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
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
