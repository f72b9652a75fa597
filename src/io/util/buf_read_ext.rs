//! Awaitable methods for every buffered reader: reading up to a delimiter, and lines.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll, ready};

use memchr::memchr;
use pin_project_lite::pin_project;

use super::operation::{IoFuture, Operation, or_retry, start};
use super::text;
use crate::io::AsyncBufRead;

/// Awaitable methods for every [`AsyncBufRead`].
///
/// Those that read more than once retry after [`Interrupted`](ErrorKind::Interrupted).
///
/// None of them limits the length of a line or segment, so put [`take`](super::AsyncReadExt::take)
/// around input that you do not trust.
///
/// ```
/// use unstall::io::{self, AsyncBufReadExt, AsyncReadExt, BufReader};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut input = BufReader::new(io::repeat(b'x'));
/// let mut line = String::new();
/// (&mut input).take(80).read_line(&mut line).await?;
/// assert_eq!(line.len(), 80);
/// assert!(!line.ends_with('\n'), "the line was cut short");
/// # Ok(()) }
/// ```
pub trait AsyncBufReadExt: AsyncBufRead {
    /// Appends to `buf` everything up to and including the next `byte`, or up to the end of the
    /// stream, and yields how much that was.
    ///
    /// ```
    /// use unstall::io::AsyncBufReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input: &[u8] = b"key=value";
    /// let mut key = Vec::new();
    /// input.read_until(b'=', &mut key).await?;
    /// assert_eq!(key, b"key=");
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: what had arrived is in `buf`, and another call carries on from there.
    fn read_until<'a>(&'a mut self, byte: u8, buf: &'a mut Vec<u8>) -> IoFuture<ReadUntil<'a, Self>>
    where
        Self: Unpin,
    {
        start(ReadUntil {
            reader: self,
            delimiter: byte,
            original_len: buf.len(),
            vec: buf,
        })
    }

    /// Appends the next line to `buf`, with its `\n` if it has one, and yields its length in bytes.
    /// Zero means the end of the stream.
    ///
    /// ```
    /// use unstall::io::AsyncBufReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input: &[u8] = b"PING\r\nQUIT";
    /// let mut line = String::new();
    /// input.read_line(&mut line).await?;
    /// assert_eq!(line, "PING\r\n");
    ///
    /// line.clear();
    /// input.read_line(&mut line).await?;
    /// assert_eq!(line, "QUIT");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// A line that is not UTF-8 is skipped with [`InvalidData`](ErrorKind::InvalidData). After an
    /// I/O error, `buf` has the part that had arrived, if that is UTF-8.
    ///
    /// # Cancel safety
    ///
    /// Not cancel safe: the start of the line may be lost. [`Lines::next_line`] is.
    fn read_line<'a>(&'a mut self, buf: &'a mut String) -> IoFuture<ReadLine<'a, Self>>
    where
        Self: Unpin,
    {
        start(ReadLine {
            reader: self,
            string: buf,
            partial: Vec::new(),
        })
    }

    /// Yields the buffered bytes, reading more if there are none. An empty slice means the end of
    /// the stream.
    ///
    /// ```
    /// use unstall::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input = BufReader::new(&b"#!/bin/sh"[..]);
    /// if input.fill_buf().await?.starts_with(b"#!") {
    ///     input.consume(2);
    /// }
    /// assert_eq!(input.read_u8().await?, b'/');
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: a later call gets what this one had read.
    fn fill_buf(&mut self) -> IoFuture<FillBuf<'_, Self>>
    where
        Self: Unpin,
    {
        start(FillBuf(Some(self)))
    }

    /// Discards the first `amt` of the bytes that [`fill_buf`](Self::fill_buf) showed.
    fn consume(&mut self, amt: usize)
    where
        Self: Unpin,
    {
        AsyncBufRead::consume(Pin::new(self), amt);
    }

    /// Cuts the stream into segments at each `byte`.
    fn split(self, byte: u8) -> Split<Self>
    where
        Self: Sized + Unpin,
    {
        Split {
            reader: self,
            delimiter: byte,
            partial: Vec::new(),
        }
    }

