//! Write batching for any writer.

use std::fmt;
use std::io::{self, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::seek_ext::poll_seek;
use super::write_ext::poll_write_all;
use super::{DEFAULT_CAPACITY, inner_accessors};
use crate::io::traits::forward;
use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite};

pin_project_lite::pin_project! {
    /// Gathers many small writes into a few large ones.
    ///
    /// Dropping it discards what it holds: flush it first. Reads pass straight through.
    ///
    /// ```
    /// use unstall::io::{AsyncWriteExt, BufWriter};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut writer = BufWriter::new(Vec::new());
    /// writer.write_all(b"id,").await?;
    /// writer.write_all(b"name").await?;
    /// assert!(writer.get_ref().is_empty());
    ///
    /// writer.flush().await?;
    /// assert_eq!(writer.get_ref(), b"id,name");
    /// # Ok(()) }
    /// ```
    pub struct BufWriter<W> {
        #[pin]
        inner: W,
        // Never grows, so its capacity is the buffer's.
        batch: Vec<u8>,
        // How much of `batch` the inner writer has taken.
        written: usize,
        unstarted_seek: Option<SeekFrom>,
    }
}

impl<W: AsyncWrite> BufWriter<W> {
    /// Wraps `inner` with an 8 KiB buffer.
    pub fn new(inner: W) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, inner)
    }

    /// Wraps `inner` with a buffer of `cap` bytes.
    pub fn with_capacity(cap: usize, inner: W) -> Self {
        Self {
            inner,
            batch: Vec::with_capacity(cap),
            written: 0,
            unstarted_seek: None,
        }
    }

    inner_accessors!(W);

    /// The bytes that the inner writer has yet to take.
    pub fn buffer(&self) -> &[u8] {
        &self.batch[self.written..]
    }

    #[inline]
    fn room(&self) -> usize {
        self.batch.capacity() - self.batch.len()
    }

    /// Hands the whole batch to the inner writer, without flushing that.
    fn poll_drain(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.project();
        ready!(poll_write_all(this.inner, cx, this.batch, this.written))?;
        this.batch.clear();
        *this.written = 0;
        Poll::Ready(Ok(()))
    }

    /// Prepares for a write of `len` bytes. True if it fits now, and false if it is so large that
    /// it should bypass the buffer, which is then empty.
    #[inline]
    fn poll_make_room(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        len: usize,
    ) -> Poll<io::Result<bool>> {
        if len < self.room() {
            return Poll::Ready(Ok(true));
        }
        if len > self.room() {
            ready!(self.as_mut().poll_drain(cx))?;
        }
        Poll::Ready(Ok(len < self.batch.capacity()))
    }
}

impl<W> BufWriter<W> {
    /// Unwraps the stream, and returns with it a way to move the buffer onto another one.
    pub(super) fn detach<S>(self) -> (W, impl FnOnce(S) -> BufWriter<S>) {
        let attach = move |inner| BufWriter {
            inner,
            batch: self.batch,
            written: self.written,
            unstarted_seek: self.unstarted_seek,
        };
        (self.inner, attach)
    }
}

impl<W: AsyncWrite> AsyncWrite for BufWriter<W> {
    #[inline]
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !ready!(self.as_mut().poll_make_room(cx, buf.len()))? {
            return self.project().inner.poll_write(cx, buf);
        }
        self.project().batch.extend_from_slice(buf);
        Poll::Ready(Ok(buf.len()))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Some(first) = bufs.iter().find(|slice| !slice.is_empty()) else {
            return Poll::Ready(Ok(0));
        };
        // What the inner writer could take in one call decides whether to bypass the buffer.
        if self.inner.is_write_vectored() {
            let lengths = bufs.iter().map(|slice| slice.len());
            let total = lengths.fold(0, usize::saturating_add);
            if !ready!(self.as_mut().poll_make_room(cx, total))? {
                return self.project().inner.poll_write_vectored(cx, bufs);
            }
        } else if !ready!(self.as_mut().poll_make_room(cx, first.len()))? {
            return self.project().inner.poll_write(cx, first);
        }
        let room = self.room();
        let batch = self.project().batch;
        let mut taken = 0;
        for slice in bufs {
            if slice.len() > room - taken {
                break;
            }
            batch.extend_from_slice(slice);
            taken += slice.len();
        }
        Poll::Ready(Ok(taken))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_drain(cx))?;
        self.project().inner.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_drain(cx))?;
        self.project().inner.poll_shutdown(cx)
    }
}

/// The buffer is written out before the position moves.
impl<W: AsyncWrite + AsyncSeek> AsyncSeek for BufWriter<W> {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        *self.project().unstarted_seek = Some(position);
        Ok(())
    }

    fn poll_complete(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        if self.unstarted_seek.is_some() {
            let drained = ready!(self.as_mut().poll_drain(cx));
            drained.inspect_err(|_| *self.as_mut().project().unstarted_seek = None)?;
        }
        let this = self.project();
        poll_seek(this.inner, cx, this.unstarted_seek)
    }
}

forward!(AsyncRead, [W: AsyncWrite + AsyncRead] BufWriter<W>, |this| this.project().inner);
forward!(AsyncBufRead, [W: AsyncWrite + AsyncBufRead] BufWriter<W>, |this| this.project().inner);

impl<W: fmt::Debug> fmt::Debug for BufWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (used, capacity) = (self.batch.len(), self.batch.capacity());
        let mut out = f.debug_struct("BufWriter");
        out.field("writer", &self.inner);
        out.field("buffer", &format_args!("{used}/{capacity}"));
        out.field("written", &self.written).finish()
    }
}
