//! Copying bytes from readers to writers.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::DEFAULT_CAPACITY;
use super::operation::or_retry;
use super::window::Window;
use super::write_ext::nonzero;
use crate::bridge::coop;
use crate::io::{AsyncBufRead, AsyncRead, AsyncWrite};

/// The size to which a default buffer grows while the reader keeps filling it. That saves
/// system calls; between streams in memory, a buffer that fits the first-level cache is faster.
const BULK_CAPACITY: usize = 64 * 1024;

/// Writes the rest of `reader` to `writer`, flushes it, and yields the number of bytes.
///
/// `writer` is also flushed whenever `reader` has to wait, since the next bytes may depend on the
/// last ones arriving. It is not shut down. The buffer has 8 KiB, and may grow to 64 KiB during a
/// bulk transfer.
///
/// ```
/// use unstall::io::{self, AsyncReadExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut padding = io::repeat(0).take(20_000);
/// let mut output = Vec::new();
/// assert_eq!(io::copy(&mut padding, &mut output).await?, 20_000);
/// assert_eq!(output.len(), 20_000);
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// The first error of either stream, or [`WriteZero`](io::ErrorKind::WriteZero) if `writer` stops
/// taking bytes. Interrupted reads and writes are retried.
///
/// # Cancel safety
///
/// Not cancel safe: bytes that were read and not yet written are lost, as they are after an error.
pub async fn copy<'a, R, W>(reader: &'a mut R, writer: &'a mut W) -> io::Result<u64>
where
    R: AsyncRead + Unpin + ?Sized,
    W: AsyncWrite + Unpin + ?Sized,
{
    let (mut state, mut buffer) = (CopyState::default(), CopyBuffer::adaptive());
    poll_fn(|cx| state.poll(cx, &mut (&mut buffer, &mut *reader), writer)).await
}

/// Like [`copy`], but writes straight from the reader's own buffer.
///
/// ```
/// use unstall::io::{self, AsyncBufReadExt, BufReader};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut input = BufReader::new(&b"header\nbody"[..]);
/// input.read_line(&mut String::new()).await?;
///
/// let mut body = Vec::new();
/// io::copy_buf(&mut input, &mut body).await?;
/// assert_eq!(body, b"body");
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Cancel safe: bytes that were not written stay in the reader's buffer. Only the count is lost.
pub async fn copy_buf<'a, R, W>(reader: &'a mut R, writer: &'a mut W) -> io::Result<u64>
where
    R: AsyncBufRead + Unpin + ?Sized,
    W: AsyncWrite + Unpin + ?Sized,
{
    let mut state = CopyState::default();
    poll_fn(|cx| state.poll(cx, &mut Pin::new(&mut *reader), writer)).await
}

/// Runs a [`copy`] each way, and yields the number of bytes sent from `a` to `b` and from `b` to
/// `a`.
///
/// When one stream ends, the other is shut down for writing, and the opposite direction carries
/// on. The first error ends both.
///
/// ```
/// use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (mut client, mut front) = io::duplex(64);
/// let (mut back, mut server) = io::duplex(64);
/// let proxy = unstall::spawn(async move {
///     io::copy_bidirectional(&mut front, &mut back).await
/// });
///
/// client.write_u32(7).await?;
/// client.shutdown().await?;
/// assert_eq!(server.read_u32().await?, 7);
/// server.write_u8(1).await?;
/// server.shutdown().await?;
///
/// assert_eq!(proxy.await??, (4, 1));
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Not cancel safe: bytes that were read and not yet written are lost.
pub async fn copy_bidirectional<A, B>(a: &mut A, b: &mut B) -> io::Result<(u64, u64)>
where
    A: AsyncRead + AsyncWrite + Unpin + ?Sized,
    B: AsyncRead + AsyncWrite + Unpin + ?Sized,
{
    relay(a, b, CopyBuffer::adaptive(), CopyBuffer::adaptive()).await
}

/// Like [`copy_bidirectional`], with buffers of exactly the given sizes.
///
/// # Panics
///
/// If either size is zero.
pub async fn copy_bidirectional_with_sizes<A, B>(
    a: &mut A,
    b: &mut B,
    a_to_b_buf_size: usize,
    b_to_a_buf_size: usize,
) -> io::Result<(u64, u64)>
where
    A: AsyncRead + AsyncWrite + Unpin + ?Sized,
    B: AsyncRead + AsyncWrite + Unpin + ?Sized,
{
    let outward = CopyBuffer::fixed("a_to_b_buf_size", a_to_b_buf_size);
    let back = CopyBuffer::fixed("b_to_a_buf_size", b_to_a_buf_size);
    relay(a, b, outward, back).await
}

fn relay<A, B>(
    a: &mut A,
    b: &mut B,
    outward: CopyBuffer,
    back: CopyBuffer,
) -> impl Future<Output = io::Result<(u64, u64)>>
where
    A: AsyncRead + AsyncWrite + Unpin + ?Sized,
    B: AsyncRead + AsyncWrite + Unpin + ?Sized,
{
    let mut outward = Transfer::Copying(CopyState::default(), outward);
    let mut back = Transfer::Copying(CopyState::default(), back);
    let mut back_first = true;
    poll_fn(move |cx| {
        // Taking turns keeps a busy direction from using up the whole budget every time.
        back_first = !back_first;
        let (sent, received) = if back_first {
            let received = back.poll(cx, b, a)?;
            (outward.poll(cx, a, b)?, received)
        } else {
            (outward.poll(cx, a, b)?, back.poll(cx, b, a)?)
        };
        Poll::Ready(Ok((ready!(sent), ready!(received))))
    })
}

