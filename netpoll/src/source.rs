//! A descriptor's registration with a poller.

use std::os::fd::RawFd;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use crate::slot::{Direction, Readiness, ReadyEvent, Slot};
use crate::subscription::Subscription;
use crate::table::SlotRef;
use crate::{Interest, Poller, Ready};

/// This many wasted wake-ups cost more than the two syscalls that suspend and resume a direction.
const NOISY: u64 = 4;

/// The readiness of one descriptor. It does not own the descriptor, and must be dropped before that
/// is closed: closing ends the kernel's reports only if there is no duplicate anywhere.
pub struct Source {
    poller: Arc<Poller>,
    slot_ref: SlotRef,
    subscription: Subscription,
    fd: RawFd,
}

impl Source {
    /// Registers `fd`. It counts as ready for `assumed` until an operation shows otherwise, which
    /// spares a new socket the wait for its first event.
    ///
    /// If it is assumed writable, it starts as after [`suspend`](Self::suspend) for writing. A
    /// socket that is watched for room makes an event when it is registered and, unless it is TCP,
    /// each time that something it sent is freed.
    pub fn register(
        poller: Arc<Poller>,
        fd: RawFd,
        interest: Interest,
        assumed: Ready,
    ) -> io::Result<Source> {
        let subscription = Subscription::new(interest, assumed & Ready::WRITABLE);
        let slot_ref = poller.register(fd, subscription.interest(), assumed)?;
        Ok(Source {
            poller,
            slot_ref,
            subscription,
            fd,
        })
    }

    /// Counts the source as ready in `direction`, and stops its events for that until the
    /// readiness is cleared. Appends the wakers that waited for it.
    ///
    /// A peer's half-close is not reported while reading is suspended. Errors and hang-ups are.
    pub fn suspend(&self, direction: Direction, wakers: &mut Vec<Waker>) -> io::Result<()> {
        let slot = (self.slot(), self.slot_ref.token());
        self.subscription
            .suspend(direction, slot, wakers, |interest| {
                self.tell_kernel(interest)
            })
    }

    /// Whether events keep coming although no read has returned `WouldBlock`, so that it pays
    /// to [`suspend`](Self::suspend) reading.
    #[inline]
    pub fn is_noisy(&self, seen: ReadyEvent) -> bool {
        seen.ready().meets(Ready::READABLE)
            && !self.subscription.is_suspended(Direction::Read)
            && self.slot().events_since_clear(seen) > NOISY
    }

    /// Whether urgent data has ever been reported, even if that readiness has since been cleared.
    #[inline]
    pub fn had_priority(&self) -> bool {
        self.slot().had_priority()
    }

    /// The part of the present readiness that `interest` covers. It may be empty, which after
    /// shutdown is an error, since no event will change it.
    #[inline]
    pub fn snapshot(&self, interest: Interest) -> io::Result<ReadyEvent> {
        let snapshot = self.slot().snapshot(interest);
        if snapshot.ready().is_empty() {
            unless_shut_down(snapshot)
        } else {
            Ok(snapshot)
        }
    }

    /// Polls for readiness in one direction. Only the waker of the latest call is kept.
    #[inline]
    pub fn poll_ready(
        &self,
        cx: &mut Context<'_>,
        direction: Direction,
    ) -> Poll<io::Result<ReadyEvent>> {
        self.slot()
            .poll_ready(direction, cx.waker())
            .map(unless_shut_down)
    }

    /// Waits for any of `interest`, beside any number of other waiters.
    #[inline]
    pub fn readiness(&self, interest: Interest) -> Readiness<'_> {
        Readiness::new(self.slot(), interest)
    }

    /// Watches the suspended directions in `used` again. Clearing does this by itself, but cannot
    /// report a failure, and then withdraws nothing.
    #[inline]
    pub fn resume(&self, used: ReadyEvent) -> io::Result<()> {
        self.subscription
            .resume(used, |interest| self.tell_kernel(interest))
    }

    /// Withdraws the readiness in `used`, unless a newer event has come. Closed states stay.
    #[inline]
    pub fn clear(&self, used: ReadyEvent) {
        self.refute(used.without(Ready::READ_CLOSED | Ready::WRITE_CLOSED));
    }

    /// Like [`clear`](Self::clear), for when the kernel itself has said that the operation would
    /// block. That also disproves a closed state, as when a FIFO has found a new writer or a
    /// datagram socket's error has been collected. Keeping it would make the caller spin.
    #[inline]
    pub fn refute(&self, used: ReadyEvent) {
        if self.resume(used).is_ok() {
            self.slot().clear(used);
        }
    }

    fn tell_kernel(&self, interest: Interest) -> io::Result<()> {
        self.poller.reregister(self.fd, &self.slot_ref, interest)
    }

    #[inline]
    fn slot(&self) -> &Slot {
        // SAFETY: `poller` keeps the table alive, and only `drop` releases the `SlotRef`.
        unsafe { self.slot_ref.slot() }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.poller.deregister(self.fd);
        // SAFETY: the `SlotRef` came from this poller, and this is its last use.
        unsafe { self.poller.release(&self.slot_ref) };
    }
}

// No user code runs while a slot is half changed.
impl UnwindSafe for Source {}
impl RefUnwindSafe for Source {}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}

/// Worded as in tokio, because programs tell this error from others by its text.
const SHUTDOWN_MESSAGE: &str = "A Tokio 1.x context was found, but it is being shutdown.";

/// The error of I/O that a shutdown has cut off.
#[cold]
pub fn shutdown_error() -> io::Error {
    io::Error::other(SHUTDOWN_MESSAGE)
}

/// Whether `error` is the one that I/O returns once its poller has shut down.
pub fn is_shutdown_error(error: &io::Error) -> bool {
    let is_ours = |inner: &(dyn std::error::Error + Send + Sync + 'static)| {
        inner.source().is_none() && inner.to_string() == SHUTDOWN_MESSAGE
    };
    error.kind() == io::ErrorKind::Other && error.get_ref().is_some_and(is_ours)
}

#[inline]
pub(crate) fn unless_shut_down(snapshot: ReadyEvent) -> io::Result<ReadyEvent> {
    if snapshot.is_shut_down() {
        Err(shutdown_error())
    } else {
        Ok(snapshot)
    }
}
