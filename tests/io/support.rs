//! What the tests share.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use fastrand::Rng;
use unstall::Executor;
use unstall::io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

pub fn run<F: Future>(future: F) -> F::Output {
    let executor = Executor::builder().current_thread().build().unwrap();
    executor.block_on(future)
}

/// A path that is free, in a directory that lasts as long as the guard.
pub fn scratch() -> (tempfile::TempDir, std::path::PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    (dir, path)
}

/// The command that runs `test` alone in a child process, or `None` in that child.
pub fn child_for(test: &str) -> Option<std::process::Command> {
    const MARK: &str = "UNSTALL_TEST_CHILD";
    std::env::var_os(MARK).is_none().then(|| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", test]).env(MARK, "1");
        command
    })
}

/// Polls once and then cancels.
pub fn poll_once<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

pub fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// A stream that is often not ready, and moves few bytes when it is.
pub struct Moody<T>(pub T, pub Rng);

impl<T: Unpin> Moody<T> {
    fn poll_mood(&mut self, cx: &mut Context<'_>) -> Poll<(Pin<&mut T>, usize)> {
        if self.1.u8(..3) == 0 {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready((Pin::new(&mut self.0), self.1.usize(1..40)))
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Moody<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (inner, limit) = ready!(self.poll_mood(cx));
        let mut part = ReadBuf::new(buf.initialize_unfilled_to(limit.min(buf.remaining())));
        ready!(inner.poll_read(cx, &mut part))?;
        let count = part.filled().len();
        buf.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Moody<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let (inner, limit) = ready!(self.poll_mood(cx));
        inner.poll_write(cx, &buf[..limit.min(buf.len())])
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_mood(cx)).0.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_mood(cx)).0.poll_shutdown(cx)
    }
}

impl<T: AsyncSeek + Unpin> AsyncSeek for Moody<T> {
    fn start_seek(mut self: Pin<&mut Self>, position: io::SeekFrom) -> io::Result<()> {
        Pin::new(&mut self.0).start_seek(position)
    }

    fn poll_complete(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        ready!(self.poll_mood(cx)).0.poll_complete(cx)
    }
}

/// Any move from anywhere, sometimes to before the start.
pub fn random_seek(rng: &mut Rng) -> io::SeekFrom {
    match rng.u8(..3) {
        0 => io::SeekFrom::Start(rng.u64(..600)),
        1 => io::SeekFrom::End(rng.i64(-300..20)),
        _ => io::SeekFrom::Current(rng.i64(-100..100)),
    }
}
