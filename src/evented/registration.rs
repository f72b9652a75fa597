//! The loop of waiting for readiness, spending budget, trying, and clearing what was not ready.

use std::future::poll_fn;
use std::io;
use std::os::fd::RawFd;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use unstall_netpoll::{Direction, Interest, Readiness, Ready, ReadyEvent, Source};

use crate::bridge::coop;

/// Who says that an operation would block.
#[derive(Clone, Copy)]
pub(crate) enum BlockedBy {
    /// One of our own syscalls, which also proves that its direction is not closed.
    Kernel,
    /// A user's closure, which may say so for reasons of its own. Closed states stay.
    User,
}

/// A descriptor's place in the poller, which it leaves when this is dropped.
#[derive(Debug)]
pub(crate) struct Registration {
    source: Source,
    /// Whether to stop the events of a socket that is being read without ever returning
    /// `WouldBlock`.
    pub(super) hush_when_noisy: bool,
}

impl Registration {
    #[track_caller]
    pub(super) fn new(fd: RawFd, interest: Interest, assumed: Ready) -> io::Result<Self> {
        let source = Source::register(unstall_executor::current_poller(), fd, interest, assumed)?;
        Ok(Self {
            source,
            hush_when_noisy: false,
        })
    }

    /// See [`Source::suspend`]. If that fails, the events just go on.
    #[cold]
    pub(crate) fn suspend(&self, direction: Direction) {
        let mut wakers = Vec::new();
        let _ = self.source.suspend(direction, &mut wakers);
        unstall_primitives::wake_all(wakers);
    }

    #[inline]
    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// Polls for readiness. Each direction keeps only the waker of its latest caller.
    #[inline]
    pub(crate) fn poll_ready(
        &self,
        cx: &mut Context<'_>,
        direction: Direction,
    ) -> Poll<io::Result<ReadyEvent>> {
        let snapshot = ready!(self.source.poll_ready(cx, direction));
        spend(cx, snapshot)
    }

    /// Waits for readiness, beside any number of other tasks. As in tokio this spends no budget:
    /// programs count on it finishing at once for as long as the descriptor stays ready.
    #[inline]
    pub(crate) fn ready(&self, interest: Interest) -> Readiness<'_> {
        self.source.readiness(interest)
    }

    /// Repeats `syscall` whenever it may succeed, until it does not say `WouldBlock`.
    #[inline]
    pub(crate) fn poll_io<R>(
        &self,
        cx: &mut Context<'_>,
        direction: Direction,
        mut syscall: impl FnMut() -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        self.poll_io_at(cx, direction, |_| syscall())
    }

    /// `poll_io` for a syscall that wants to know which readiness it acts on.
    #[inline]
    pub(super) fn poll_io_at<R>(
        &self,
        cx: &mut Context<'_>,
        direction: Direction,
        mut syscall: impl FnMut(ReadyEvent) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        loop {
            let snapshot = ready!(self.poll_ready(cx, direction))?;
            if let Some(result) = self.settle(snapshot, BlockedBy::Kernel, syscall(snapshot)) {
                return Poll::Ready(result);
            }
        }
    }

    /// `poll_io` as a future, of which any number may wait at once.
    pub(crate) async fn async_io<R>(
        &self,
        interest: Interest,
        blocked_by: BlockedBy,
        mut operation: impl FnMut() -> io::Result<R>,
    ) -> io::Result<R> {
        let mut readiness = pin!(self.source.readiness(interest));
        poll_fn(|cx| {
            loop {
                let snapshot = ready!(readiness.as_mut().poll(cx));
                let snapshot = ready!(spend(cx, snapshot))?;
                if let Some(result) = self.settle(snapshot, blocked_by, operation()) {
                    return Poll::Ready(result);
                }
            }
        })
        .await
    }

    /// Runs `operation` once, if it may succeed.
    #[inline]
    pub(crate) fn try_io<R>(
        &self,
        interest: Interest,
        blocked_by: BlockedBy,
        operation: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<R> {
        let snapshot = self.source.snapshot(interest)?;
        let result = if snapshot.ready().is_empty() {
            None
        } else {
            self.settle(snapshot, blocked_by, operation())
        };
        result.unwrap_or_else(|| Err(io::ErrorKind::WouldBlock.into()))
    }

    /// Passes `result` on, unless it shows that the readiness in `snapshot` is used up.
    #[inline(always)]
    fn settle<R>(
        &self,
        snapshot: ReadyEvent,
        blocked_by: BlockedBy,
        result: io::Result<R>,
    ) -> Option<io::Result<R>> {
        if !result
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        {
            if self.hush_when_noisy && self.source.is_noisy(snapshot) {
                self.suspend(Direction::Read);
            }
            return Some(result);
        }
        if let Err(error) = self.source.resume(snapshot) {
            return Some(Err(error));
        }
        match blocked_by {
            BlockedBy::Kernel => self.source.refute(snapshot),
            BlockedBy::User => self.source.clear(snapshot),
        }
        None
    }
}

/// Charges the task for an outcome that did not make it wait. Errors cost too, or a loop that
/// retries them would never yield.
#[inline]
fn spend<T>(cx: &mut Context<'_>, outcome: T) -> Poll<T> {
    ready!(coop::poll_proceed(cx)).made_progress();
    Poll::Ready(outcome)
}
