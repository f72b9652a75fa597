//! UDP sockets.

use std::future;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::task::{Context, Poll};

use socket2::{Domain, Type};

use super::addr::sealed::Target;
use super::buffer::recv;
use super::options::{option, options};
use super::socket::{self, DATAGRAM, ip_addr};
use super::{ToSocketAddrs, datagram, lookup, sys};
use crate::evented::{Direction, Evented, Ready};
use crate::io::ReadBuf;

/// A UDP socket. Every method takes `&self`, so tasks can share one through an `Arc`.
///
/// On a connected socket, an ICMP error caused by an earlier send fails the next send or receive,
/// and wakes one that is waiting.
///
/// Each receive takes one whole datagram, and discards what does not fit in the buffer.
///
/// ```
/// use unstall::net::UdpSocket;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = UdpSocket::bind("127.0.0.1:0").await?;
/// let client = UdpSocket::bind("127.0.0.1:0").await?;
/// client.send_to(b"too long", server.local_addr()?).await?;
///
/// let mut buf = [0; 3];
/// let (len, sender) = server.recv_from(&mut buf).await?;
/// assert_eq!(&buf[..len], b"too");
/// assert_eq!(sender, client.local_addr()?);
/// # Ok(()) }
/// ```
pub struct UdpSocket {
    io: Evented<std::net::UdpSocket>,
}

impl UdpSocket {
    /// Binds to the first address of `addr` that works. Port 0 lets the kernel choose.
    ///
    /// # Errors
    ///
    /// If the name does not resolve or no address can be bound.
    ///
    /// # Panics
    ///
    /// Outside an executor with I/O.
    pub async fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<UdpSocket> {
        lookup::try_each(addr, async |addr| {
            let socket = sys::socket(Domain::for_address(addr), Type::DGRAM)?;
            socket.bind(&addr.into())?;
            socket::register(socket, DATAGRAM, Ready::WRITABLE).map(Self::new)
        })
        .await
    }

    fn new(io: Evented<std::net::UdpSocket>) -> Self {
        Self {
            io: io.hushed_when_noisy(),
        }
    }

    /// Makes the first address of `addr` that works the target of [`send`](Self::send), and the
    /// only one that is received from.
    ///
    /// No packet is sent, so success does not mean that the peer exists.
    ///
    /// ```
    /// use unstall::net::UdpSocket;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let server = UdpSocket::bind("127.0.0.1:0").await?;
    /// let client = UdpSocket::bind("127.0.0.1:0").await?;
    /// client.connect(server.local_addr()?).await?;
    /// client.send(b"ping").await?;
    ///
    /// assert_eq!(server.peek_sender().await?, client.local_addr()?);
    /// assert_eq!(server.recv(&mut [0; 16]).await?, 4);
    /// # Ok(()) }
    /// ```
    pub async fn connect<A: ToSocketAddrs>(&self, addr: A) -> io::Result<()> {
        lookup::try_each(addr, |addr| future::ready(self.io.get_ref().connect(addr))).await
    }

    /// Sends `buf` as one datagram to the first address of `addr`.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has sent nothing.
    pub async fn send_to<A: ToSocketAddrs>(&self, buf: &[u8], addr: A) -> io::Result<usize> {
        let target = match addr.lookup_target() {
            Target::One(target) => target,
            other => lookup::resolve(other)
                .await?
                .next()
                .ok_or_else(lookup::no_address)?,
        };
        self.io
            .async_write(|socket| socket.send_to(buf, target))
            .await
    }

    /// Polls for [`send_to`](Self::send_to). Only the latest caller is woken.
    pub fn poll_send_to(
        &self,
        cx: &mut Context<'_>,
        buf: &[u8],
        target: SocketAddr,
    ) -> Poll<io::Result<usize>> {
        self.io.poll_io(cx, Direction::Write, || {
            self.io.get_ref().send_to(buf, target)
        })
    }

    /// Like [`send_to`](Self::send_to), but fails with `WouldBlock` instead of waiting.
    pub fn try_send_to(&self, buf: &[u8], target: SocketAddr) -> io::Result<usize> {
        self.io.try_write(|socket| socket.send_to(buf, target))
    }

    datagram::receive_methods!(
        "leaves it in the queue",
        Peek,
        SocketAddr,
        ip_addr,
        peek,
        poll_peek,
        try_peek,
        peek_from,
        poll_peek_from,
        try_peek_from
    );

    /// Waits for a datagram and returns its sender, leaving it in the queue.
    pub async fn peek_sender(&self) -> io::Result<SocketAddr> {
        Ok(self.peek_from(&mut []).await?.1)
    }

    /// Polls for [`peek_sender`](Self::peek_sender). Only the latest caller is woken.
    pub fn poll_peek_sender(&self, cx: &mut Context<'_>) -> Poll<io::Result<SocketAddr>> {
        self.poll_peek_from(cx, &mut ReadBuf::new(&mut []))
    }

    /// Like [`peek_sender`](Self::peek_sender), but fails with `WouldBlock` instead of waiting.
    pub fn try_peek_sender(&self) -> io::Result<SocketAddr> {
        Ok(self.try_peek_from(&mut [])?.1)
    }

    /// Joins an IPv4 multicast group on the interface that has the address `interface`.
    /// `Ipv4Addr::UNSPECIFIED` lets the kernel choose one.
    pub fn join_multicast_v4(&self, multiaddr: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.io.get_ref().join_multicast_v4(&multiaddr, &interface)
    }

    /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
    pub fn leave_multicast_v4(&self, multiaddr: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.io.get_ref().leave_multicast_v4(&multiaddr, &interface)
    }

    /// Joins an IPv6 multicast group on the interface with that index. 0 lets the kernel choose.
    pub fn join_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.io.get_ref().join_multicast_v6(multiaddr, interface)
    }

    /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
    pub fn leave_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.io.get_ref().leave_multicast_v6(multiaddr, interface)
    }

    option! {
        "whether the socket may send to broadcast addresses (`SO_BROADCAST`)",
        bool: broadcast = broadcast, set_broadcast(on) = set_broadcast
    }
    option! {
        "whether this host also gets the IPv4 multicasts that it sends (`IP_MULTICAST_LOOP`)",
        bool: multicast_loop_v4 = multicast_loop_v4, set_multicast_loop_v4(on) = set_multicast_loop_v4
    }
    option! {
        "whether this host also gets the IPv6 multicasts that it sends (`IPV6_MULTICAST_LOOP`)",
        bool: multicast_loop_v6 = multicast_loop_v6, set_multicast_loop_v6(on) = set_multicast_loop_v6
    }
    option! {
        "the time to live of outgoing IPv4 multicasts (`IP_MULTICAST_TTL`)",
        u32: multicast_ttl_v4 = multicast_ttl_v4, set_multicast_ttl_v4(ttl) = set_multicast_ttl_v4
    }
    options!(ttl, traffic_class, device);
}

datagram::datagram_socket!(
    UdpSocket(std::net::UdpSocket),
    SocketAddr,
    ip_addr,
    UdpSocket::new
);
