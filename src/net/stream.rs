//! The reads and writes that stream sockets, their halves and pipes share.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;

use socket2::SockRef;

/// Sends the end of the stream. After a reset there is nothing left to close, which is no error.
pub(super) fn close_write(socket: &impl AsFd) -> io::Result<()> {
    match SockRef::from(socket).shutdown(Shutdown::Write) {
        Err(error) if error.kind() != io::ErrorKind::NotConnected => Err(error),
        _ => Ok(()),
    }
}

macro_rules! try_read_methods {
    (|$this:ident| $io:expr) => {
        /// Reads what has arrived, or fails with `WouldBlock`. It returns 0 at the end of the
        /// stream, and if `buf` is empty.
        pub fn try_read(&self, buf: &mut [u8]) -> std::io::Result<usize> {
            let $this = self;
            $io.try_read(|stream| $crate::net::buffer::recv::stream(stream, buf))
        }

        /// Like [`try_read`](Self::try_read), filling each buffer before the next.
        pub fn try_read_vectored(
            &self,
            bufs: &mut [std::io::IoSliceMut<'_>],
        ) -> std::io::Result<usize> {
            let $this = self;
            $io.try_read(|stream| $crate::evented::Stream::read_vectored(stream, bufs))
        }

        /// Like [`try_read`](Self::try_read), advancing `buf` past what was read.
        #[cfg(feature = "io-util")]
        pub fn try_read_buf<B: bytes::BufMut>(&self, buf: &mut B) -> std::io::Result<usize> {
            use $crate::net::buffer::{BufMutChunk, recv};
            let $this = self;
            $io.try_read(|stream| recv::stream(stream, &mut BufMutChunk(buf)))
        }
    };
}

macro_rules! try_write_methods {
    (|$this:ident| $io:expr) => {
        /// Writes as much of `buf` as there is room for, or fails with `WouldBlock`.
        pub fn try_write(&self, buf: &[u8]) -> std::io::Result<usize> {
            let $this = self;
            $io.try_write(|stream| $crate::evented::Stream::write(stream, buf))
        }

        /// Like [`try_write`](Self::try_write), taking from each buffer in turn.
        pub fn try_write_vectored(&self, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
            let $this = self;
            $io.try_write(|stream| $crate::evented::Stream::write_vectored(stream, bufs))
        }
    };
}

/// Everything that a TCP stream and a Unix stream both have, but for splitting.
macro_rules! stream_socket {
    ($name:ident($std:ty), $addr:ty) => {
        impl $name {
            $crate::net::socket::duplex_methods!($addr, poll_read_ready, poll_write_ready);
            $crate::net::stream::try_read_methods!(|this| this.io);
            $crate::net::stream::try_write_methods!(|this| this.io);
        }

        impl AsRef<$name> for $name {
            fn as_ref(&self) -> &$name {
                self
            }
        }

        $crate::net::socket::registered_socket!(
            $name($std),
            $addr,
            $crate::net::socket::STREAM,
            |io| Self { io }
        );
        $crate::io::traits::forward!(AsyncRead, [] $name, |this| this.io);
        $crate::evented::async_write!(
            $name,
            |this| this.io,
            $crate::net::stream::close_write(this)
        );
    };
}

pub(super) use {stream_socket, try_read_methods, try_write_methods};
