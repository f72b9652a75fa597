//! TCP connections.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use crate::evented::{Direction, Evented};
use crate::io::ReadBuf;
use crate::net::buffer::recv;
use crate::net::options::{option, options};
use crate::net::stream::stream_socket;
use crate::net::{TcpSocket, ToSocketAddrs, lookup};

/// A TCP connection. It starts with Nagle's algorithm on: see [`set_nodelay`](Self::set_nodelay).
///
/// Shutting it down as an [`AsyncWrite`](crate::io::AsyncWrite) closes only the sending direction.
///
/// Dropping it closes both. TCP keeps no message boundaries, so one write may arrive as several
/// reads, or several as one.
///
/// ```
/// use unstall::io::{AsyncReadExt, AsyncWriteExt};
/// use unstall::net::{TcpListener, TcpStream};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let listener = TcpListener::bind("127.0.0.1:0").await?;
/// let mut client = TcpStream::connect(listener.local_addr()?).await?;
/// let (mut server, _) = listener.accept().await?;
///
/// client.set_nodelay(true)?;
/// client.write_all(b"whole request").await?;
/// client.shutdown().await?;
///
/// let mut request = String::new();
/// server.read_to_string(&mut request).await?;
/// assert_eq!(request, "whole request");
/// # Ok(()) }
/// ```
///
/// With [`readable`](Self::readable) and [`try_read`](Self::try_read), an idle connection needs no
/// buffer:
///
/// ```
/// use std::io::ErrorKind;
/// use unstall::io::AsyncWriteExt;
/// use unstall::net::{TcpListener, TcpStream};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let listener = TcpListener::bind("127.0.0.1:0").await?;
/// let client = TcpStream::connect(listener.local_addr()?).await?;
/// listener.accept().await?.0.write_u8(7).await?;
///
/// let received = loop {
///     client.readable().await?;
///     let mut buf = vec![0; 4096];
///     match client.try_read(&mut buf) {
///         Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
///         result => break buf[..result?].to_vec(),
///     }
/// };
/// assert_eq!(received, [7]);
/// # Ok(()) }
/// ```
pub struct TcpStream {
    pub(in crate::net) io: Evented<std::net::TcpStream>,
}

impl TcpStream {
    /// Connects to each address of `addr` in turn until one answers. If none does, the error is
    /// that of the last. To set options first, start from a [`TcpSocket`].
    ///
    /// It has no time limit but the kernel's, which on Linux is about two minutes for each address
    /// by default. Put a `timeout` around it.
    ///
    /// # Errors
    ///
    /// If the name does not resolve, or every address fails. `ConnectionRefused` means that nothing
    /// listens there.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
    ///
    /// # Cancel safety
    ///
    /// Cancelling closes the socket. The server may already have seen the connection.
    pub async fn connect<A: ToSocketAddrs>(addr: A) -> io::Result<TcpStream> {
        lookup::try_each(addr, async |addr| {
            TcpSocket::for_addr(addr)?.connect(addr).await
        })
        .await
    }

    /// Waits for data and copies it into `buf`, leaving it to be read again.
    ///
    /// ```
    /// use unstall::io::{AsyncReadExt, AsyncWriteExt};
    /// use unstall::net::{TcpListener, TcpStream};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let listener = TcpListener::bind("127.0.0.1:0").await?;
    /// let mut client = TcpStream::connect(listener.local_addr()?).await?;
    /// listener.accept().await?.0.write_u8(0x16).await?;
    ///
    /// let mut first = [0];
    /// client.peek(&mut first).await?;
    /// assert_eq!(client.read_u8().await?, first[0]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Peeking uses nothing up, so it is safe to cancel.
    pub async fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.io
            .async_read(|stream| recv::data(stream, buf, recv::Mode::Peek))
            .await
    }

    /// Polls for [`peek`](Self::peek). Of all the `poll_*` calls that read, only the latest is woken.
    pub fn poll_peek(
        &self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        self.io.poll_io(cx, Direction::Read, || {
            recv::data(self, buf, recv::Mode::Peek)
        })
    }

    option! {
        "whether acknowledgements go out at once (`TCP_QUICKACK`), which the kernel also changes by itself",
        bool: quickack = tcp_quickack, set_quickack(quickack) = set_tcp_quickack
    }
    options!(nodelay, linger, ttl);
}

stream_socket!(TcpStream(std::net::TcpStream), SocketAddr);
