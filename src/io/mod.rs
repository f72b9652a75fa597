//! Traits for asynchronous byte streams, and the tools that work on any of them.
//!
//! Code that is written against these traits works with sockets, files and pipes alike, and with
//! `&[u8]`, `Vec<u8>` and [`Cursor`](std::io::Cursor) in tests. Implement the traits in the first
//! column, and import those in the second to call them.
//!
//! | To implement | To call | For |
//! |---|---|---|
//! | [`AsyncRead`] | [`AsyncReadExt`] | Reading bytes |
//! | [`AsyncBufRead`] | [`AsyncBufReadExt`] | Reading lines, or up to a delimiter |
//! | [`AsyncWrite`] | [`AsyncWriteExt`] | Writing, flushing and closing |
//! | [`AsyncSeek`] | [`AsyncSeekExt`] | Moving the position |
//!
//! ```
//! use unstall::io::{self, AsyncReadExt, AsyncWrite, AsyncWriteExt};
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! async fn send_frame(
//!     to: &mut (impl AsyncWrite + Unpin),
//!     body: &[u8],
//! ) -> io::Result<()> {
//!     to.write_u32(body.len() as u32).await?;
//!     to.write_all(body).await?;
//!     to.flush().await
//! }
//!
//! let (mut near, mut far) = io::duplex(64);
//! send_frame(&mut near, b"status").await?;
//!
//! let mut body = vec![0; far.read_u32().await? as usize];
//! far.read_exact(&mut body).await?;
//! assert_eq!(body, b"status");
//! # Ok(()) }
//! ```
//!
//! # Common mistakes
//!
//! - One `read` or `write` may move fewer bytes than asked for. `read_exact` and `write_all` repeat
//!   until they are done.
//! - A destructor cannot wait, so dropping a [`BufWriter`] discards what it holds. Flush it first.
//! - `select!` and `timeout` drop a future that has not finished. If it had already moved some
//!   bytes, the stream is left in the middle of a message. Each method's documentation says whether
//!   that can happen.
//! - `read_to_end` and `read_line` buffer as much as the peer sends. Bound them with
//!   [`take`](AsyncReadExt::take).

#[cfg(any(feature = "fs", feature = "io-std"))]
pub(crate) mod chunk;
mod memory;
#[cfg(any(feature = "fs", feature = "io-std"))]
pub(crate) mod offload;
mod read_buf;
#[cfg(feature = "io-std")]
mod stdin;
#[cfg(feature = "io-std")]
mod stdout;
pub(crate) mod traits;
#[cfg(feature = "net")]
pub mod unix;
#[cfg(feature = "io-util")]
mod util;

#[doc(no_inline)]
pub use std::io::{Error, ErrorKind, Result, SeekFrom};

pub use read_buf::ReadBuf;
#[cfg(feature = "io-std")]
pub use stdin::{Stdin, stdin};
#[cfg(feature = "io-std")]
pub use stdout::{Stderr, Stdout, stderr, stdout};
pub use traits::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite};
#[cfg(feature = "io-util")]
pub use util::*;

#[cfg(feature = "net")]
pub use unstall_netpoll::{Interest, Ready};
