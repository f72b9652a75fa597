//! Pipes in memory.
//!
//! A [`DuplexStream`] keeps each direction under a lock. Wakers are cloned, woken and dropped
//! outside it, since any of those may touch the pipe. So a side that must wait unlocks, clones its
//! waker, locks again and *retries* before it stores the waker: whatever the peer did in between
//! is seen by the retry, and whatever it does later finds the waker.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use unstall_primitives::{Arc, Mutex};

use super::{ReadHalf, WriteHalf, split};
use crate::bridge::coop;
use crate::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Makes two connected streams, like a pair of sockets. A write waits while `max_buf_size` bytes
/// that the other end has not read are under way.
///
/// It needs no descriptor, which suits tests of a protocol. A small size brings out mistakes with
/// short reads and writes.
///
/// ```
/// use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (mut near, mut far) = io::duplex(1);
/// let mut received = [0; 5];
/// unstall::try_join!(near.write_all(b"drips"), far.read_exact(&mut received))?;
/// assert_eq!(&received, b"drips");
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// If `max_buf_size` is zero.
#[track_caller]
pub fn duplex(max_buf_size: usize) -> (DuplexStream, DuplexStream) {
    let there = Mutex::new(SimplexStream::new_unsplit(max_buf_size));
    let back = Mutex::new(SimplexStream::new_unsplit(max_buf_size));
    let pipes = Arc::new([there, back]);
    let end = |incoming, pipes| DuplexStream { pipes, incoming };
    (end(0, Arc::clone(&pipes)), end(1, pipes))
}

/// Makes a one-way pipe that holds `max_buf_size` bytes, already [`split`].
///
/// # Panics
///
/// If `max_buf_size` is zero.
#[deprecated(note = "dropping one half leaves the other waiting; use `duplex`, or tokio-util's")]
#[track_caller]
pub fn simplex(max_buf_size: usize) -> (ReadHalf<SimplexStream>, WriteHalf<SimplexStream>) {
    split(SimplexStream::new_unsplit(max_buf_size))
}

/// One end of a [`duplex`].
///
/// Once it is dropped, the other end reads what is left and then the end of the stream, and its
/// writes fail with [`BrokenPipe`](ErrorKind::BrokenPipe).
///
/// ```
/// use std::io::ErrorKind;
/// use unstall::io::{self, AsyncReadExt, AsyncWriteExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (mut near, mut far) = io::duplex(8);
/// far.write_u8(1).await?;
/// drop(far);
///
/// assert_eq!(near.read_u8().await?, 1);
/// assert_eq!(near.read(&mut [0; 8]).await?, 0);
/// assert_eq!(near.write_u8(2).await.unwrap_err().kind(), ErrorKind::BrokenPipe);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct DuplexStream {
    pipes: Arc<[Mutex<SimplexStream>; 2]>,
    incoming: usize,
}

impl DuplexStream {
    fn pipe(&self, side: Side) -> &Mutex<SimplexStream> {
        &self.pipes[self.incoming ^ side as usize]
    }
}

impl Drop for DuplexStream {
    fn drop(&mut self) {
        // Both are closed before any waker runs, in case one panics.
        let close = |side| self.pipe(side).lock().close();
        let waiting = [close(Side::Writer), close(Side::Reader)];
        let [[peer_reader, _], [_, peer_writer]] = waiting;
        unstall_primitives::wake_all(peer_reader.into_iter().chain(peer_writer));
    }
}

/// A one-way pipe: what is written to it can be read from it.
///
/// The reader sees the end of the stream only after a `shutdown`.
///
/// ```
/// use unstall::io::{AsyncReadExt, AsyncWriteExt, SimplexStream};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut queue = SimplexStream::new_unsplit(16);
/// queue.write_all(b"stored").await?;
/// queue.shutdown().await?;
///
/// let mut text = String::new();
/// queue.read_to_string(&mut text).await?;
/// assert_eq!(text, "stored");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct SimplexStream {
    bytes: VecDeque<u8>,
    capacity: usize,
    closed: bool,
    /// Indexed by [`Side`].
    waiting: [Option<Waker>; 2],
}

#[derive(Clone, Copy)]
enum Side {
    Reader,
    Writer,
}

impl SimplexStream {
    /// Makes a pipe that holds `max_buf_size` bytes.
    ///
    /// # Panics
    ///
    /// If `max_buf_size` is zero.
    #[track_caller]
    pub fn new_unsplit(max_buf_size: usize) -> SimplexStream {
        assert!(max_buf_size > 0, "`max_buf_size` must be greater than 0");
        Self {
            bytes: VecDeque::new(),
            capacity: max_buf_size,
            closed: false,
            waiting: [None, None],
        }
    }