/// One direction of a relay.
enum Transfer {
    Copying(CopyState, CopyBuffer),
    Closing(u64),
    Closed(u64),
}

impl Transfer {
    fn poll<R: AsyncRead + Unpin + ?Sized, W: AsyncWrite + Unpin + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut R,
        writer: &mut W,
    ) -> Poll<io::Result<u64>> {
        loop {
            *self = match self {
                Self::Copying(state, buffer) => {
                    Self::Closing(ready!(state.poll(cx, &mut (buffer, &mut *reader), writer))?)
                }
                Self::Closing(total) => {
                    ready!(Pin::new(&mut *writer).poll_shutdown(cx))?;
                    Self::Closed(*total)
                }
                Self::Closed(total) => return Poll::Ready(Ok(*total)),
            };
        }
    }
}

/// The state of one copy.
#[derive(Default)]
struct CopyState {
    total: u64,
    unflushed: bool,
    /// A terminal can yield more after its end, so the reader is not asked again.
    ended: bool,
    /// Whether either stream has ever been pending, and so is not just a buffer in memory.
    has_waited: bool,
}

impl CopyState {
    fn poll<W: AsyncWrite + Unpin + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        source: &mut impl ByteSource,
        writer: &mut W,
    ) -> Poll<io::Result<u64>> {
        let mut writer = Pin::new(writer);
        // As in tokio, each poll that makes progress costs one unit, however much it copies.
        let budget = ready!(coop::poll_proceed(cx));
        while !self.ended {
            let polled = source.poll_bytes(cx, self.has_waited);
            self.has_waited |= polled.is_pending();
            if polled.is_ready() {
                budget.made_progress();
            } else if self.unflushed {
                ready!(writer.as_mut().poll_flush(cx))?;
                budget.made_progress();
                self.unflushed = false;
            }
            let bytes = or_retry!(polled);
            self.ended = bytes.is_empty();
            if !self.ended {
                let polled = writer.as_mut().poll_write(cx, bytes);
                self.has_waited |= polled.is_pending();
                let count = nonzero(or_retry!(polled))?;
                assert!(count <= bytes.len(), "the writer took more than it got");
                source.discard(count);
                self.total += count as u64;
                self.unflushed = true;
            }
        }
        ready!(writer.poll_flush(cx))?;
        budget.made_progress();
        Poll::Ready(Ok(self.total))
    }
}

/// Where a copy gets its bytes: `AsyncBufRead` without the reading.
trait ByteSource {
    fn poll_bytes(&mut self, cx: &mut Context<'_>, may_resize: bool) -> Poll<io::Result<&[u8]>>;
    fn discard(&mut self, count: usize);
}

impl<R: AsyncBufRead + ?Sized> ByteSource for Pin<&mut R> {
    fn poll_bytes(&mut self, cx: &mut Context<'_>, _: bool) -> Poll<io::Result<&[u8]>> {
        self.as_mut().poll_fill_buf(cx)
    }

    fn discard(&mut self, count: usize) {
        self.as_mut().consume(count);
    }
}

impl<R: AsyncRead + Unpin + ?Sized> ByteSource for (&mut CopyBuffer, &mut R) {
    fn poll_bytes(&mut self, cx: &mut Context<'_>, may_resize: bool) -> Poll<io::Result<&[u8]>> {
        let (buffer, reader) = self;
        if may_resize {
            buffer.adapt();
        }
        buffer.window.poll_fill(Pin::new(&mut **reader), cx)
    }

    fn discard(&mut self, count: usize) {
        self.0.window.consume(count);
    }
}

struct CopyBuffer {
    window: Window,
    adaptive: bool,
    /// How many reads in a row have suggested the other size.
    wrong_size_reads: u8,
}

impl CopyBuffer {
    /// The size changes after this many reads in a row have suggested the other one.
    const RESIZE_AFTER: u8 = 4;

    fn adaptive() -> Self {
        Self {
            window: Window::new(DEFAULT_CAPACITY),
            adaptive: true,
            wrong_size_reads: 0,
        }
    }

    fn fixed(argument: &str, capacity: usize) -> Self {
        assert!(capacity > 0, "`{argument}` must be greater than 0");
        Self {
            window: Window::new(capacity),
            adaptive: false,
            wrong_size_reads: 0,
        }
    }

    /// Between reads, moves to the size that the recent ones call for.
    fn adapt(&mut self) {
        if !self.adaptive || !self.window.is_empty() {
            return;
        }
        let wanted = match self.window.take_last_read() {
            0 => return,
            DEFAULT_CAPACITY.. => BULK_CAPACITY,
            _ => DEFAULT_CAPACITY,
        };
        let fits = wanted == self.window.capacity();
        self.wrong_size_reads = if fits { 0 } else { self.wrong_size_reads + 1 };
        if self.wrong_size_reads == Self::RESIZE_AFTER {
            (self.window, self.wrong_size_reads) = (Window::new(wanted), 0);
        }
    }
}
