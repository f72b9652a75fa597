//! Streams made of other streams: one cut short, two in a row, and a reader paired with a writer.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use pin_project_lite::pin_project;

use super::inner_accessors;
use super::reads::poll_read_in_place;
use crate::io::traits::forward;
use crate::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

pin_project! {
    /// A reader that ends early, from [`AsyncReadExt::take`](super::AsyncReadExt::take).
    ///
    /// Reaching the limit looks like the end of the stream. Take from `&mut reader` to go on with
    /// the reader afterwards.
    ///
    /// ```
    /// use unstall::io::AsyncReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input: &[u8] = b"bodynext";
    /// let mut body = String::new();
    /// (&mut input).take(4).read_to_string(&mut body).await?;
    /// assert_eq!(body, "body");
    /// assert_eq!(input, b"next");
    /// # Ok(()) }
    /// ```
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Take<R> {
        #[pin]
        inner: R,
        left: u64,
    }
}

impl<R: AsyncRead> Take<R> {
    pub(super) fn new(inner: R, left: u64) -> Self {
        Self { inner, left }
    }

    /// How many more bytes it will yield at most.
    pub fn limit(&self) -> u64 {
        self.left
    }

    /// Allows `limit` more bytes from now, whatever was read before.
    pub fn set_limit(&mut self, limit: u64) {
        self.left = limit;
    }

    inner_accessors!(R);
}

fn at_most(len: usize, limit: u64) -> usize {
    limit.min(len as u64) as usize
}

impl<R: AsyncRead> AsyncRead for Take<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.project();
        if *this.left > 0 {
            let prepared = buf.initialized().len() - buf.filled().len();
            let mut part = buf.take(at_most(buf.remaining(), *this.left));
            // SAFETY: `part` begins where `buf`'s data ends, and `prepared` bytes follow that.
            unsafe { part.assume_init(prepared.min(part.capacity())) };
            ready!(poll_read_in_place(this.inner, cx, &mut part))?;
            let (count, initialized) = (part.filled().len(), part.initialized().len());
            // SAFETY: as above, and `part` vouches for these bytes.
            unsafe { buf.assume_init(initialized) };
            buf.advance(count);
            *this.left -= count as u64;
        }
        Poll::Ready(Ok(()))
    }
}

impl<R: AsyncBufRead> AsyncBufRead for Take<R> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.project();
        let left = *this.left;
        if left == 0 {
            // Asking the inner reader could wait for bytes beyond the limit.
            return Poll::Ready(Ok(&[]));
        }
        let filling = this.inner.poll_fill_buf(cx);
        filling.map_ok(|bytes| &bytes[..at_most(bytes.len(), left)])
    }

    fn consume(self: Pin<&mut Self>, amt: usize) {
        let this = self.project();
        let count = at_most(amt, *this.left);
        *this.left -= count as u64;
        this.inner.consume(count);
    }
}

pin_project! {
    /// One reader after another, from [`AsyncReadExt::chain`](super::AsyncReadExt::chain).
    ///
    /// One use is to put back bytes that were read to detect a protocol.
    ///
    /// ```
    /// use unstall::io::AsyncReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input: &[u8] = b"GET /";
    /// let mut sniffed = [0; 3];
    /// input.read_exact(&mut sniffed).await?;
    ///
    /// let mut whole = String::new();
    /// sniffed.as_slice().chain(input).read_to_string(&mut whole).await?;
    /// assert_eq!(whole, "GET /");
    /// # Ok(()) }
    /// ```
    #[must_use = "streams do nothing unless polled"]
    pub struct Chain<T, U> {
        #[pin]
        front: T,
        #[pin]
        back: U,
        front_ended: bool,
    }
}

impl<T: AsyncRead, U: AsyncRead> Chain<T, U> {
    pub(super) fn new(front: T, back: U) -> Self {
        Self {
            front,
            back,
            front_ended: false,
        }
    }

    /// Borrows both readers.
    pub fn get_ref(&self) -> (&T, &U) {
        (&self.front, &self.back)
    }

