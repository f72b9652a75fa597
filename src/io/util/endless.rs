//! Streams that never wait. Each call spends budget, so that a loop over one still yields.

use std::fmt;
use std::io::{self, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;

use crate::bridge::coop;
use crate::io::traits::forward;
use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

#[inline]
fn succeed<T>(cx: &mut Context<'_>, value: T) -> Poll<io::Result<T>> {
    ready!(coop::poll_proceed(cx)).made_progress();
    Poll::Ready(Ok(value))
}

/// A writer that discards everything, from [`sink`].
pub struct Sink(());

/// Makes a writer that discards everything.
///
/// ```
/// use unstall::io;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// // Skips a body that is of no interest.
/// let mut body: &[u8] = b"ignored";
/// assert_eq!(io::copy(&mut body, &mut io::sink()).await?, 7);
/// # Ok(()) }
/// ```
pub fn sink() -> Sink {
    Sink(())
}

impl AsyncWrite for Sink {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        succeed(cx, buf.len())
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let lengths = bufs.iter().map(|slice| slice.len());
        succeed(cx, lengths.fold(0, usize::saturating_add))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        succeed(cx, ())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        succeed(cx, ())
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("Sink { .. }")
    }
}

/// A stream like `/dev/null`, from [`empty`].
pub struct Empty(Sink);

/// Makes a stream that is always at its end, discards writes and stays at position zero.
///
/// ```
/// use unstall::io::{self, AsyncReadExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// assert_eq!(io::empty().read(&mut [0; 8]).await?, 0);
/// # Ok(()) }
/// ```
pub fn empty() -> Empty {
    Empty(sink())
}

impl AsyncRead for Empty {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        succeed(cx, ())
    }
}

impl AsyncBufRead for Empty {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        succeed(cx, &[])
    }

    fn consume(self: Pin<&mut Self>, _: usize) {}
}

forward!(AsyncWrite, [] Empty, |this| Pin::new(&mut this.get_mut().0), this.0);

impl AsyncSeek for Empty {
    fn start_seek(self: Pin<&mut Self>, _: SeekFrom) -> io::Result<()> {
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        succeed(cx, 0)
    }
}

impl fmt::Debug for Empty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("Empty { .. }")
    }
}

/// A reader of one byte for ever, from [`repeat`].
#[derive(Debug)]
pub struct Repeat {
    byte: u8,
}

/// Makes a reader that fills every buffer with `byte`.
///
/// It never ends, so limit it with `take` before you read to its end.
///
/// ```
/// use unstall::io::{self, AsyncReadExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut rule = String::new();
/// io::repeat(b'-').take(5).read_to_string(&mut rule).await?;
/// assert_eq!(rule, "-----");
/// # Ok(()) }
/// ```
pub fn repeat(byte: u8) -> Repeat {
    Repeat { byte }
}

impl AsyncRead for Repeat {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buf.remaining();
        succeed(cx, ()).map_ok(|()| buf.put_bytes(self.byte, room))
    }
}
