//! What goes with Unix sockets: addresses, credentials, the halves of a [`UnixStream`], and pipes.
//!
//! The halves work like [those of a TCP stream](super::tcp).
//!
//! ```
//! use unstall::net::UnixStream;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (near, _far) = UnixStream::pair()?;
//! let (reader, writer) = near.into_split();
//! let whole = reader.reunite(writer)?;
//! assert!(whole.local_addr()?.is_unnamed());
//! # Ok(()) }
//! ```

mod addr;
pub(super) mod datagram;
pub(super) mod listener;
pub mod pipe;
pub(super) mod socket;
pub(super) mod stream;

pub use addr::SocketAddr;
pub use socket::Permissions;
pub use stream::UCred;

use super::UnixStream;

/// A user id.
#[allow(non_camel_case_types)]
pub type uid_t = u32;

/// A group id.
#[allow(non_camel_case_types)]
pub type gid_t = u32;

/// A process id.
#[allow(non_camel_case_types)]
pub type pid_t = i32;

/// A file's mode bits.
#[allow(non_camel_case_types)]
pub type mode_t = nix::libc::mode_t;

super::split::halves!(UnixStream, SocketAddr);
