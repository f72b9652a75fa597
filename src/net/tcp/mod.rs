//! The halves of a [`TcpStream`].
//!
//! [`TcpStream::split`] borrows the stream, to read and write at once within one task.
//! [`TcpStream::into_split`] gives halves that can move to different tasks. Neither takes a lock.
//!
//! ```
//! use unstall::io::{AsyncReadExt, AsyncWriteExt};
//! use unstall::net::{TcpListener, TcpStream};
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = TcpListener::bind("127.0.0.1:0").await?;
//! let client = TcpStream::connect(listener.local_addr()?).await?;
//! let (mut server, _) = listener.accept().await?;
//!
//! let (mut reader, mut writer) = client.into_split();
//! // The task drops `writer`, which ends the stream in that direction.
//! unstall::spawn(async move { writer.write_all(b"abc").await });
//!
//! let len = server.read_to_end(&mut Vec::new()).await?;
//! server.write_u8(len as u8).await?;
//! assert_eq!(reader.read_u8().await?, 3);
//! # Ok(()) }
//! ```

pub(super) mod listener;
pub(super) mod socket;
pub(super) mod stream;

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use super::TcpStream;
use crate::io::ReadBuf;

super::split::halves!(TcpStream, SocketAddr);

macro_rules! peek_methods {
    ($($half:ty),*) => {$(
        impl $half {
            /// See [`TcpStream::peek`].
            pub async fn peek(&mut self, buf: &mut [u8]) -> io::Result<usize> {
                self.as_ref().peek(buf).await
            }

            /// See [`TcpStream::poll_peek`].
            pub fn poll_peek(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<usize>> {
                self.as_ref().poll_peek(cx, buf)
            }
        }
    )*};
}

peek_methods!(ReadHalf<'_>, OwnedReadHalf);
