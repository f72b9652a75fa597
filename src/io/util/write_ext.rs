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
pub trait AsyncWriteExt: AsyncWrite {
    /// Writes once, and yields how long a prefix of `src` was taken.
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
    /// Cancel safe.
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
    /// Cancel safe.
    fn write_buf<'a, B: Buf>(&'a mut self, src: &'a mut B) -> IoFuture<WriteBuf<'a, Self, B>>
    where
        Self: Sized + Unpin,
    {
        start(WriteBuf(self, src))
    }

    /// Writes the whole of `src`. If the writer stops taking bytes, the error is
    /// [`WriteZero`](ErrorKind::WriteZero).
    ///
    /// Not cancel safe: an unknown prefix may have been written.
    fn write_all<'a>(&'a mut self, src: &'a [u8]) -> IoFuture<WriteAll<'a, Self, &'a [u8]>>
    where
        Self: Unpin,
    {
        WriteAll::start(self, src)
    }

    /// Like [`write_all`](Self::write_all), advancing `src` as it goes.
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
    /// Cancel safe: calling it again finishes the job.
    fn flush(&mut self) -> IoFuture<Flush<'_, Self>>
    where
        Self: Unpin,
    {
        start(Flush(self))
    }

    /// Flushes, and then tells the other side that nothing more will be written.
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
