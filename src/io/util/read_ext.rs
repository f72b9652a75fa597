//! Awaitable methods for every reader.

use bytes::BufMut;

use super::combine::{Chain, Take};
use super::operation::{IoFuture, number_formats, start};
use super::reads::{Read, ReadExact, ReadIntoBuf, ReadNumber, ReadToEnd, ReadToString};
use crate::io::AsyncRead;

macro_rules! number_readers {
    ($($read:ident $write:ident $type:ident $little:tt $order:literal;)*) => {$(
        #[doc = concat!("Reads one ", $order, "`", stringify!($type), "`.")]
        ///
        /// Fails like [`read_exact`](Self::read_exact). Cancel safe only for one-byte types.
        #[inline]
        fn $read(&mut self) -> IoFuture<ReadNumber<'_, Self, $type, $little>>
        where
            Self: Unpin,
        {
            start(ReadNumber { reader: self, bytes: Default::default(), filled: 0 })
        }
    )*};
}

/// Awaitable methods for every [`AsyncRead`].
///
/// Those that read more than once retry after [`Interrupted`](std::io::ErrorKind::Interrupted).
///
/// They need an `Unpin` reader: pin any other with [`Box::pin`] or [`std::pin::pin!`]. Numbers are
/// big-endian unless the method's name ends in `_le`.
///
/// ```
/// use unstall::io::AsyncReadExt;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut packet: &[u8] = &[1, 0, 1, 0, b'o', b'k'];
/// assert_eq!(packet.read_u16().await?, 256);
/// assert_eq!(packet.read_u16_le().await?, 1);
///
/// let mut rest = String::new();
/// packet.read_to_string(&mut rest).await?;
/// assert_eq!(rest, "ok");
/// # Ok(()) }
/// ```
pub trait AsyncReadExt: AsyncRead {
    /// Reads once, and yields how many bytes of `buf` were filled. Zero means the end of the
    /// stream, unless `buf` is empty.
    ///
    /// ```
    /// use unstall::io::AsyncReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input: &[u8] = b"abc";
    /// let mut buf = [0; 8];
    /// let len = input.read(&mut buf).await?;
    /// assert_eq!(&buf[..len], b"abc");
    /// assert_eq!(input.read(&mut buf).await?, 0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: nothing has been read unless it completes.
    fn read<'a>(&'a mut self, buf: &'a mut [u8]) -> IoFuture<Read<'a, Self>>
    where
        Self: Unpin,
    {
        start(Read(self, buf))
    }

    /// Like [`read`](Self::read), into the spare room of `buf`, which it advances.
    ///
    /// The room is not zeroed first, and a full `Vec` or `BytesMut` grows. Use it in a `select!`
    /// loop to gather a message piece by piece.
    ///
    /// ```
    /// use unstall::io::AsyncReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input = b"he".chain(&b"ad"[..]);
    /// let mut message = Vec::new();
    /// while message.len() < 4 {
    ///     assert_ne!(input.read_buf(&mut message).await?, 0, "ended early");
    /// }
    /// assert_eq!(message, b"head");
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: nothing has been read unless it completes.
    fn read_buf<'a, B>(&'a mut self, buf: &'a mut B) -> IoFuture<ReadIntoBuf<'a, Self, B>>
    where
        B: BufMut + ?Sized,
        Self: Unpin,
    {
        start(ReadIntoBuf(self, buf))
    }

    /// Fills the whole of `buf` and yields its length.
    ///
    /// ```
    /// use std::io::ErrorKind;
    /// use unstall::io::AsyncReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut input: &[u8] = b"RIFF..";
    /// let mut tag = [0; 4];
    /// input.read_exact(&mut tag).await?;
    /// assert_eq!(&tag, b"RIFF");
    ///
    /// let error = input.read_exact(&mut tag).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof) if the stream ends first, or the
    /// reader's own error.
    ///
    /// # Cancel safety
    ///
    /// Not cancel safe: an unknown part of `buf` may have been filled.
    fn read_exact<'a>(&'a mut self, buf: &'a mut [u8]) -> IoFuture<ReadExact<'a, Self>>
    where
        Self: Unpin,
    {
        start(ReadExact {
            reader: self,
            slice: buf,
            filled: 0,
        })
    }

    /// Appends the rest of the stream to `buf`, and yields its length.
    ///
    /// There is no limit on the size. Set one with [`take`](Self::take) if you do not trust the
    /// peer.
    ///
    /// ```
    /// use unstall::io::AsyncReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut bytes = b"old ".to_vec();
    /// assert_eq!(b"new".as_slice().read_to_end(&mut bytes).await?, 3);
    /// assert_eq!(bytes, b"old new");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The reader's own. `buf` keeps what had arrived.
    ///
    /// # Cancel safety
    ///
    /// `buf` keeps what had arrived, and another call carries on from there. Only the count is
    /// lost.
    fn read_to_end<'a>(&'a mut self, buf: &'a mut Vec<u8>) -> IoFuture<ReadToEnd<'a, Self>>
    where
        Self: Unpin,
    {
        start(ReadToEnd::new(self, buf))
    }

    /// Appends the rest of the stream to `dst`, and yields its length in bytes.
    ///
    /// ```
    /// use std::io::ErrorKind;
    /// use unstall::io::AsyncReadExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut text = String::new();
    /// "café".as_bytes().read_to_string(&mut text).await?;
    ///
    /// let error = b"\xff".as_slice().read_to_string(&mut text).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::InvalidData);
    /// assert_eq!(text, "café");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidData`](std::io::ErrorKind::InvalidData) if the stream is not UTF-8, or the reader's
    /// own error. `dst` is then as it was.
    ///
    /// # Cancel safety
    ///
    /// Not cancel safe: `dst` is as it was, and what had arrived is lost.
    fn read_to_string<'a>(&'a mut self, dst: &'a mut String) -> IoFuture<ReadToString<'a, Self>>
    where
        Self: Unpin,
    {
        start(ReadToString::new(self, dst))
    }

    number_formats!(number_readers);

    /// A reader that goes on to `next` when this one ends.
    fn chain<R: AsyncRead>(self, next: R) -> Chain<Self, R>
    where
        Self: Sized,
    {
        Chain::new(self, next)
    }

    /// A reader that ends after at most `limit` bytes.
    fn take(self, limit: u64) -> Take<Self>
    where
        Self: Sized,
    {
        Take::new(self, limit)
    }
}

impl<R: AsyncRead + ?Sized> AsyncReadExt for R {}
