//! The reads behind [`AsyncReadExt`](super::AsyncReadExt).

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;

use super::operation::{Operation, or_retry};
use super::text;
use crate::io::{AsyncRead, ReadBuf};

/// Reads once into an ordinary slice, and returns the count.
#[inline]
pub(super) fn poll_read_slice<R: AsyncRead + ?Sized>(
    reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    slice: &mut [u8],
) -> Poll<io::Result<usize>> {
    let mut buf = ReadBuf::new(slice);
    ready!(reader.poll_read(cx, &mut buf))?;
    Poll::Ready(Ok(buf.filled().len()))
}

/// Reads once, making sure that `buf`'s counts still describe the memory it began with. Safe code
/// can assign a different `ReadBuf`, and whoever trusted those counts would expose raw memory.
#[inline]
pub(super) fn poll_read_in_place<R: AsyncRead + ?Sized>(
    reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    let extent = |buf: &ReadBuf<'_>| (buf.filled().as_ptr(), buf.capacity());
    let lent = extent(buf);
    let polled = reader.poll_read(cx, buf);
    assert!(extent(buf) == lent, "the reader replaced its ReadBuf");
    polled
}

/// Reads until `filled` reaches the end of `slice`.
#[inline]
fn poll_fill<R: AsyncRead + Unpin + ?Sized>(
    reader: &mut R,
    cx: &mut Context<'_>,
    slice: &mut [u8],
    filled: &mut usize,
) -> Poll<io::Result<()>> {
    while *filled < slice.len() {
        let rest = &mut slice[*filled..];
        match or_retry!(poll_read_slice(Pin::new(&mut *reader), cx, rest)) {
            0 => return Poll::Ready(Err(io::Error::new(ErrorKind::UnexpectedEof, "early eof"))),
            count => *filled += count,
        }
    }
    Poll::Ready(Ok(()))
}

#[derive(Debug)]
pub struct Read<'a, R: ?Sized>(pub(super) &'a mut R, pub(super) &'a mut [u8]);

impl<R: AsyncRead + Unpin + ?Sized> Operation for Read<'_, R> {
    type Value = usize;

    #[inline]
    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        poll_read_slice(Pin::new(&mut *self.0), cx, self.1)
    }
}

#[derive(Debug)]
pub struct ReadIntoBuf<'a, R: ?Sized, B: ?Sized>(pub(super) &'a mut R, pub(super) &'a mut B);

impl<R: AsyncRead + Unpin + ?Sized, B: BufMut + ?Sized> Operation for ReadIntoBuf<'_, R, B> {
    type Value = usize;

    #[inline]
    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let Self(reader, target) = self;
        if !target.has_remaining_mut() {
            return Poll::Ready(Ok(0));
        }
        // SAFETY: a `ReadBuf` never makes bytes uninitialized.
        let mut buf = ReadBuf::uninit(unsafe { target.chunk_mut().as_uninit_slice_mut() });
        ready!(poll_read_in_place(Pin::new(&mut **reader), cx, &mut buf))?;
        let count = buf.filled().len();
        // SAFETY: that many bytes of the chunk were just filled.
        unsafe { target.advance_mut(count) };
        Poll::Ready(Ok(count))
    }
}

#[derive(Debug)]
pub struct ReadExact<'a, R: ?Sized> {
    pub(super) reader: &'a mut R,
    pub(super) slice: &'a mut [u8],
    pub(super) filled: usize,
}

impl<R: AsyncRead + Unpin + ?Sized> Operation for ReadExact<'_, R> {
    type Value = usize;

    #[inline]
    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        poll_fill(self.reader, cx, self.slice, &mut self.filled).map_ok(|()| self.filled)
    }
}

/// A type that is read as a fixed number of bytes.
pub trait Number {
    /// The array that holds it.
    type Bytes: AsMut<[u8]> + Copy + Default;

    /// Interprets `bytes` in the given order.
    fn decode(bytes: Self::Bytes, little_endian: bool) -> Self;
}

macro_rules! numbers {
    ($($type:ident)*) => {$(
        impl Number for $type {
            type Bytes = [u8; size_of::<$type>()];

            #[inline]
            fn decode(bytes: Self::Bytes, little_endian: bool) -> Self {
                if little_endian { Self::from_le_bytes(bytes) } else { Self::from_be_bytes(bytes) }
            }
        }
    )*};
}
numbers!(u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 f32 f64);

#[derive(Debug)]
pub struct ReadNumber<'a, R: ?Sized, N: Number, const LITTLE_ENDIAN: bool> {
    pub(super) reader: &'a mut R,
    pub(super) bytes: N::Bytes,
    pub(super) filled: usize,
}

