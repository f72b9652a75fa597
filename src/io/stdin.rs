//! Standard input, read by one thread that belongs to the process and not to any executor.
//!
//! A read of a terminal cannot be interrupted, so whoever owns the thread cannot join it. Nobody
//! does: executors shut down and the process exits with the read still pending.
//!
//! All handles share one [`Feed`], under one lock. A handle that finds nothing there leaves its
//! waker and a request in the same critical section. The thread reads only on request, and stores
//! the result and takes the wakers in one critical section too. It ends once it has been idle for a
//! while, by clearing `attended` under the lock, so a request either is seen or starts a new thread.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use unstall_executor::coop;
use unstall_primitives::{Condvar, Mutex};

use super::chunk::{Chunk, MAX_CHUNK};
use super::{AsyncRead, ReadBuf};

/// How long the thread waits for another request.
const LINGER: Duration = Duration::from_millis(500);

static FEED: LazyLock<Feed> = LazyLock::new(Feed::default);

/// The process's standard input, from [`stdin`].
///
/// A pending read holds up neither an executor's shutdown nor the process's exit. If it is
/// cancelled, the bytes that it was waiting for go to the next read, through any `Stdin`; they are
/// no longer there for [`std::io::stdin`] or a child process.
#[derive(Debug)]
pub struct Stdin {
    std: io::Stdin,
    id: u64,
}

/// Makes a new handle to the process's standard input.
pub fn stdin() -> Stdin {
    static HANDLES: AtomicU64 = AtomicU64::new(0);
    Stdin {
        std: io::stdin(),
        id: HANDLES.fetch_add(1, Ordering::Relaxed),
    }
}

impl AsyncRead for Stdin {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let budget = ready!(coop::poll_proceed(cx));
        let outcome = ready!(FEED.poll_read(self.id, cx, buf, || {
            let thread = std::thread::Builder::new().name("unstall-stdin".into());
            let attend = || FEED.attend(io::stdin(), Some(LINGER));
            thread.spawn(attend).map(drop)
        }));
        budget.made_progress();
        Poll::Ready(outcome)
    }
}

impl Drop for Stdin {
    fn drop(&mut self) {
        let _waker = FEED.state.lock().waiting.remove(&self.id);
    }
}

impl AsFd for Stdin {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.std.as_fd()
    }
}

impl AsRawFd for Stdin {
    fn as_raw_fd(&self) -> RawFd {
        self.std.as_raw_fd()
    }
}

#[derive(Default)]
struct Feed {
    state: Mutex<State>,
    requested: Condvar,
}

#[derive(Default)]
struct State {
    chunk: Chunk,
    /// The outcome of a read that brought no bytes.
    ending: Option<io::Result<()>>,
    /// The size of the read that is wanted or under way.
    request: Option<usize>,
    /// Whether a thread will see a request.
    attended: bool,
    waiting: BTreeMap<u64, Waker>,
}

impl Feed {
    fn poll_read(
        &self,
        handle: u64,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
        start_thread: impl FnOnce() -> io::Result<()>,
    ) -> Poll<io::Result<()>> {
        // Declared first, so that it and the one it replaces are dropped after the unlock.
        let mut waker = Some(cx.waker().clone());
        let mut state = self.state.lock();
        if buf.remaining() == 0 || !state.chunk.unread().is_empty() {
            state.chunk.deliver(buf);
            return Poll::Ready(Ok(()));
        }
        if let Some(ending) = state.ending.take() {
            return Poll::Ready(ending);
        }
        if !state.attended {
            start_thread()?;
            state.attended = true;
        }
        state.request.get_or_insert(buf.remaining().min(MAX_CHUNK));
        waker = waker.and_then(|waker| state.waiting.insert(handle, waker));
        drop(state);
        self.requested.notify_one();
        drop(waker);
        Poll::Pending
    }

    /// Serves requests until there has been none for `linger`.
    fn attend(&self, mut source: impl Read, linger: Option<Duration>) {
        loop {
            let mut state = self.state.lock();
            if state.request.is_none() && linger.is_some() {
                state = self.requested.wait(state, linger);
            }
            let Some(len) = state.request else {
                state.attended = false;
                return;
            };
            let mut chunk = mem::take(&mut state.chunk);
            drop(state);

            let outcome = chunk.read_from(&mut source, len);

            let mut state = self.state.lock();
            state.ending = chunk.unread().is_empty().then_some(outcome);
            state.chunk = chunk;
            state.request = None;
            let waiting = mem::take(&mut state.waiting);
            drop(state);
            for waker in waiting.into_values() {
                // The panic hook has reported it, and other readers still need this thread.
                let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
            }
        }
    }
}

#[cfg(all(test, unstall_loom))]
mod loom_stdin {
    use std::future::poll_fn;

    use unstall_primitives::Arc;

    use super::{Feed, ReadBuf};

    #[test]
    fn loom_stdin_request_meets_a_retiring_thread() {
        loom::model(|| {
            let feed = Arc::new(Feed::default());
            let start_thread = || {
                let feed = Arc::clone(&feed);
                loom::thread::spawn(move || feed.attend(std::io::repeat(7), None));
                Ok(())
            };
            for _ in 0..2 {
                let mut byte = [0];
                let mut buf = ReadBuf::new(&mut byte);
                let read = poll_fn(|cx| feed.poll_read(0, cx, &mut buf, start_thread));
                loom::future::block_on(read).unwrap();
                assert_eq!(buf.filled(), [7]);
            }
        });
    }
}
