//! The three kinds of buffer that a syscall can receive into, without zeroing any first.

use std::io;
use std::mem::MaybeUninit;

use crate::io::ReadBuf;

pub(super) trait Buffer {
    /// Lends the free space to `syscall`, and counts as many bytes as it returns as received.
    ///
    /// # Safety
    ///
    /// `syscall` must write that many bytes at the start, and de-initialize none.
    unsafe fn receive<T>(
        &mut self,
        syscall: impl FnOnce(&mut [MaybeUninit<u8>]) -> io::Result<(usize, T)>,
    ) -> io::Result<(usize, T)>;
}

impl Buffer for [u8] {
    #[inline]
    unsafe fn receive<T>(
        &mut self,
        syscall: impl FnOnce(&mut [MaybeUninit<u8>]) -> io::Result<(usize, T)>,
    ) -> io::Result<(usize, T)> {
        // SAFETY: the caller's promise.
        unsafe { ReadBuf::new(self).receive(syscall) }
    }
}

impl Buffer for ReadBuf<'_> {
    #[inline]
    unsafe fn receive<T>(
        &mut self,
        syscall: impl FnOnce(&mut [MaybeUninit<u8>]) -> io::Result<(usize, T)>,
    ) -> io::Result<(usize, T)> {
        // SAFETY: the caller's promise covers both calls.
        unsafe { syscall(self.unfilled_mut()).inspect(|&(len, _)| self.assume_filled(len)) }
    }
}

/// The next chunk of a [`bytes::BufMut`].
#[cfg(feature = "io-util")]
pub(super) struct BufMutChunk<'a, B>(pub(super) &'a mut B);

#[cfg(feature = "io-util")]
impl<B: bytes::BufMut> Buffer for BufMutChunk<'_, B> {
    #[inline]
    unsafe fn receive<T>(
        &mut self,
        syscall: impl FnOnce(&mut [MaybeUninit<u8>]) -> io::Result<(usize, T)>,
    ) -> io::Result<(usize, T)> {
        // SAFETY: the caller's promise covers both calls.
        unsafe {
            syscall(self.0.chunk_mut().as_uninit_slice_mut())
                .inspect(|&(len, _)| self.0.advance_mut(len))
        }
    }
}

/// The receiving syscalls, which keep [`Buffer::receive`]'s promise.
pub(super) mod recv {
    use std::io;
    use std::os::fd::AsFd;

    use socket2::{SockAddr, SockRef};

    use super::Buffer;
    use crate::evented::Stream;
    use crate::net::sys::MSG_PEEK;

    /// Whether received data leaves the socket's queue.
    #[derive(Clone, Copy)]
    #[repr(i32)]
    pub(in crate::net) enum Mode {
        Take = 0,
        Peek = MSG_PEEK,
    }

    #[inline]
    pub(in crate::net) fn stream(
        stream: &impl Stream,
        buf: &mut (impl Buffer + ?Sized),
    ) -> io::Result<usize> {
        // SAFETY: that is `Stream`'s own promise.
        Ok(unsafe { buf.receive(|room| Ok((stream.read(room)?.len, ()))) }?.0)
    }

    #[inline]
    pub(in crate::net) fn data(
        socket: &impl AsFd,
        buf: &mut (impl Buffer + ?Sized),
        mode: Mode,
    ) -> io::Result<usize> {
        let socket = SockRef::from(socket);
        // SAFETY: without `MSG_TRUNC`, `recv` returns how much it wrote.
        Ok(unsafe { buf.receive(|room| Ok((socket.recv_with_flags(room, mode as i32)?, ()))) }?.0)
    }

    #[inline]
    pub(in crate::net) fn data_from<A>(
        socket: &impl AsFd,
        buf: &mut (impl Buffer + ?Sized),
        mode: Mode,
        convert: impl FnOnce(&SockAddr) -> io::Result<A>,
    ) -> io::Result<(usize, A)> {
        // SAFETY: without `MSG_TRUNC`, `recvfrom` returns how much it wrote.
        let (len, sender) = unsafe {
            buf.receive(|room| SockRef::from(socket).recv_from_with_flags(room, mode as i32))
        }?;
        Ok((len, convert(&sender)?))
    }
}
