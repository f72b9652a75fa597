//! Sharing one stream between a reading owner and a writing owner.

use std::fmt;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use crate::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Splits `stream` into halves that can go to different tasks.
///
/// Each call on either half holds a lock on the whole stream. Sockets have `split` methods of
/// their own that need none.
///
/// The stream is dropped with the second half. Dropping only the writing half does not shut it
/// down.
///
/// ```
/// use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (mut near, far) = io::duplex(64);
/// let (mut reader, mut writer) = io::split(far);
/// unstall::spawn(async move { io::copy(&mut reader, &mut writer).await });
///
/// near.write_u32(7).await?;
/// assert_eq!(near.read_u32().await?, 7);
/// # Ok(()) }
/// ```
pub fn split<T: AsyncRead + AsyncWrite>(stream: T) -> (ReadHalf<T>, WriteHalf<T>) {
    let vectored = stream.is_write_vectored();
    let stream = Arc::new(Mutex::new(stream));
    let reader = ReadHalf(SharedStream(Arc::clone(&stream)));
    let shared = SharedStream(stream);
    (reader, WriteHalf { shared, vectored })
}

/// The stream, pinned in its `Arc` from the first call on.
struct SharedStream<T>(Arc<Mutex<T>>);

// SAFETY: a shared reference allows only comparing addresses; the stream takes `&mut` to reach.
unsafe impl<T: Sync> Sync for SharedStream<T> {}

impl<T> SharedStream<T> {
    fn with<R>(&mut self, call: impl FnOnce(Pin<&mut T>) -> R) -> R {
        let mut stream = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the stream is dropped where it is, unless `unsplit` moves it, which needs
        // `T: Unpin`.
        call(unsafe { Pin::new_unchecked(&mut *stream) })
    }
}

/// The reading half of a stream, from [`split`].
pub struct ReadHalf<T>(SharedStream<T>);

/// The writing half of a stream, from [`split`].
pub struct WriteHalf<T> {
    shared: SharedStream<T>,
    vectored: bool,
}

impl<T> ReadHalf<T> {
    /// Whether both halves came from the same stream.
    pub fn is_pair_of(&self, other: &WriteHalf<T>) -> bool {
        Arc::ptr_eq(&self.0.0, &other.shared.0)
    }

    /// Puts the stream back together.
    ///
    /// That moves it after it has been pinned, so a `!Unpin` stream is refused. Split a
    /// `Box::pin` of it instead.
    ///
    /// ```compile_fail,E0277
    /// use std::marker::PhantomPinned;
    /// use unstall::io::{ReadHalf, WriteHalf};
    ///
    /// fn rejoin(reader: ReadHalf<PhantomPinned>, writer: WriteHalf<PhantomPinned>) {
    ///     reader.unsplit(writer);
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// If the halves are not [a pair](Self::is_pair_of).
    #[track_caller]
    pub fn unsplit(self, wr: WriteHalf<T>) -> T
    where
        T: Unpin,
    {
        let paired = self.is_pair_of(&wr);
        assert!(paired, "cannot unsplit halves of different streams");
        drop(wr);
        let stream = Arc::into_inner(self.0.0).expect("a stream has only two halves");
        stream.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> WriteHalf<T> {
    /// Whether both halves came from the same stream.
    pub fn is_pair_of(&self, other: &ReadHalf<T>) -> bool {
        other.is_pair_of(self)
    }
}

impl<T: AsyncRead> AsyncRead for ReadHalf<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.with(|stream| stream.poll_read(cx, buf))
    }
}

impl<T: AsyncWrite> AsyncWrite for WriteHalf<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.shared.with(|stream| stream.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.shared
            .with(|stream| stream.poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        self.vectored
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shared.with(|stream| stream.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shared.with(|stream| stream.poll_shutdown(cx))
    }
}

impl<T: fmt::Debug> fmt::Debug for ReadHalf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("split::ReadHalf")
    }
}

impl<T: fmt::Debug> fmt::Debug for WriteHalf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("split::WriteHalf")
    }
}
