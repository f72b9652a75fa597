//! Translates between hyper's I/O traits and unstall's, in both directions.
//!
//! Reads go straight into the caller's buffer, which is neither zeroed nor copied.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll, ready};

use hyper::rt;
use pin_project_lite::pin_project;
use unstall::io::{AsyncRead, AsyncWrite, ReadBuf};

pin_project! {
    /// Gives an unstall stream hyper's `Read` and `Write`, or gives a hyper stream, such as an
    /// upgraded connection, [`AsyncRead`] and [`AsyncWrite`].
    #[derive(Debug)]
    pub struct UnstallIo<T> {
        #[pin]
        inner: T,
    }
}

impl<T> UnstallIo<T> {
    /// Wraps a stream.
    pub const fn new(inner: T) -> Self {
        Self { inner }
    }

    /// Borrows the stream.
    pub fn inner(&self) -> &T {
        &self.inner
    }

    /// Borrows the stream mutably.
    pub fn inner_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Gives the stream back. The wrapper buffers nothing, so nothing is lost.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

/// How many bytes a reader put in the buffer with this start and capacity. Safe code can
/// replace the buffer it was lent with another, whose length would say nothing about ours.
#[inline]
fn bytes_read(lent: (*const u8, usize), filled: &[u8]) -> usize {
    assert!(
        ptr::eq(lent.0, filled.as_ptr()) && filled.len() <= lent.1,
        "the reader replaced its buffer"
    );
    filled.len()
}

impl<T: AsyncRead> rt::Read for UnstallIo<T> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut cursor: rt::ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        // SAFETY: `ReadBuf` never makes an initialized byte uninitialized.
        let mut lent = ReadBuf::uninit(unsafe { cursor.as_mut() });
        let extent = (lent.filled().as_ptr(), lent.capacity());
        ready!(self.project().inner.poll_read(cx, &mut lent))?;
        let count = bytes_read(extent, lent.filled());
        // SAFETY: the first `count` bytes after the cursor are filled, and so initialized.
        unsafe { cursor.advance(count) };
        Poll::Ready(Ok(()))
    }
}

impl<T: rt::Read> AsyncRead for UnstallIo<T> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        // SAFETY: hyper's `ReadBuf` never makes an initialized byte uninitialized.
        let mut lent = rt::ReadBuf::uninit(unsafe { buf.unfilled_mut() });
        let extent = (lent.filled().as_ptr(), lent.unfilled().remaining());
        ready!(self.project().inner.poll_read(cx, lent.unfilled()))?;
        let count = bytes_read(extent, lent.filled());
        // SAFETY: the first `count` unfilled bytes have just been written.
        unsafe { buf.assume_init(count) };
        buf.advance(count);
        Poll::Ready(Ok(()))
    }
}

/// The two write traits have the same methods.
macro_rules! forward_writes {
    ($from:path => $to:path) => {
        impl<T: $from> $to for UnstallIo<T> {
            #[inline]
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<Result<usize>> {
                self.project().inner.poll_write(cx, buf)
            }

            #[inline]
            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<Result<usize>> {
                self.project().inner.poll_write_vectored(cx, bufs)
            }

            #[inline]
            fn is_write_vectored(&self) -> bool {
                self.inner.is_write_vectored()
            }

            #[inline]
            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
                self.project().inner.poll_flush(cx)
            }

            #[inline]
            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
                self.project().inner.poll_shutdown(cx)
            }
        }
    };
}

forward_writes!(AsyncWrite => rt::Write);
forward_writes!(rt::Write => AsyncWrite);
