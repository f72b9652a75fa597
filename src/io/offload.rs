//! Blocking reads and writes on the pool, one at a time, for files and standard output.
//!
//! The pool cannot borrow the caller's slice, so bytes pass through a buffer that travels with
//! each job. A write reports success once it is copied there; its real outcome comes with the next
//! write or flush.

use std::io::{self, IoSlice};
use std::mem;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use unstall_executor::{JoinError, JoinHandle, coop, is_shutdown_error, spawn_mandatory_blocking};

use super::chunk::Chunk;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "fs"), allow(dead_code))]
pub(crate) enum Kind {
    Read,
    Write,
    Seek,
    Resize,
}

/// How a job ended. The number is a seek's position.
pub(crate) type Outcome = io::Result<u64>;

#[derive(Debug, Default)]
pub(crate) struct Offload {
    /// Bytes read but not yet delivered. Empty while a job has it.
    pub(crate) chunk: Chunk,
    job: Option<(Kind, JoinHandle<(Chunk, Outcome)>)>,
    write_error: Option<io::Error>,
}

// Each method leaves the fields consistent before it can panic. Only `io::Error` lacks these.
impl UnwindSafe for Offload {}
impl RefUnwindSafe for Offload {}

/// The error for a job that the executor dropped, as it does once it is shut down.
pub(crate) fn job_failed(_: JoinError) -> io::Error {
    io::Error::other("background task failed")
}

/// A yield for a call that did not need the pool. Waiting for the pool would have let the caller's
/// timeouts and other tasks run, and programs rely on that.
#[derive(Debug, Default)]
pub(crate) struct OwedYield(bool);

impl OwedYield {
    pub(crate) fn set(&mut self, owed: bool) {
        self.0 = owed;
    }

    /// Yields once, if set.
    #[inline]
    pub(crate) fn poll_pay(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if mem::take(&mut self.0) {
            return pin!(coop::yield_now()).poll(cx);
        }
        Poll::Ready(())
    }
}

/// Passes the bytes of `chunk` to `write`, and empties it.
pub(crate) fn write_out(
    mut chunk: Chunk,
    write: impl FnOnce(&[u8]) -> io::Result<()>,
) -> (Chunk, Outcome) {
    let outcome = write(chunk.unread());
    chunk.reset();
    (chunk, outcome.map(|()| 0))
}

impl Offload {
    #[cfg(feature = "fs")]
    pub(crate) fn is_busy(&self) -> bool {
        self.job.is_some()
    }

    /// Starts a job that is not a write. The last one must have been [settled](Self::poll_settle).
    #[cfg(feature = "fs")]
    pub(crate) fn start(
        &mut self,
        kind: Kind,
        work: impl FnOnce(&mut Chunk) -> Outcome + Send + 'static,
    ) {
        debug_assert!(self.job.is_none());
        let mut chunk = mem::take(&mut self.chunk);
        let job = move || {
            let outcome = work(&mut chunk);
            (chunk, outcome)
        };
        self.job = Some((kind, unstall_executor::spawn_blocking(job)));
    }

    /// Waits until no job is running, and yields the outcome of the one that was. That of a write
    /// is kept for [`poll_flush`](Self::poll_flush) instead.
    #[inline]
    pub(crate) fn poll_settle(&mut self, cx: &mut Context<'_>) -> Poll<Option<(Kind, Outcome)>> {
        let Some((kind, handle)) = &mut self.job else {
            return Poll::Ready(None);
        };
        let kind = *kind;
        let outcome = match ready!(Pin::new(handle).poll(cx)) {
            Ok((chunk, outcome)) => {
                self.chunk = chunk;
                outcome
            }
            Err(error) if error.is_cancelled() && kind == Kind::Write => {
                Err(unstall_executor::shutdown_error())
            }
            Err(error) => Err(job_failed(error)),
        };
        self.job = None;
        if kind == Kind::Write {
            self.write_error = outcome.err();
            return Poll::Ready(None);
        }
        Poll::Ready(Some((kind, outcome)))
    }

    /// Waits until no job is running, and reports a write that failed.
    pub(crate) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_settle(cx));
        Poll::Ready(self.write_error.take().map_or(Ok(()), Err))
    }

    /// Copies up to `limit` bytes of `slices`, starts the job that `prepare` makes of them, and
    /// returns their number. The last job must have been [flushed](Self::poll_flush). Fails only
    /// after shutdown.
    pub(crate) fn start_write<J: FnOnce() -> (Chunk, Outcome) + Send + 'static>(
        &mut self,
        slices: &[IoSlice<'_>],
        limit: usize,
        prepare: impl FnOnce(Chunk) -> J,
    ) -> io::Result<usize> {
        let bytes = self.chunk.reset();
        for slice in slices {
            bytes.extend_from_slice(&slice[..slice.len().min(limit - bytes.len())]);
        }
        let taken = bytes.len();
        let job = prepare(mem::take(&mut self.chunk));
        // Mandatory, because the caller is told that these bytes are written.
        self.job = Some((Kind::Write, spawn_mandatory_blocking(job)));
        // A pool that is shut down drops the job on the spot, and no later call may come to say so.
        if self.job.as_ref().is_some_and(|(_, job)| job.is_finished()) {
            let mut cx = Context::from_waker(Waker::noop());
            let _settled = coop::without_budget(|| self.poll_settle(&mut cx));
        }
        let refusal = self.write_error.take_if(|error| is_shutdown_error(error));
        refusal.map_or(Ok(taken), Err)
    }
}
