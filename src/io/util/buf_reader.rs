//! Read-ahead for any reader.

use std::fmt;
use std::io::{self, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::seek_ext::poll_seek;
use super::window::Window;
use super::{DEFAULT_CAPACITY, inner_accessors};
use crate::io::traits::forward;
use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

pin_project_lite::pin_project! {
    /// Serves many small reads from a few large ones, and adds [`AsyncBufRead`].
    ///
    /// What has been read ahead is lost when it is dropped. Writes pass straight through.
    ///
    /// A read at least as large as the buffer bypasses it when it is empty.
    ///
    /// ```
    /// use unstall::io::{AsyncBufReadExt, BufReader};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut reader = BufReader::new(&b"HELO\nrest"[..]);
    /// let mut line = String::new();
    /// reader.read_line(&mut line).await?;
    /// assert_eq!(line, "HELO\n");
    ///
    /// // Take these bytes along if you unwrap the reader.
    /// assert_eq!(reader.buffer(), b"rest");
    /// # Ok(()) }
    /// ```
    pub struct BufReader<R> {
        #[pin]
        inner: R,
        window: Window,
        seek: Option<Move>,
    }
}

/// A seek in progress, in the terms of the inner stream.
struct Move {
    unstarted: Option<SeekFrom>,
    /// A second step, when the caller's offset and the read-ahead together overflow an `i64`.
    then: Option<SeekFrom>,
}

impl<R: AsyncRead> BufReader<R> {
    /// Wraps `inner` with an 8 KiB buffer.
    pub fn new(inner: R) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, inner)
    }

    /// Wraps `inner` with a buffer of `capacity` bytes.
    ///
    /// # Panics
    ///
    /// If `capacity` is zero.
    #[track_caller]
    pub fn with_capacity(capacity: usize, inner: R) -> Self {
        assert!(capacity > 0, "capacity must be greater than zero");
        Self {
            inner,
            window: Window::new(capacity),
            seek: None,
        }
    }

    inner_accessors!(R);

    /// The bytes that have been read ahead.
    pub fn buffer(&self) -> &[u8] {
        self.window.unread()
    }
}

impl<R> BufReader<R> {
    /// Moves the buffer onto another stream, which is made from the present one.
    pub(super) fn rewrap<S>(self, wrap: impl FnOnce(R) -> S) -> BufReader<S> {
        BufReader {
            inner: wrap(self.inner),
            window: self.window,
            seek: self.seek,
        }
    }
}

impl<R: AsyncRead> AsyncRead for BufReader<R> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.project();
        if this.window.is_empty() && buf.remaining() >= this.window.capacity() {
            return this.inner.poll_read(cx, buf);
        }
        let copied = buf.put_prefix(ready!(this.window.poll_fill(this.inner, cx))?);
        this.window.consume(copied);
        Poll::Ready(Ok(()))
    }
}

impl<R: AsyncRead> AsyncBufRead for BufReader<R> {
    #[inline]
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.project();
        this.window.poll_fill(this.inner, cx)
    }

    #[inline]
    fn consume(self: Pin<&mut Self>, amt: usize) {
        self.project().window.consume(amt);
    }
}

/// Positions are those that the caller has reached, not the read-ahead. A successful seek always
/// empties the buffer, so the inner stream is then at the same place.
impl<R: AsyncRead + AsyncSeek> AsyncSeek for BufReader<R> {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        let ahead = self.buffer().len() as i64;
        let (first, then) = match position {
            SeekFrom::Current(offset) => match offset.checked_sub(ahead) {
                Some(combined) => (SeekFrom::Current(combined), None),
                None => (SeekFrom::Current(-ahead), Some(position)),
            },
            absolute => (absolute, None),
        };
        let unstarted = Some(first);
        *self.project().seek = Some(Move { unstarted, then });
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        let mut this = self.project();
        while let Some(seek) = this.seek {
            let outcome = ready!(poll_seek(this.inner.as_mut(), cx, &mut seek.unstarted));
            if outcome.is_ok() {
                this.window.consume(usize::MAX);
            }
            seek.unstarted = seek.then.take();
            if outcome.is_err() || seek.unstarted.is_none() {
                *this.seek = None;
                return Poll::Ready(outcome);
            }
        }
        let ahead = this.window.unread().len() as u64;
        let idle = this.inner.poll_complete(cx);
        idle.map_ok(|position| position.saturating_sub(ahead))
    }
}

forward!(AsyncWrite, [R: AsyncRead + AsyncWrite] BufReader<R>,
    |this| this.project().inner, this.inner);

impl<R: fmt::Debug> fmt::Debug for BufReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (used, capacity) = (self.window.unread().len(), self.window.capacity());
        let mut out = f.debug_struct("BufReader");
        out.field("reader", &self.inner);
        out.field("buffer", &format_args!("{used}/{capacity}"));
        out.finish()
    }
}