    /// Borrows both readers. Once the first has ended, the chain never goes back to it.
    pub fn get_mut(&mut self) -> (&mut T, &mut U) {
        (&mut self.front, &mut self.back)
    }

    /// Borrows both readers, pinned.
    pub fn get_pin_mut(self: Pin<&mut Self>) -> (Pin<&mut T>, Pin<&mut U>) {
        let this = self.project();
        (this.front, this.back)
    }

    /// Unwraps both readers.
    pub fn into_inner(self) -> (T, U) {
        (self.front, self.back)
    }
}

impl<T: AsyncRead, U: AsyncRead> AsyncRead for Chain<T, U> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.project();
        if !*this.front_ended {
            let room = buf.remaining();
            ready!(this.front.poll_read(cx, buf))?;
            if room == 0 || buf.remaining() != room {
                return Poll::Ready(Ok(()));
            }
            *this.front_ended = true;
        }
        this.back.poll_read(cx, buf)
    }
}

impl<T: AsyncBufRead, U: AsyncBufRead> AsyncBufRead for Chain<T, U> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.project();
        if !*this.front_ended {
            let bytes = ready!(this.front.poll_fill_buf(cx))?;
            if !bytes.is_empty() {
                return Poll::Ready(Ok(bytes));
            }
            *this.front_ended = true;
        }
        this.back.poll_fill_buf(cx)
    }

    fn consume(self: Pin<&mut Self>, amt: usize) {
        let this = self.project();
        match this.front_ended {
            false => this.front.consume(amt),
            true => this.back.consume(amt),
        }
    }
}

impl<T: fmt::Debug, U: fmt::Debug> fmt::Debug for Chain<T, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Chain");
        out.field("t", &self.front).field("u", &self.back).finish()
    }
}

pin_project! {
    /// A two-way stream made of a reader and a writer, from [`join`].
    #[derive(Debug)]
    pub struct Join<R, W> {
        #[pin]
        reader: R,
        #[pin]
        writer: W,
    }
}

/// Makes one stream that reads from `reader` and writes to `writer`.
///
/// Use it to give a pair such as a child's output and input to code that expects a socket.
///
/// ```
/// use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut stream = io::join(&b"?"[..], Vec::new());
/// assert_eq!(stream.read_u8().await?, b'?');
/// stream.write_all(b"!").await?;
/// assert_eq!(stream.writer(), b"!");
/// # Ok(()) }
/// ```
pub fn join<R: AsyncRead, W: AsyncWrite>(reader: R, writer: W) -> Join<R, W> {
    Join { reader, writer }
}

macro_rules! side_accessors {
    ($side:ident: $type:ident, $mutable:ident, $pinned:ident) => {
        #[doc = concat!("Borrows the ", stringify!($side), ".")]
        pub fn $side(&self) -> &$type {
            &self.$side
        }

        #[doc = concat!("Borrows the ", stringify!($side), " for use.")]
        pub fn $mutable(&mut self) -> &mut $type {
            &mut self.$side
        }

        #[doc = concat!("Borrows the ", stringify!($side), ", pinned.")]
        pub fn $pinned(self: Pin<&mut Self>) -> Pin<&mut $type> {
            self.project().$side
        }
    };
}

impl<R: AsyncRead, W: AsyncWrite> Join<R, W> {
    side_accessors!(reader: R, reader_mut, reader_pin_mut);
    side_accessors!(writer: W, writer_mut, writer_pin_mut);

    /// Unwraps the reader and the writer.
    pub fn into_inner(self) -> (R, W) {
        (self.reader, self.writer)
    }
}

forward!(AsyncRead, [R: AsyncRead, W] Join<R, W>, |this| this.project().reader);
forward!(AsyncBufRead, [R: AsyncBufRead, W] Join<R, W>, |this| this.project().reader);
forward!(AsyncWrite, [R, W: AsyncWrite] Join<R, W>, |this| this.project().writer, this.writer);
