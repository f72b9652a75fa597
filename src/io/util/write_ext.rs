//! Awaitable methods for every writer, and the writes behind them.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;

use super::operation::{IoFuture, Operation, number_formats, or_retry, start};
use crate::io::AsyncWrite;

macro_rules! number_writers {
    ($($read:ident $write:ident $type:ident $little:tt $order:literal;)*) => {$(
        #[doc = concat!("Writes one ", $order, "`", stringify!($type), "`.")]
        ///
        /// Fails like [`write_all`](Self::write_all). Cancel safe only for one-byte types.
        #[inline]
        fn $write(&mut self, n: $type) -> IoFuture<WriteAll<'_, Self, [u8; size_of::<$type>()]>>
        where
            Self: Unpin,
        {
            WriteAll::start(self, if $little { n.to_le_bytes() } else { n.to_be_bytes() })
        }
    )*};
}

/// Awaitable methods for every [`AsyncWrite`].
///
/// Those that write more than once retry after [`Interrupted`](ErrorKind::Interrupted).
///
/// Success means that the writer has taken the bytes, and it may still hold them in a buffer. Call
/// [`flush`](Self::flush) before you wait for an answer. Numbers are big-endian unless the method's
/// name ends in `_le`.
///
/// ```
/// use unstall::io::AsyncWriteExt;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut packet = Vec::new();
/// packet.write_u16(2).await?;
/// packet.write_all(b"hi").await?;
/// assert_eq!(packet, [0, 2, b'h', b'i']);
/// # Ok(()) }
/// ```
pub trait AsyncWriteExt: AsyncWrite {
    /// Writes once, and yields how long a prefix of `src` was taken.
    ///
    /// ```
    /// use unstall::io::{self, AsyncWriteExt};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (mut near, _far) = io::duplex(4);
    /// assert_eq!(near.write(b"too long").await?, 4);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: nothing has been written unless it completes.
    fn write<'a>(&'a mut self, src: &'a [u8]) -> IoFuture<Write<'a, Self>>
    where
        Self: Unpin,
    {
        start(Write(self, src))
    }

    /// Like [`write`](Self::write), on the concatenation of `bufs`.
    ///
    /// A writer without vectored writes takes from the first non-empty slice only.
    ///
    /// ```
    /// use std::io::IoSlice;
    /// use unstall::io::{self, AsyncWriteExt};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (mut near, _far) = io::duplex(64);
    /// let parts = [IoSlice::new(b"head"), IoSlice::new(b"body")];
    /// assert_eq!(near.write_vectored(&parts).await?, 8);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: it has no effect unless it completes.
    fn write_vectored<'a, 'b>(
        &'a mut self,
        bufs: &'a [IoSlice<'b>],
    ) -> IoFuture<WriteVectored<'a, 'b, Self>>
    where
        Self: Unpin,
    {
        start(WriteVectored(self, bufs))
    }

    /// Like [`write`](Self::write), and advances `src` past what was taken.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: it has no effect unless it completes.
    fn write_buf<'a, B: Buf>(&'a mut self, src: &'a mut B) -> IoFuture<WriteBuf<'a, Self, B>>
    where
        Self: Sized + Unpin,
    {
        start(WriteBuf(self, src))
    }

    /// Writes the whole of `src`, in as many writes as that takes. It does not flush.
    ///
    /// ```
    /// use std::io::{Cursor, ErrorKind};
    /// use unstall::io::AsyncWriteExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut room = [0; 4];
    /// let mut output = Cursor::new(&mut room[..]);
    /// output.write_all(b"abc").await?;
    ///
    /// let error = output.write_all(b"de").await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::WriteZero);
    /// assert_eq!(&room, b"abcd");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`WriteZero`](ErrorKind::WriteZero) if the writer stops taking bytes, or the writer's own
    /// error. A prefix may have been written.
    ///
    /// # Cancel safety
    ///
    /// Not cancel safe: an unknown prefix may have been written. Use
    /// [`write_all_buf`](Self::write_all_buf) to be able to resume.
    fn write_all<'a>(&'a mut self, src: &'a [u8]) -> IoFuture<WriteAll<'a, Self, &'a [u8]>>
    where
        Self: Unpin,
    {
        WriteAll::start(self, src)
    }

    /// Like [`write_all`](Self::write_all), advancing `src` as it goes.
    ///
    /// ```
    /// use std::time::Duration;
    /// use unstall::io::{self, AsyncWriteExt};
    /// use unstall::time;
    ///
    /// #[unstall::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let (mut near, _far) = io::duplex(4);
    ///     let mut unsent: &[u8] = b"abcdef";
    ///
    ///     // Nobody reads, so the write stops when the pipe is full.
    ///     let write = near.write_all_buf(&mut unsent);
    ///     assert!(time::timeout(Duration::from_secs(1), write).await.is_err());
    ///     assert_eq!(unsent, b"ef");
    /// }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: calling it again with the same `src` carries on where it stopped.
    fn write_all_buf<'a, B: Buf>(&'a mut self, src: &'a mut B) -> IoFuture<WriteAllBuf<'a, Self, B>>
    where
        Self: Sized + Unpin,
    {
        start(WriteAllBuf(WriteBuf(self, src)))
    }

    number_formats!(number_writers);

    /// Pushes everything written so far to its destination.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: calling it again finishes the job.
    fn flush(&mut self) -> IoFuture<Flush<'_, Self>>
    where
        Self: Unpin,
    {
        start(Flush(self))
    }

    /// Flushes, and then tells the other side that nothing more will be written.
    ///
    /// On a socket, reading still works afterwards.
    ///
    /// # Cancel safety
    ///
    /// That depends on the writer. After a cancellation, call it again and write nothing more.
    ///
    /// ```
    /// use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (mut near, mut far) = io::duplex(64);
    /// near.shutdown().await?;
    /// assert_eq!(far.read(&mut [0; 8]).await?, 0);
    ///
    /// far.write_u8(7).await?;
    /// assert_eq!(near.read_u8().await?, 7);
    /// # Ok(()) }
    /// ```
    fn shutdown(&mut self) -> IoFuture<Shutdown<'_, Self>>
    where
        Self: Unpin,
    {
        start(Shutdown(self))
    }
}

