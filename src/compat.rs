//! The `futures` I/O traits for our streams.
//!
//! The streams do not implement those themselves, because a program that imported the extension
//! traits of both kinds would then find every `read` and `write` ambiguous.
//!
//! Wrap a stream in [`Compat`] to give it to a library that is written against `futures::io`.
//!
//! ```
//! use unstall::compat::Compat;
//! use unstall::io::{self, AsyncReadExt};
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (near, mut far) = io::duplex(64);
//! futures::io::copy(&b"\x07"[..], &mut Compat::new(near)).await?;
//! assert_eq!(far.read_u8().await?, 7);
//! # Ok(()) }
//! ```

use std::io::{self, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

pin_project_lite::pin_project! {
    /// Gives `T` the `futures` counterpart of each of our I/O traits that it has.
    ///
    /// Closing it shuts `T` down.
    ///
    /// ```
    /// use futures::io::AsyncReadExt;
    /// use unstall::compat::Compat;
    /// use unstall::io;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut bytes = [0; 3];
    /// Compat::new(io::repeat(1)).read_exact(&mut bytes).await?;
    /// assert_eq!(bytes, [1, 1, 1]);
    /// # Ok(()) }
    /// ```
    #[derive(Debug)]
    pub struct Compat<T> {
        #[pin]
        inner: T,
        // The seek that `inner` has started and not finished.
        seeking: Option<SeekFrom>,
    }
}

impl<T> Compat<T> {
    /// Wraps `inner`.
    pub fn new(inner: T) -> Self {
        Self {
            inner,
            seeking: None,
        }
    }

    /// The wrapped stream.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// The wrapped stream.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Unwraps the stream. Nothing is buffered here, so nothing is lost.
    pub fn into_inner(self) -> T {
        self.inner
    }

    /// The stream, for anything but a seek. That ends a seek which was given up, so that a later
    /// one to the same place is not taken for it.
    fn for_io(self: Pin<&mut Self>) -> Pin<&mut T> {
        let this = self.project();
        *this.seeking = None;
        this.inner
    }
}

impl<T: AsyncRead> futures_io::AsyncRead for Compat<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buf = ReadBuf::new(buf);
        self.for_io()
            .poll_read(cx, &mut buf)
            .map_ok(|()| buf.filled().len())
    }
}

impl<T: AsyncBufRead> futures_io::AsyncBufRead for Compat<T> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.for_io().poll_fill_buf(cx)
    }

    fn consume(self: Pin<&mut Self>, amount: usize) {
        self.for_io().consume(amount);
    }
}

impl<T: AsyncWrite> futures_io::AsyncWrite for Compat<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.for_io().poll_write(cx, buf)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.for_io().poll_write_vectored(cx, bufs)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.for_io().poll_flush(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.for_io().poll_shutdown(cx)
    }
}

impl<T: AsyncSeek> futures_io::AsyncSeek for Compat<T> {
    fn poll_seek(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        to: SeekFrom,
    ) -> Poll<io::Result<u64>> {
        let mut this = self.project();
        if *this.seeking != Some(to) {
            *this.seeking = None;
            // A seek cannot start while another operation is in flight.
            ready!(this.inner.as_mut().poll_complete(cx))?;
            this.inner.as_mut().start_seek(to)?;
            *this.seeking = Some(to);
        }
        let result = ready!(this.inner.poll_complete(cx));
        *this.seeking = None;
        Poll::Ready(result)
    }
}