    /// Cuts the stream into lines.
    fn lines(self) -> Lines<Self>
    where
        Self: Sized,
    {
        Lines {
            reader: self,
            partial: Vec::new(),
        }
    }
}

impl<R: AsyncBufRead + ?Sized> AsyncBufReadExt for R {}

/// How much of `available` belongs to the current segment, and whether that ends it.
#[inline]
fn scan(available: &[u8], delimiter: u8) -> (usize, bool) {
    match memchr(delimiter, available) {
        Some(at) => (at + 1, true),
        None => (available.len(), available.is_empty()),
    }
}

/// Appends to `vec` through the next `delimiter`, or to the end of the stream.
#[inline]
fn poll_until<R: AsyncBufRead + ?Sized>(
    mut reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    delimiter: u8,
    vec: &mut Vec<u8>,
) -> Poll<io::Result<()>> {
    loop {
        let available = or_retry!(reader.as_mut().poll_fill_buf(cx));
        let (len, complete) = scan(available, delimiter);
        match vec.capacity() {
            // Growing from nothing is slower than allocating outright.
            0 => *vec = available[..len].to_vec(),
            _ => vec.extend_from_slice(&available[..len]),
        }
        reader.as_mut().consume(len);
        if complete {
            return Poll::Ready(Ok(()));
        }
    }
}

/// Completes `partial` and takes it, delimiter included. An error leaves it for the next call.
#[inline]
fn poll_segment<R: AsyncBufRead>(
    reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    delimiter: u8,
    partial: &mut Vec<u8>,
) -> Poll<io::Result<Option<Vec<u8>>>> {
    ready!(poll_until(reader, cx, delimiter, partial))?;
    Poll::Ready(Ok((!partial.is_empty()).then(|| mem::take(partial))))
}

/// Removes `byte` from the end of `vec`, and says whether it was there.
#[inline]
fn strip(vec: &mut Vec<u8>, byte: u8) -> bool {
    vec.last() == Some(&byte) && vec.pop().is_some()
}

#[derive(Debug)]
pub struct ReadUntil<'a, R: ?Sized> {
    reader: &'a mut R,
    delimiter: u8,
    vec: &'a mut Vec<u8>,
    original_len: usize,
}

impl<R: AsyncBufRead + Unpin + ?Sized> Operation for ReadUntil<'_, R> {
    type Value = usize;

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        poll_until(Pin::new(&mut *self.reader), cx, self.delimiter, self.vec)
            .map_ok(|()| self.vec.len() - self.original_len)
    }
}

#[derive(Debug)]
pub struct ReadLine<'a, R: ?Sized> {
    reader: &'a mut R,
    string: &'a mut String,
    /// The start of a line that did not arrive in one piece.
    partial: Vec<u8>,
}

impl<R: AsyncBufRead + Unpin + ?Sized> Operation for ReadLine<'_, R> {
    type Value = usize;

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let mut reader = Pin::new(&mut *self.reader);
        while self.partial.is_empty() {
            let available = or_retry!(reader.as_mut().poll_fill_buf(cx));
            let (len, complete) = scan(available, b'\n');
            if complete {
                let appended = text::append(self.string, &available[..len]);
                reader.consume(len);
                return Poll::Ready(appended);
            }
            self.partial = text::scratch_for(self.string);
            self.partial.extend_from_slice(available);
            reader.as_mut().consume(len);
        }
        let outcome = ready!(poll_until(reader, cx, b'\n', &mut self.partial));
        let appended = text::append_owned(self.string, mem::take(&mut self.partial));
        Poll::Ready(outcome.and(appended))
    }
}

#[derive(Debug)]
pub struct FillBuf<'a, R: ?Sized>(Option<&'a mut R>);