impl<W: AsyncWrite + ?Sized> AsyncWriteExt for W {}

/// Writes `bytes` from `written` on, counting progress there.
#[inline]
pub(super) fn poll_write_all<W: AsyncWrite + ?Sized>(
    mut writer: Pin<&mut W>,
    cx: &mut Context<'_>,
    bytes: &[u8],
    written: &mut usize,
) -> Poll<io::Result<()>> {
    while *written != bytes.len() {
        let rest = &bytes[*written..];
        *written += nonzero(or_retry!(writer.as_mut().poll_write(cx, rest)))?;
    }
    Poll::Ready(Ok(()))
}

/// Checks the count from a write that had something to offer.
#[inline]
pub(super) fn nonzero(count: usize) -> io::Result<usize> {
    match count {
        0 => Err(ErrorKind::WriteZero.into()),
        _ => Ok(count),
    }
}

/// Defines operations that are one call of a method of `AsyncWrite`.
macro_rules! single_calls {
    ($($name:ident<$a:lifetime $(, $b:lifetime)?>($($arg:ident: $type:ty)?)
        => $method:ident -> $value:ty;)*) => {$(
        #[derive(Debug)]
        pub struct $name<$a, $($b,)? W: ?Sized>(&$a mut W $(, $type)?);

        impl<$a, $($b,)? W: AsyncWrite + Unpin + ?Sized> Operation for $name<$a, $($b,)? W> {
            type Value = $value;

            #[inline]
            fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<$value>> {
                let Self(writer $(, $arg)?) = self;
                Pin::new(&mut **writer).$method(cx $(, $arg)?)
            }
        }
    )*};
}

single_calls! {
    Write<'a>(bytes: &'a [u8]) => poll_write -> usize;
    WriteVectored<'a, 'b>(slices: &'a [IoSlice<'b>]) => poll_write_vectored -> usize;
    Flush<'a>() => poll_flush -> ();
    Shutdown<'a>() => poll_shutdown -> ();
}

#[derive(Debug)]
pub struct WriteAll<'a, W: ?Sized, B> {
    writer: &'a mut W,
    bytes: B,
    written: usize,
}

impl<'a, W: ?Sized, B> WriteAll<'a, W, B> {
    #[inline]
    fn start(writer: &'a mut W, bytes: B) -> IoFuture<Self> {
        start(Self {
            writer,
            bytes,
            written: 0,
        })
    }
}

impl<W: AsyncWrite + Unpin + ?Sized, B: AsRef<[u8]>> Operation for WriteAll<'_, W, B> {
    type Value = ();

    #[inline]
    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let writer = Pin::new(&mut *self.writer);
        poll_write_all(writer, cx, self.bytes.as_ref(), &mut self.written)
    }
}

/// The most pieces of a `Buf` that go into one vectored write.
const MAX_SLICES: usize = 64;

#[derive(Debug)]
pub struct WriteBuf<'a, W, B>(&'a mut W, &'a mut B);

impl<W: AsyncWrite + Unpin, B: Buf> Operation for WriteBuf<'_, W, B> {
    type Value = usize;

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let (writer, source) = (Pin::new(&mut *self.0), &mut *self.1);
        let count = if !source.has_remaining() {
            0
        } else if writer.is_write_vectored() {
            let mut slices = [IoSlice::new(&[]); MAX_SLICES];
            let used = source.chunks_vectored(&mut slices);
            ready!(writer.poll_write_vectored(cx, &slices[..used]))?
        } else {
            ready!(writer.poll_write(cx, source.chunk()))?
        };
        source.advance(count);
        Poll::Ready(Ok(count))
    }
}

#[derive(Debug)]
pub struct WriteAllBuf<'a, W, B>(WriteBuf<'a, W, B>);

impl<W: AsyncWrite + Unpin, B: Buf> Operation for WriteAllBuf<'_, W, B> {
    type Value = ();

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let write = &mut self.0;
        while write.1.has_remaining() {
            nonzero(or_retry!(write.resume(cx)))?;
        }
        Poll::Ready(Ok(()))
    }
}
