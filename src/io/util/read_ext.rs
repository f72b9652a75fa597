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
pub trait AsyncReadExt: AsyncRead {
    /// Reads once, and yields how many bytes of `buf` were filled. Zero means the end of the
    /// stream, unless `buf` is empty.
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
    /// Cancel safe.
    fn read_buf<'a, B>(&'a mut self, buf: &'a mut B) -> IoFuture<ReadIntoBuf<'a, Self, B>>
    where
        B: BufMut + ?Sized,
        Self: Unpin,
    {
        start(ReadIntoBuf(self, buf))
    }

    /// Fills the whole of `buf` and yields its length. If the stream ends first, the error is
    /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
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

    /// Appends the rest of the stream to `buf`, and yields its length. After an error or a
    /// cancellation, `buf` keeps what had arrived.
    fn read_to_end<'a>(&'a mut self, buf: &'a mut Vec<u8>) -> IoFuture<ReadToEnd<'a, Self>>
    where
        Self: Unpin,
    {
        start(ReadToEnd::new(self, buf))
    }

    /// Appends the rest of the stream to `dst`, and yields its length in bytes. If it is not
    /// UTF-8, the error is [`InvalidData`](std::io::ErrorKind::InvalidData).
    ///
    /// After an error or a cancellation, `dst` is as it was and what had arrived is lost.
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