impl<'a, R: AsyncBufRead + Unpin + ?Sized> Operation for FillBuf<'a, R> {
    type Value = &'a [u8];

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<&'a [u8]>> {
        let reader = ptr::from_mut(self.0.take().expect("polled after completion"));
        // SAFETY: this is the borrow just taken, which lasts for `'a`.
        let polled = Pin::new(unsafe { &mut *reader }).poll_fill_buf(cx);
        if polled.is_pending() {
            // SAFETY: `Pending` holds no reference, so the borrow above has ended. The compiler
            // cannot see that, since the other outcome keeps it for `'a`.
            self.0 = Some(unsafe { &mut *reader });
        }
        polled
    }
}

pin_project! {
    /// The segments of a stream, from [`AsyncBufReadExt::split`].
    ///
    /// ```
    /// use unstall::io::AsyncBufReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut names = AsyncBufReadExt::split(&b"a.txt\0b.txt\0"[..], 0);
    /// assert_eq!(names.next_segment().await?.unwrap(), b"a.txt");
    /// assert_eq!(names.next_segment().await?.unwrap(), b"b.txt");
    /// assert_eq!(names.next_segment().await?, None);
    /// # Ok(()) }
    /// ```
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Split<R> {
        #[pin]
        reader: R,
        delimiter: u8,
        partial: Vec<u8>,
    }
}

impl<R: AsyncBufRead + Unpin> Split<R> {
    /// Yields the next segment without its delimiter, or `None` at the end of the stream.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: a later call gets what this one had read.
    pub async fn next_segment(&mut self) -> io::Result<Option<Vec<u8>>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next_segment(cx)).await
    }
}

impl<R: AsyncBufRead> Split<R> {
    /// The polling form of [`next_segment`](Self::next_segment).
    pub fn poll_next_segment(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Option<Vec<u8>>>> {
        let this = self.project();
        let mut next = ready!(poll_segment(this.reader, cx, *this.delimiter, this.partial))?;
        if let Some(segment) = &mut next {
            strip(segment, *this.delimiter);
        }
        Poll::Ready(Ok(next))
    }
}

pin_project! {
    /// The lines of a stream, from [`AsyncBufReadExt::lines`].
    ///
    /// It keeps an unfinished line between calls, so it is safe to use in `select!` or under a
    /// timeout.
    ///
    /// ```
    /// use std::time::Duration;
    /// use unstall::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
    /// use unstall::time;
    ///
    /// #[unstall::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() -> Result<(), Box<dyn std::error::Error>> {
    ///     let (mut near, far) = io::duplex(64);
    ///     let mut lines = BufReader::new(far).lines();
    ///
    ///     near.write_all(b"hal").await?;
    ///     assert!(
    ///         time::timeout(Duration::from_secs(1), lines.next_line()).await.is_err()
    ///     );
    ///
    ///     near.write_all(b"ves\r\n").await?;
    ///     assert_eq!(lines.next_line().await?.as_deref(), Some("halves"));
    ///     Ok(())
    /// }
    /// ```
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Lines<R> {
        #[pin]
        reader: R,
        partial: Vec<u8>,
    }
}

impl<R: AsyncBufRead + Unpin> Lines<R> {
    /// Yields the next line without its `\n` or `\r\n`, or `None` at the end of the stream. A line
    /// that is not UTF-8 is skipped with an [`InvalidData`](ErrorKind::InvalidData) error.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe. An I/O error loses nothing either.
    pub async fn next_line(&mut self) -> io::Result<Option<String>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next_line(cx)).await
    }

    /// Borrows the reader.
    pub fn get_ref(&mut self) -> &R {
        &self.reader
    }

    /// Borrows the reader. What is read through it appears in no line.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.reader
    }

    /// Unwraps the reader. The start of an unfinished line is lost.
    pub fn into_inner(self) -> R {
        self.reader
    }
}

impl<R: AsyncBufRead> Lines<R> {
    /// The polling form of [`next_line`](Self::next_line).
    pub fn poll_next_line(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Option<String>>> {
        let this = self.project();
        let next = ready!(poll_segment(this.reader, cx, b'\n', this.partial))?.map(|mut line| {
            if strip(&mut line, b'\n') {
                strip(&mut line, b'\r');
            }
            String::from_utf8(line).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
        });
        Poll::Ready(next.transpose())
    }
}
