//! The four I/O traits, and their forwarding through pointers.

use std::io::{self, IoSlice, SeekFrom};
use std::ops::DerefMut;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::ReadBuf;

/// A source of bytes that suspends the task, not the thread, while it has none.
///
/// Callers normally use the methods of `AsyncReadExt`.
///
/// Implement it to make a new source, or to wrap one. An implementation that returns `Pending` must
/// have arranged a wake-up, which a wrapper gets by passing `cx` on.
///
/// ```
/// use std::pin::Pin;
/// use std::task::{Context, Poll};
/// use unstall::io::{self, AsyncRead, AsyncReadExt, ReadBuf};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// /// Turns what it reads into upper case.
/// struct Upper<R>(R);
///
/// impl<R: AsyncRead + Unpin> AsyncRead for Upper<R> {
///     fn poll_read(
///         mut self: Pin<&mut Self>,
///         cx: &mut Context<'_>,
///         buf: &mut ReadBuf<'_>,
///     ) -> Poll<io::Result<()>> {
///         // `buf` may hold data already, which is not ours to change.
///         let start = buf.filled().len();
///         std::task::ready!(Pin::new(&mut self.0).poll_read(cx, buf))?;
///         buf.filled_mut()[start..].make_ascii_uppercase();
///         Poll::Ready(Ok(()))
///     }
/// }
///
/// let mut text = String::new();
/// Upper(&b"quiet"[..]).read_to_string(&mut text).await?;
/// assert_eq!(text, "QUIET");
/// # Ok(()) }
/// ```
pub trait AsyncRead {
    /// Appends bytes to `buf`. Success with nothing appended means the end of the stream, unless
    /// `buf` had no room. After `Pending`, the waker in `cx` is woken when it is worth retrying.
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>>;
}

/// A reader with a buffer of its own, which callers can inspect in place.
///
/// Ask for it when you parse delimited data, and call it through `AsyncBufReadExt`. `BufReader`
/// adds it to any reader.
///
/// ```
/// use unstall::io::{self, AsyncBufRead, AsyncBufReadExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// async fn count_lines(input: impl AsyncBufRead + Unpin) -> io::Result<usize> {
///     let mut lines = input.lines();
///     let mut count = 0;
///     while lines.next_line().await?.is_some() {
///         count += 1;
///     }
///     Ok(count)
/// }
///
/// assert_eq!(count_lines(&b"one\ntwo\n"[..]).await?, 2);
/// # Ok(()) }
/// ```
pub trait AsyncBufRead: AsyncRead {
    /// Shows the buffered bytes, reading more if there are none. An empty slice means the end of
    /// the stream. The same bytes are shown again until they are [consumed](Self::consume).
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>>;

    /// Discards the first `amt` of the bytes last shown, which must not be more than there were.
    fn consume(self: Pin<&mut Self>, amt: usize);
}

/// A destination for bytes that suspends the task, not the thread, while it is full.
///
/// Callers normally use the methods of `AsyncWriteExt`. After any method returns `Pending`, the
/// waker in `cx` is woken when it is worth retrying.
///
/// A write that returns `Pending` must have taken nothing, since the caller may come back with
/// other bytes.
///
/// ```
/// use std::pin::Pin;
/// use std::task::{Context, Poll};
/// use unstall::io::{self, AsyncWrite, AsyncWriteExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// /// Counts bytes and discards them.
/// struct Counter(usize);
///
/// impl AsyncWrite for Counter {
///     fn poll_write(
///         mut self: Pin<&mut Self>,
///         _: &mut Context<'_>,
///         buf: &[u8],
///     ) -> Poll<io::Result<usize>> {
///         self.0 += buf.len();
///         Poll::Ready(Ok(buf.len()))
///     }
///
///     fn poll_flush(
///         self: Pin<&mut Self>,
///         _: &mut Context<'_>,
///     ) -> Poll<io::Result<()>> {
///         Poll::Ready(Ok(()))
///     }
///
///     fn poll_shutdown(
///         self: Pin<&mut Self>,
///         cx: &mut Context<'_>,
///     ) -> Poll<io::Result<()>> {
///         self.poll_flush(cx)
///     }
/// }
///
/// let mut counter = Counter(0);
/// counter.write_u64(1).await?;
/// assert_eq!(counter.0, 8);
/// # Ok(()) }
/// ```
pub trait AsyncWrite {
    /// Takes a prefix of `buf` and returns its length. Zero for a non-empty `buf` usually means
    /// that the writer will never take more.
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>>;

    /// Like [`poll_write`](Self::poll_write) on the concatenation of `bufs`. Unless overridden,
    /// it offers only the first slice that has any bytes.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match bufs.iter().find(|slice| !slice.is_empty()) {
            Some(first) => self.poll_write(cx, first),
            None => self.poll_write(cx, &[]),
        }
    }

    /// Whether [`poll_write_vectored`](Self::poll_write_vectored) can take several slices at once.
    fn is_write_vectored(&self) -> bool {
        false
    }

    /// Pushes everything taken so far to its destination.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Flushes, and then tells the other side that nothing more will be written. A wrapper should
    /// finish its own protocol and then shut down the writer beneath it.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>>;
}

