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
pub struct TcpStream {
    pub(in crate::net) io: Evented<std::net::TcpStream>,
}

impl TcpStream {
    /// Connects to each address of `addr` in turn until one answers. If none does, the error is
    /// that of the last. To set options first, start from a [`TcpSocket`].
    pub async fn connect<A: ToSocketAddrs>(addr: A) -> io::Result<TcpStream> {
        lookup::try_each(addr, async |addr| {
            TcpSocket::for_addr(addr)?.connect(addr).await
        })
        .await
    }

    /// Waits for data and copies it into `buf`, leaving it to be read again.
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
