//! Traits for asynchronous byte streams, and the tools that work on any of them.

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