/// A stream with a position that can be moved, in two steps.
///
/// Callers normally use `AsyncSeekExt::seek`, which takes both steps.
///
/// ```
/// use std::io::{Cursor, SeekFrom};
/// use unstall::io::{self, AsyncSeek, AsyncSeekExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// async fn length(stream: &mut (impl AsyncSeek + Unpin)) -> io::Result<u64> {
///     stream.seek(SeekFrom::End(0)).await
/// }
///
/// assert_eq!(length(&mut Cursor::new([0; 12])).await?, 12);
/// # Ok(()) }
/// ```
pub trait AsyncSeek {
    /// Begins a move. It may fail if another operation is under way, which
    /// [`poll_complete`](Self::poll_complete) waits out.
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()>;

    /// Waits for the move, and returns the distance from the start. With no move under way the
    /// number may be out of date.
    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>>;
}

/// Implements one of the traits by passing each call to `$target`, a pinned reference that is
/// computed from `$this`, the pinned `self`. `AsyncWrite` also needs a shared reference, or else
/// an answer of its own to each call that is not a write.
macro_rules! forward {
    (AsyncRead, [$($generics:tt)*] $type:ty, |$this:ident| $target:expr) => {
        impl<$($generics)*> $crate::io::AsyncRead for $type {
            #[inline]
            fn poll_read(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
                buf: &mut $crate::io::ReadBuf<'_>,
            ) -> std::task::Poll<std::io::Result<()>> {
                let $this = self;
                $target.poll_read(cx, buf)
            }
        }
    };
    (AsyncBufRead, [$($generics:tt)*] $type:ty, |$this:ident| $target:expr) => {
        impl<$($generics)*> $crate::io::AsyncBufRead for $type {
            #[inline]
            fn poll_fill_buf(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<std::io::Result<&[u8]>> {
                let $this = self;
                $target.poll_fill_buf(cx)
            }

            #[inline]
            fn consume(self: std::pin::Pin<&mut Self>, amt: usize) {
                let $this = self;
                $target.consume(amt)
            }
        }
    };
    (AsyncSeek, [$($generics:tt)*] $type:ty, |$this:ident| $target:expr) => {
        impl<$($generics)*> $crate::io::AsyncSeek for $type {
            #[inline]
            fn start_seek(
                self: std::pin::Pin<&mut Self>,
                position: std::io::SeekFrom,
            ) -> std::io::Result<()> {
                let $this = self;
                $target.start_seek(position)
            }

            #[inline]
            fn poll_complete(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<std::io::Result<u64>> {
                let $this = self;
                $target.poll_complete(cx)
            }
        }
    };
    (AsyncWrite, [$($generics:tt)*] $type:ty, |$this:ident| $target:expr, $shared:expr) => {
        $crate::io::traits::forward!(AsyncWrite, [$($generics)*] $type, |$this, cx| $target,
            is_vectored: $shared.is_write_vectored(),
            flush: $target.poll_flush(cx),
            shutdown: $target.poll_shutdown(cx));
    };
    (
        AsyncWrite, [$($generics:tt)*] $type:ty, |$this:ident, $cx:ident| $target:expr,
        is_vectored: $is_vectored:expr, flush: $flush:expr, shutdown: $shutdown:expr
    ) => {
        #[allow(unused_variables, reason = "an answer may be a constant")]
        impl<$($generics)*> $crate::io::AsyncWrite for $type {
            #[inline]
            fn poll_write(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
                buf: &[u8],
            ) -> std::task::Poll<std::io::Result<usize>> {
                let $this = self;
                $target.poll_write(cx, buf)
            }

            #[inline]
            fn poll_write_vectored(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
                bufs: &[std::io::IoSlice<'_>],
            ) -> std::task::Poll<std::io::Result<usize>> {
                let $this = self;
                $target.poll_write_vectored(cx, bufs)
            }

            #[inline]
            fn is_write_vectored(&self) -> bool {
                let $this = self;
                $is_vectored
            }

            #[inline]
            fn poll_flush(
                self: std::pin::Pin<&mut Self>,
                $cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<std::io::Result<()>> {
                let $this = self;
                $flush
            }

            #[inline]
            fn poll_shutdown(
                self: std::pin::Pin<&mut Self>,
                $cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<std::io::Result<()>> {
                let $this = self;
                $shutdown
            }
        }
    };
}
#[allow(unused_imports, reason = "only some features have wrappers")]
pub(crate) use forward;

macro_rules! forward_through_pointers {
    ($trait:ident, |$this:ident| $($shared:expr)?) => {
        forward!($trait, [T: ?Sized + $trait + Unpin] Box<T>,
            |$this| Pin::new(&mut **$this.get_mut()) $(, $shared)?);
        forward!($trait, [T: ?Sized + $trait + Unpin] &mut T,
            |$this| Pin::new(&mut **$this.get_mut()) $(, $shared)?);
        forward!($trait, [P: DerefMut<Target: $trait>] Pin<P>,
            |$this| $this.as_deref_mut() $(, $shared)?);
    };
}

forward_through_pointers!(AsyncRead, |this|);
forward_through_pointers!(AsyncBufRead, |this|);
forward_through_pointers!(AsyncSeek, |this|);
forward_through_pointers!(AsyncWrite, |this| **this);
