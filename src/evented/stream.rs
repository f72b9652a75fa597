//! Reading and writing byte streams: TCP, Unix stream sockets and pipes.
//!
//! A short read or write usually shows that the kernel's buffer is empty or full, and clearing the
//! readiness then saves the syscall that would only say so. Clearing it wrongly hangs the task, so
//! this is not done:
//!
//! - for a read that stopped early, as each [`Stream`] reports;
//! - once a socket has had urgent data, since reads stop at its mark even after the byte has been
//!   taken. Stream sockets register for `PRIORITY` to learn of it;
//! - for 1 GiB or more, since the kernel caps one transfer at just under 2 GiB.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::task::{Context, Poll, ready};

use super::{Direction, Evented};
use crate::io::ReadBuf;

/// What one read did.
pub(crate) struct Received {
    pub(crate) len: usize,
    /// Data may be left even though the buffer had room.
    pub(crate) stopped_early: bool,
}

/// The non-blocking syscalls of one kind of byte stream.
///
/// # Safety
///
/// `read` must initialize the first `len` bytes of `buf`, and de-initialize none.
pub(crate) unsafe trait Stream {
    fn read(&self, buf: &mut [MaybeUninit<u8>]) -> io::Result<Received>;
    fn read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize>;
    fn write(&self, buf: &[u8]) -> io::Result<usize>;
    fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize>;
}

impl<T: Stream> Evented<T> {
    #[inline]
    pub(crate) fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // SAFETY: `Stream::read` de-initializes nothing.
        let room = unsafe { buf.unfilled_mut() };
        let len = ready!(self.poll_io_at(cx, Direction::Read, |snapshot| {
            let Received { len, stopped_early } = self.io.read(room)?;
            if is_short(len, room.len()) && !stopped_early && !self.source().had_priority() {
                self.source().clear(snapshot);
            }
            Ok(len)
        }))?;
        // SAFETY: `Stream::read` has written that many.
        unsafe { buf.assume_filled(len) };
        Poll::Ready(Ok(()))
    }

    #[inline]
    pub(crate) fn poll_write(&self, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_io_at(cx, Direction::Write, |snapshot| {
            let len = self.io.write(buf)?;
            if is_short(len, buf.len()) {
                self.source().clear(snapshot);
            }
            Ok(len)
        })
    }

    #[inline]
    pub(crate) fn poll_write_vectored(
        &self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match bufs {
            // The kernel has less to copy and check for a plain write.
            [only] => self.poll_write(cx, only),
            _ => self.poll_io(cx, Direction::Write, || self.io.write_vectored(bufs)),
        }
    }
}

#[inline]
fn is_short(done: usize, asked: usize) -> bool {
    (1..asked.min(1 << 30)).contains(&done)
}

/// Implements `AsyncWrite` through `$io`, an `Evented`. Nothing is buffered outside the kernel, so
/// there is nothing to flush. `$shutdown` gets `this` as a mutable reference.
macro_rules! async_write {
    ($type:ty, |$this:ident| $io:expr, $shutdown:expr) => {
        $crate::io::traits::forward!(AsyncWrite, [] $type, |$this, cx| $io,
            is_vectored: true,
            flush: std::task::Poll::Ready(Ok(())),
            shutdown: {
                let $this = $this.get_mut();
                std::task::Poll::Ready($shutdown)
            }
        );
    };
}

pub(crate) use async_write;
