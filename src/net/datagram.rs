//! The sends and receives that UDP and Unix datagram sockets share.
//!
//! No length says that the queue is empty, so readiness is cleared only by `WouldBlock`.

use std::io;
use std::os::fd::AsFd;

use socket2::SockRef;

use super::sys::MSG_NOSIGNAL;

#[inline]
pub(super) fn send(socket: &impl AsFd, buf: &[u8]) -> io::Result<usize> {
    SockRef::from(socket).send_with_flags(buf, MSG_NOSIGNAL)
}

/// The six methods that take or peek at a datagram: waiting, polling and trying, each without and
/// with its sender. `$convert` makes an `$addr` from the kernel's.
macro_rules! receive_methods {
    (
        $verb:literal, $mode:ident, $addr:ty, $convert:path,
        $wait:ident, $poll:ident, $try:ident, $wait_from:ident, $poll_from:ident, $try_from:ident
    ) => {
        #[doc = concat!("Waits for a datagram, ", $verb, ", and returns the length copied.")]
        /// What does not fit in `buf` is cut off.
        ///
        /// # Cancel safety
        ///
        /// A cancelled call has taken nothing.
        pub async fn $wait(&self, buf: &mut [u8]) -> io::Result<usize> {
            self.io.async_read(|socket| recv::data(socket, buf, recv::Mode::$mode)).await
        }

        #[doc = concat!("Polls for [`", stringify!($wait), "`](Self::", stringify!($wait), "). Only the latest caller is woken.")]
        pub fn $poll(&self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
            self.io.poll_io(cx, Direction::Read, || recv::data(self, buf, recv::Mode::$mode).map(drop))
        }

        #[doc = concat!("Like [`", stringify!($wait), "`](Self::", stringify!($wait), "), but fails with `WouldBlock` instead of waiting.")]
        pub fn $try(&self, buf: &mut [u8]) -> io::Result<usize> {
            self.io.try_read(|socket| recv::data(socket, buf, recv::Mode::$mode))
        }

        #[doc = concat!("Like [`", stringify!($wait), "`](Self::", stringify!($wait), "), and also returns the address that the sender claims.")]
        pub async fn $wait_from(&self, buf: &mut [u8]) -> io::Result<(usize, $addr)> {
            self.io.async_read(|socket| recv::data_from(socket, buf, recv::Mode::$mode, $convert)).await
        }

        #[doc = concat!("Polls for [`", stringify!($wait_from), "`](Self::", stringify!($wait_from), "). Only the latest caller is woken.")]
        pub fn $poll_from(&self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<$addr>> {
            self.io.poll_io(cx, Direction::Read, || Ok(recv::data_from(self, buf, recv::Mode::$mode, $convert)?.1))
        }

        #[doc = concat!("Like [`", stringify!($wait_from), "`](Self::", stringify!($wait_from), "), but fails with `WouldBlock` instead of waiting.")]
        pub fn $try_from(&self, buf: &mut [u8]) -> io::Result<(usize, $addr)> {
            self.io.try_read(|socket| recv::data_from(socket, buf, recv::Mode::$mode, $convert))
        }
    };
}

/// All that the two types have in common. It uses the names that their modules import.
macro_rules! datagram_socket {
    ($name:ident($std:ty), $addr:ty, $convert:path, $wrap:expr) => {
        impl $name {
            /// Sends `buf` as one datagram to the connected peer.
            ///
            /// # Cancel safety
            ///
            /// A cancelled call has sent nothing.
            pub async fn send(&self, buf: &[u8]) -> io::Result<usize> {
                self.io
                    .async_write(|socket| datagram::send(socket, buf))
                    .await
            }

            /// Polls for [`send`](Self::send). Only the latest caller is woken.
            pub fn poll_send(&self, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                self.io
                    .poll_io(cx, Direction::Write, || datagram::send(self, buf))
            }

            /// Like [`send`](Self::send), but fails with `WouldBlock` instead of waiting.
            pub fn try_send(&self, buf: &[u8]) -> io::Result<usize> {
                self.io.try_write(|socket| datagram::send(socket, buf))
            }

            datagram::receive_methods!(
                "takes it from the queue",
                Take,
                $addr,
                $convert,
                recv,
                poll_recv,
                try_recv,
                recv_from,
                poll_recv_from,
                try_recv_from
            );

            $crate::net::socket::duplex_methods!($addr, poll_recv_ready, poll_send_ready);
        }

        #[cfg(feature = "io-util")]
        impl $name {
            /// Like [`recv`](Self::recv), advancing `buf` past the datagram.
            pub async fn recv_buf<B: bytes::BufMut>(&self, buf: &mut B) -> io::Result<usize> {
                let buf = &mut $crate::net::buffer::BufMutChunk(buf);
                self.io
                    .async_read(|socket| recv::data(socket, buf, recv::Mode::Take))
                    .await
            }

            /// Like [`try_recv`](Self::try_recv), advancing `buf` past the datagram.
            pub fn try_recv_buf<B: bytes::BufMut>(&self, buf: &mut B) -> io::Result<usize> {
                let buf = &mut $crate::net::buffer::BufMutChunk(buf);
                self.io
                    .try_read(|socket| recv::data(socket, buf, recv::Mode::Take))
            }

            /// Like [`recv_from`](Self::recv_from), advancing `buf` past the datagram.
            pub async fn recv_buf_from<B: bytes::BufMut>(
                &self,
                buf: &mut B,
            ) -> io::Result<(usize, $addr)> {
                let buf = &mut $crate::net::buffer::BufMutChunk(buf);
                self.io
                    .async_read(|socket| recv::data_from(socket, buf, recv::Mode::Take, $convert))
                    .await
            }

            /// Like [`try_recv_from`](Self::try_recv_from), advancing `buf` past the datagram.
            pub fn try_recv_buf_from<B: bytes::BufMut>(
                &self,
                buf: &mut B,
            ) -> io::Result<(usize, $addr)> {
                let buf = &mut $crate::net::buffer::BufMutChunk(buf);
                self.io
                    .try_read(|socket| recv::data_from(socket, buf, recv::Mode::Take, $convert))
            }
        }

        $crate::net::socket::registered_socket!(
            $name($std),
            $addr,
            $crate::net::socket::DATAGRAM,
            $wrap
        );
    };
}

pub(super) use {datagram_socket, receive_methods};