    /// `None` if the reader has to wait.
    #[inline]
    fn try_read(&mut self, buf: &mut ReadBuf<'_>) -> Option<io::Result<()>> {
        if self.bytes.is_empty() {
            return (self.closed || buf.remaining() == 0).then_some(Ok(()));
        }
        let (front, back) = self.bytes.as_slices();
        let mut copied = buf.put_prefix(front);
        if !back.is_empty() {
            copied += buf.put_prefix(back);
        }
        if copied == self.bytes.len() {
            self.bytes.clear();
        } else {
            self.bytes.drain(..copied);
        }
        Some(Ok(()))
    }

    /// `None` if the writer has to wait.
    #[inline]
    fn try_write(&mut self, slices: &[IoSlice<'_>]) -> Option<io::Result<usize>> {
        if self.closed {
            return Some(Err(ErrorKind::BrokenPipe.into()));
        }
        let before = self.bytes.len();
        if before == self.capacity && slices.iter().any(|slice| !slice.is_empty()) {
            return None;
        }
        for slice in slices {
            let room = self.capacity - self.bytes.len();
            self.bytes.extend(&slice[..room.min(slice.len())]);
        }
        Some(Ok(self.bytes.len() - before))
    }

    fn close(&mut self) -> [Option<Waker>; 2] {
        self.closed = true;
        std::mem::take(&mut self.waiting)
    }
}

/// A stream that can reach the pipe that it reads, or the one that it writes.
trait Ends {
    fn with<R>(&mut self, side: Side, access: impl FnOnce(&mut SimplexStream) -> R) -> R;

    /// Runs `attempt` and wakes the other side, or else leaves a waker.
    #[inline]
    fn poll_side<T>(
        &mut self,
        side: Side,
        cx: &mut Context<'_>,
        mut attempt: impl FnMut(&mut SimplexStream) -> Option<T>,
    ) -> Poll<T> {
        let budget = ready!(coop::poll_proceed(cx));
        // Holds our waker until it is stored, and then the old one, to be dropped outside the lock.
        let mut waker = None;
        loop {
            let step = self.with(side, |pipe| {
                if let Some(outcome) = attempt(pipe) {
                    return Step::Done(outcome, pipe.waiting[1 - side as usize].take());
                }
                let stored = &mut pipe.waiting[side as usize];
                if waker.is_some() {
                    std::mem::swap(stored, &mut waker);
                } else if !stored.as_ref().is_some_and(|it| it.will_wake(cx.waker())) {
                    return Step::NeedsWaker;
                }
                Step::Waiting
            });
            match step {
                Step::Done(outcome, peer) => {
                    budget.made_progress();
                    peer.into_iter().for_each(Waker::wake);
                    return Poll::Ready(outcome);
                }
                Step::NeedsWaker => waker = Some(cx.waker().clone()),
                Step::Waiting => return Poll::Pending,
            }
        }
    }
}

enum Step<T> {
    Done(T, Option<Waker>),
    NeedsWaker,
    Waiting,
}

impl Ends for SimplexStream {
    #[inline]
    fn with<R>(&mut self, _: Side, access: impl FnOnce(&mut SimplexStream) -> R) -> R {
        access(self)
    }
}

impl Ends for DuplexStream {
    #[inline]
    fn with<R>(&mut self, side: Side, access: impl FnOnce(&mut SimplexStream) -> R) -> R {
        access(&mut self.pipe(side).lock())
    }
}

macro_rules! read_and_write {
    ($($stream:ident),*) => {$(
        impl AsyncRead for $stream {
            fn poll_read(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                self.poll_side(Side::Reader, cx, |pipe| pipe.try_read(buf))
            }
        }

        impl AsyncWrite for $stream {
            #[inline]
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_write_vectored(cx, &[IoSlice::new(buf)])
            }

            fn poll_write_vectored(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.poll_side(Side::Writer, cx, |pipe| pipe.try_write(bufs))
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                let [reader, _writer] = self.with(Side::Writer, SimplexStream::close);
                reader.into_iter().for_each(Waker::wake);
                Poll::Ready(Ok(()))
            }
        }
    )*};
}

read_and_write!(DuplexStream, SimplexStream);

#[cfg(all(test, unstall_loom))]
mod loom_pipe {
    use loom::future::block_on;

    use super::duplex;
    use crate::io::{AsyncReadExt, AsyncWriteExt};

    #[test]
    fn loom_duplex_loses_no_wake_up() {
        loom::model(|| {
            let (mut near, mut far) = duplex(1);
            let writer = loom::thread::spawn(move || block_on(far.write_all(b"ab")).unwrap());
            let mut received = Vec::new();
            block_on(near.read_to_end(&mut received)).unwrap();
            assert_eq!(received, b"ab");
            writer.join().unwrap();
        });
    }
}
