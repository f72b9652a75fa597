//! Buffering in both directions.

use std::pin::Pin;

use super::{BufReader, BufWriter, DEFAULT_CAPACITY};
use crate::io::traits::forward;
use crate::io::{AsyncRead, AsyncSeek, AsyncWrite};

pin_project_lite::pin_project! {
    /// A [`BufReader`] and a [`BufWriter`] around one stream.
    ///
    /// Reading does not flush. Flush a request before you wait for its answer, or both sides wait
    /// for ever.
    ///
    /// ```
    /// use unstall::io::{self, AsyncBufReadExt, AsyncWriteExt, BufStream};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (near, far) = io::duplex(64);
    /// let (mut client, mut server) = (BufStream::new(near), BufStream::new(far));
    /// client.write_all(b"PING\n").await?;
    /// client.flush().await?;
    ///
    /// let mut request = String::new();
    /// server.read_line(&mut request).await?;
    /// assert_eq!(request, "PING\n");
    /// # Ok(()) }
    /// ```
    #[derive(Debug)]
    pub struct BufStream<RW> {
        #[pin]
        inner: BufReader<BufWriter<RW>>,
    }
}

impl<RW: AsyncRead + AsyncWrite> BufStream<RW> {
    /// Wraps `stream` with two 8 KiB buffers.
    pub fn new(stream: RW) -> BufStream<RW> {
        Self::with_capacity(DEFAULT_CAPACITY, DEFAULT_CAPACITY, stream)
    }

    /// Wraps `stream` with buffers of the given sizes.
    ///
    /// # Panics
    ///
    /// If `reader_capacity` is zero.
    #[track_caller]
    pub fn with_capacity(
        reader_capacity: usize,
        writer_capacity: usize,
        stream: RW,
    ) -> BufStream<RW> {
        let writer = BufWriter::with_capacity(writer_capacity, stream);
        BufReader::with_capacity(reader_capacity, writer).into()
    }

    /// Borrows the stream.
    pub fn get_ref(&self) -> &RW {
        self.inner.get_ref().get_ref()
    }

    /// Borrows the stream. I/O done through it bypasses the buffers.
    pub fn get_mut(&mut self) -> &mut RW {
        self.inner.get_mut().get_mut()
    }

    /// Borrows the stream, pinned. I/O done through it bypasses the buffers.
    pub fn get_pin_mut(self: Pin<&mut Self>) -> Pin<&mut RW> {
        self.project().inner.get_pin_mut().get_pin_mut()
    }

    /// Unwraps the stream. What the buffers hold is lost.
    pub fn into_inner(self) -> RW {
        self.inner.into_inner().into_inner()
    }
}

impl<RW> From<BufReader<BufWriter<RW>>> for BufStream<RW> {
    fn from(inner: BufReader<BufWriter<RW>>) -> Self {
        Self { inner }
    }
}

/// Both buffers keep their contents.
impl<RW> From<BufWriter<BufReader<RW>>> for BufStream<RW> {
    fn from(writer: BufWriter<BufReader<RW>>) -> Self {
        let (reader, attach_writer) = writer.detach();
        reader.rewrap(attach_writer).into()
    }
}

forward!(AsyncRead, [RW: AsyncRead + AsyncWrite] BufStream<RW>, |this| this.project().inner);
forward!(AsyncBufRead, [RW: AsyncRead + AsyncWrite] BufStream<RW>, |this| this.project().inner);
forward!(AsyncWrite, [RW: AsyncRead + AsyncWrite] BufStream<RW>,
    |this| this.project().inner, this.inner);
forward!(AsyncSeek, [RW: AsyncRead + AsyncWrite + AsyncSeek] BufStream<RW>,
    |this| this.project().inner);
