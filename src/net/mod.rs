//! TCP, UDP and Unix sockets, pipes, and name look-up.
//!
//! Whatever makes a socket or pipe registers it with the current executor, and panics outside an
//! executor or in one built without I/O. It can then be used from any thread or executor. Once its
//! own executor has shut down, every operation that could wait fails with an error that says so.
//!
//! | To | Use |
//! |---|---|
//! | Accept or make TCP connections | [`TcpListener`], [`TcpStream`] |
//! | Set options before connecting or listening | [`TcpSocket`], [`UnixSocket`] |
//! | Send datagrams | [`UdpSocket`], [`UnixDatagram`] |
//! | Talk to a process on this host | [`UnixListener`], [`UnixStream`], [`unix::pipe`] |
//! | Resolve a name | [`lookup_host`] |
//!
//! A server usually accepts in a loop, and gives each connection a task:
//!
//! ```
//! use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
//! use unstall::net::{TcpListener, TcpStream};
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! async fn echo_server(listener: TcpListener) -> io::Result<()> {
//!     loop {
//!         let (mut stream, _) = listener.accept().await?;
//!         unstall::spawn(async move {
//!             let (mut reader, mut writer) = stream.split();
//!             io::copy(&mut reader, &mut writer).await
//!         });
//!     }
//! }
//!
//! let listener = TcpListener::bind("127.0.0.1:0").await?;
//! let address = listener.local_addr()?;
//! unstall::spawn(echo_server(listener));
//!
//! let mut client = TcpStream::connect(address).await?;
//! client.write_u32(7).await?;
//! assert_eq!(client.read_u32().await?, 7);
//! # Ok(()) }
//! ```
//!
//! # Three ways to do I/O
//!
//! | Methods | When not ready | Waiters |
//! |---|---|---|
//! | `async fn` | wait | any number |
//! | `poll_*`, and the I/O traits | return `Pending` | the latest caller in each direction |
//! | `try_*` | fail with `WouldBlock` | none: wait with `ready` first |
//!
//! Readiness is a hint. It stays set until an operation finds that it would block.

mod addr;

pub use addr::ToSocketAddrs;

#[cfg(feature = "net")]
mod acceptor;
#[cfg(feature = "net")]
mod buffer;
#[cfg(feature = "net")]
mod datagram;
#[cfg(feature = "net")]
mod lookup;
#[cfg(feature = "net")]
mod options;
#[cfg(feature = "net")]
mod socket;
#[cfg(feature = "net")]
mod split;
#[cfg(feature = "net")]
mod stream;
#[cfg(feature = "net")]
mod sys;
#[cfg(feature = "net")]
pub mod tcp;
#[cfg(feature = "net")]
mod udp;
#[cfg(feature = "net")]
pub mod unix;

#[cfg(feature = "net")]
pub use self::{
    lookup::lookup_host,
    tcp::{listener::TcpListener, socket::TcpSocket, stream::TcpStream},
    udp::UdpSocket,
    unix::{
        datagram::UnixDatagram, listener::UnixListener, socket::UnixSocket, stream::UnixStream,
    },
};
