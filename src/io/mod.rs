//! Traits for asynchronous byte streams, and the tools that work on any of them.

mod memory;
mod read_buf;
pub(crate) mod traits;
#[cfg(feature = "net")]
pub mod unix;
#[cfg(feature = "io-util")]
mod util;

#[doc(no_inline)]
pub use std::io::{Error, ErrorKind, Result, SeekFrom};

pub use read_buf::ReadBuf;
pub use traits::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite};
#[cfg(feature = "io-util")]
pub use util::*;

#[cfg(feature = "net")]
pub use unstall_netpoll::{Interest, Ready};
