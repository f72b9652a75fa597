//! The halves of a [`TcpStream`].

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