impl<R: AsyncRead + Unpin + ?Sized, N: Number, const LITTLE_ENDIAN: bool> Operation
    for ReadNumber<'_, R, N, LITTLE_ENDIAN>
{
    type Value = N;

    #[inline]
    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<N>> {
        let filling = poll_fill(self.reader, cx, self.bytes.as_mut(), &mut self.filled);
        filling.map_ok(|()| N::decode(self.bytes, LITTLE_ENDIAN))
    }
}

/// The least room worth offering to a reader.
const PROBE: usize = 32;

/// The first growth of a vector, once the stream has proved longer than a probe.
const FIRST_GROWTH: usize = 1024;

/// Progress in appending a whole stream to a vector, which nothing else may touch meanwhile.
#[derive(Debug)]
struct Appender {
    original_len: usize,
    original_capacity: usize,
    /// Bytes past the vector's end that the reader has already initialized.
    prepared: usize,
}

impl Appender {
    fn new(vec: &Vec<u8>) -> Self {
        Self {
            original_len: vec.len(),
            original_capacity: vec.capacity(),
            prepared: 0,
        }
    }

    fn poll_to_end<R: AsyncRead + Unpin + ?Sized>(
        &mut self,
        reader: &mut R,
        cx: &mut Context<'_>,
        vec: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        loop {
            if or_retry!(self.poll_once(Pin::new(&mut *reader), cx, vec)) == 0 {
                return Poll::Ready(Ok(vec.len() - self.original_len));
            }
        }
    }

    fn poll_once<R: AsyncRead + ?Sized>(
        &mut self,
        reader: Pin<&mut R>,
        cx: &mut Context<'_>,
        vec: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        let room = vec.capacity() - vec.len();
        if room < PROBE {
            self.prepared = 0;
            if vec.capacity() == self.original_capacity {
                // The caller may have sized the vector exactly: grow it only for real bytes.
                let mut stack = [MaybeUninit::uninit(); PROBE];
                let mut probe = ReadBuf::uninit(&mut stack);
                ready!(reader.poll_read(cx, &mut probe))?;
                if probe.remaining() == 0 {
                    vec.reserve(FIRST_GROWTH);
                }
                vec.extend_from_slice(probe.filled());
                return Poll::Ready(Ok(probe.filled().len()));
            }
            vec.reserve(PROBE);
        }
        let mut buf = ReadBuf::uninit(vec.spare_capacity_mut());
        // SAFETY: the last read initialized these bytes, and the vector has not changed since.
        unsafe { buf.assume_init(self.prepared) };
        let polled = poll_read_in_place(reader, cx, &mut buf);
        let count = buf.filled().len();
        self.prepared = buf.initialized().len() - count;
        // SAFETY: that much of the spare capacity was just filled.
        unsafe { vec.set_len(vec.len() + count) };
        polled.map_ok(|()| count)
    }
}

#[derive(Debug)]
pub struct ReadToEnd<'a, R: ?Sized> {
    reader: &'a mut R,
    appender: Appender,
    vec: &'a mut Vec<u8>,
}

impl<'a, R: ?Sized> ReadToEnd<'a, R> {
    pub(super) fn new(reader: &'a mut R, vec: &'a mut Vec<u8>) -> Self {
        let appender = Appender::new(vec);
        Self {
            reader,
            appender,
            vec,
        }
    }
}

impl<R: AsyncRead + Unpin + ?Sized> Operation for ReadToEnd<'_, R> {
    type Value = usize;

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.appender.poll_to_end(self.reader, cx, self.vec)
    }
}

#[derive(Debug)]
pub struct ReadToString<'a, R: ?Sized> {
    reader: &'a mut R,
    string: &'a mut String,
    /// The bytes not yet known to be text. Gone once the read has ended.
    unchecked: Option<(Appender, Vec<u8>)>,
}

impl<'a, R: ?Sized> ReadToString<'a, R> {
    pub(super) fn new(reader: &'a mut R, string: &'a mut String) -> Self {
        let bytes = text::scratch_for(string);
        Self {
            reader,
            string,
            unchecked: Some((Appender::new(&bytes), bytes)),
        }
    }
}

impl<R: AsyncRead + Unpin + ?Sized> Operation for ReadToString<'_, R> {
    type Value = usize;

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let (appender, bytes) = self.unchecked.as_mut().expect("polled after completion");
        let outcome = ready!(appender.poll_to_end(self.reader, cx, bytes));
        let bytes = std::mem::take(bytes);
        self.unchecked = None;
        Poll::Ready(outcome.and_then(|_| text::append_owned(self.string, bytes)))
    }
}
