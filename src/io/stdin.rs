//! Standard input, read on threads that shutdown does not wait for.
//!
//! A read of a terminal cannot be interrupted, so it may outlive its handle and its executor. Its
//! bytes therefore go to one [`Feed`] for the process, where any handle finds them.
//!
//! A handle that finds nothing there starts a call that ends once the feed has something. The call
//! reads if no other is reading, and otherwise waits for that one. The reader stores its result and
//! clears `reading` in one critical section, so no call starts a read over bytes that are unread.

use std::io::{self, Read};
use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use unstall_executor::{ExternalCall, coop, spawn_external};
use unstall_primitives::{Condvar, Mutex};

use super::chunk::{Chunk, MAX_CHUNK};
use super::{AsyncRead, ReadBuf};

static FEED: LazyLock<Feed> = LazyLock::new(Feed::default);

/// The process's standard input, from [`stdin`].
///
/// A pending read holds up neither an executor's shutdown nor the process's exit. If it is
/// cancelled, the bytes that it was waiting for go to the next read, through any `Stdin`; they are
/// no longer there for [`std::io::stdin`] or a child process.
#[derive(Debug)]
pub struct Stdin {
    std: io::Stdin,
    call: Option<ExternalCall<()>>,
    dropped: Arc<AtomicBool>,
}

// A panic leaves it with or without a call, and either is valid.
impl UnwindSafe for Stdin {}
impl RefUnwindSafe for Stdin {}

/// Makes a new handle to the process's standard input.
///
/// Keep one `BufReader` around it for as long as you read, since a dropped one loses what it has
/// read ahead.
///
/// ```
/// use unstall::io::{self, AsyncBufReadExt, AsyncRead, BufReader};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// async fn first_command(
///     input: impl AsyncRead + Unpin,
/// ) -> io::Result<Option<String>> {
///     BufReader::new(input).lines().next_line().await
/// }
///
/// let (interactive, script) = (false, &b"quit\n"[..]);
/// let command = match interactive {
///     true => first_command(io::stdin()).await?,
///     false => first_command(script).await?,
/// };
/// assert_eq!(command.as_deref(), Some("quit"));
/// # Ok(()) }
/// ```
pub fn stdin() -> Stdin {
    Stdin {
        std: io::stdin(),
        call: None,
        dropped: Arc::default(),
    }
}

impl AsyncRead for Stdin {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            if let Some(call) = &mut self.call {
                let ended = ready!(Pin::new(call).poll(cx));
                self.call = None;
                ended?;
            } else {
                ready!(coop::poll_budget_available(cx));
            }
            if let Some(outcome) = FEED.take(buf) {
                coop::spend();
                return Poll::Ready(outcome);
            }
            let (len, dropped) = (buf.remaining().min(MAX_CHUNK), Arc::clone(&self.dropped));
            let source = io::stdin();
            self.call = Some(spawn_external(move || FEED.fill(source, len, &dropped)));
        }
    }
}

impl Drop for Stdin {
    fn drop(&mut self) {
        if self.call.is_some() {
            FEED.dismiss(&self.dropped);
        }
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
    state: Mutex<FeedState>,
    changed: Condvar,
}

#[derive(Default)]
struct FeedState {
    chunk: Chunk,
    /// The outcome of a read that brought no bytes.
    ending: Option<io::Result<()>>,
    reading: bool,
}

impl Feed {
    /// `None` if a read is needed.
    fn take(&self, buf: &mut ReadBuf<'_>) -> Option<io::Result<()>> {
        let mut state = self.state.lock();
        if buf.remaining() == 0 || !state.chunk.unread().is_empty() {
            state.chunk.deliver(buf);
            return Some(Ok(()));
        }
        state.ending.take()
    }

    /// Blocks until there is something to take, or the caller is [dismissed](Self::dismiss).
    fn fill(&self, source: impl Read, len: usize, dismissed: &AtomicBool) {
        let mut state = self.state.lock();
        while state.reading && !dismissed.load(Relaxed) {
            state = self.changed.wait(state, None);
        }
        if dismissed.load(Relaxed) || state.ending.is_some() || !state.chunk.unread().is_empty() {
            return;
        }
        state.reading = true;
        let mut chunk = mem::take(&mut state.chunk);
        drop(state);

        let outcome = chunk.read_from(source, len);

        let mut state = self.state.lock();
        state.ending = chunk.unread().is_empty().then_some(outcome);
        state.chunk = chunk;
        state.reading = false;
        drop(state);
        self.changed.notify_all();
    }

    /// Frees the thread of a call that is only waiting for another's read.
    fn dismiss(&self, dismissed: &AtomicBool) {
        let _state = self.state.lock();
        dismissed.store(true, Relaxed);
        self.changed.notify_all();
    }
}

#[cfg(all(test, unstall_loom))]
mod loom_stdin {
    use super::{Arc, AtomicBool, Feed, ReadBuf};

    #[test]
    fn loom_stdin_two_calls_lose_no_bytes() {
        loom::model(|| {
            let feed = Arc::new(Feed::default());
            let reads = Arc::new(std::sync::Mutex::new(Vec::new()));
            let calls = [1, 2].map(|byte: u8| {
                let (feed, reads) = (Arc::clone(&feed), Arc::clone(&reads));
                loom::thread::spawn(move || {
                    let mut source = &[byte][..];
                    feed.fill(&mut source, 1, &AtomicBool::new(false));
                    if source.is_empty() {
                        reads.lock().unwrap().push(byte);
                    }
                })
            });
            calls.into_iter().for_each(|call| call.join().unwrap());
            let mut bytes = [0; 2];
            let mut buf = ReadBuf::new(&mut bytes);
            feed.take(&mut buf).unwrap().unwrap();
            assert_eq!(buf.filled(), *reads.lock().unwrap());
        });
    }
}
