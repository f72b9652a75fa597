//! Awaitable methods for every seekable stream.

use std::io::{self, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::operation::{IoFuture, Operation, start};
use crate::io::AsyncSeek;

/// Awaitable methods for every [`AsyncSeek`].
///
/// ```
/// use std::io::{Cursor, SeekFrom};
/// use unstall::io::{AsyncReadExt, AsyncSeekExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut log = Cursor::new(b"first last");
/// assert_eq!(log.seek(SeekFrom::End(-4)).await?, 6);
/// assert_eq!(log.read_u8().await?, b'l');
///
/// log.rewind().await?;
/// assert_eq!(log.stream_position().await?, 0);
/// # Ok(()) }
/// ```
pub trait AsyncSeekExt: AsyncSeek {
    /// Moves to `pos`, and yields the new distance from the start.
    ///
    /// # Cancel safety
    ///
    /// After a cancellation or an error the stream is usable, but may or may not have moved.
    fn seek(&mut self, pos: SeekFrom) -> IoFuture<Seek<'_, Self>>
    where
        Self: Unpin,
    {
        start(Seek {
            stream: self,
            unstarted: Some(pos),
        })
    }

    /// Moves to the start.
    fn rewind(&mut self) -> IoFuture<Seek<'_, Self>>
    where
        Self: Unpin,
    {
        self.seek(SeekFrom::Start(0))
    }

    /// Yields the distance from the start.
    fn stream_position(&mut self) -> IoFuture<Seek<'_, Self>>
    where
        Self: Unpin,
    {
        self.seek(SeekFrom::Current(0))
    }
}

impl<S: AsyncSeek + ?Sized> AsyncSeekExt for S {}

/// Starts the move in `unstarted`, if there is one, once the stream is free, and waits for it.
/// After any `Ready`, `unstarted` is `None`: a move that failed is not tried again.
pub(super) fn poll_seek<S: AsyncSeek + ?Sized>(
    mut stream: Pin<&mut S>,
    cx: &mut Context<'_>,
    unstarted: &mut Option<SeekFrom>,
) -> Poll<io::Result<u64>> {
    if let Some(position) = *unstarted {
        let earlier = ready!(stream.as_mut().poll_complete(cx));
        *unstarted = None;
        earlier?;
        stream.as_mut().start_seek(position)?;
    }
    stream.poll_complete(cx)
}

#[derive(Debug)]
pub struct Seek<'a, S: ?Sized> {
    stream: &'a mut S,
    unstarted: Option<SeekFrom>,
}

impl<S: AsyncSeek + Unpin + ?Sized> Operation for Seek<'_, S> {
    type Value = u64;

    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        poll_seek(Pin::new(&mut *self.stream), cx, &mut self.unstarted)
    }
}
