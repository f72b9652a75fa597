//! Waits for the kernel's events and turns them into wakers. It wakes nothing itself.

use std::os::fd::RawFd;
use std::sync::{Arc, PoisonError, RwLock};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use crate::source::shutdown_error;
use crate::sys::{self, Selector};
use crate::table::{Lease, Table};
use crate::{Interest, Ready};

/// A buffer that carries one batch from [`Poller::wait`] to [`Poller::dispatch`].
pub struct Events(Vec<sys::Event>);

impl Events {
    /// A buffer for `capacity` events. It holds at least one and at most about a million.
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity.clamp(1, 1 << 20)))
    }

    /// The number of events that wait to be dispatched.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is nothing to dispatch.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("len", &self.len()).finish()
    }
}

/// What a batch held besides I/O.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signals {
    /// [`Poller::notify`] was called.
    pub notified: bool,
    /// The time given to [`Poller::set_alarm`] has passed.
    pub alarm: bool,
}

/// An edge-triggered poller, on which any number of threads may wait and dispatch at once.
pub struct Poller {
    /// `None` after shutdown. Each syscall holds the read lock, so that no descriptor is closed
    /// and its number reused under it.
    selector: RwLock<Option<Selector>>,
    table: Table,
}

impl Poller {
    /// Opens a poller, which takes three descriptors.
    pub fn new() -> io::Result<Arc<Poller>> {
        Ok(Arc::new(Poller {
            selector: RwLock::new(Some(Selector::new()?)),
            table: Table::default(),
        }))
    }

    /// Waits for a batch, or for `timeout` rounded up to a millisecond. Each event goes to one of
    /// the waiting threads, which has to [`dispatch`](Self::dispatch) it.
    ///
    /// The batch is empty if a signal interrupts the wait, and after shutdown. If `events` still
    /// holds a batch, that is kept and the call returns at once, since a dropped edge never recurs.
    #[inline]
    pub fn wait(&self, events: &mut Events, timeout: Option<Duration>) {
        if events.is_empty() {
            self.with_selector(|selector| selector.wait(&mut events.0, timeout));
        }
    }

    /// Empties `events` into their sources, and appends the wakers that waited for them.
    #[inline]
    pub fn dispatch(&self, events: &mut Events, wakers: &mut Vec<Waker>) -> Signals {
        let mut signals = Signals::default();
        let mut slots = None;
        for event in &events.0 {
            match event.token() {
                sys::NOTIFY => signals.notified = true,
                sys::ALARM => signals.alarm = true,
                token => (slots.get_or_insert_with(|| self.table.slots())).deliver(
                    token,
                    event.ready(),
                    wakers,
                ),
            }
        }
        events.0.clear();
        signals
    }

    /// Ends one wait, or the next one if nobody is waiting. Calls that come close together may
    /// end only one between them.
    pub fn notify(&self) {
        self.with_selector(Selector::notify);
    }

    /// Ends one wait when `after` has passed. This replaces the earlier setting, and also an
    /// expiry that no wait has collected yet.
    pub fn set_alarm(&self, after: Duration) {
        self.with_selector(|selector| selector.set_alarm(after));
    }

    /// Whether any source is registered. The answer may lag behind other threads.
    #[inline]
    pub fn has_sources(&self) -> bool {
        self.table.is_in_use()
    }

    /// Whether any source holds a waker. This visits them all.
    pub fn is_awaited(&self) -> bool {
        self.table.slots().iter().any(|slot| slot.is_awaited())
    }

    /// Frees memory that closed sources have left behind.
    pub fn shrink(&self) {
        self.table.shrink();
    }

    /// Closes the descriptors, fails every source from now on, and appends all their wakers.
    ///
    /// No thread may be left in a [`wait`](Self::wait) that would not end by itself.
    pub fn shutdown(&self, wakers: &mut Vec<Waker>) {
        *self
            .selector
            .write()
            .unwrap_or_else(PoisonError::into_inner) = None;
        // `register` holds the read lock throughout, so each one has finished or will be refused.
        for slot in self.table.slots().iter() {
            slot.shut_down(wakers);
        }
    }

    pub(crate) fn register(
        &self,
        fd: RawFd,
        interest: Interest,
        assumed: Ready,
    ) -> io::Result<Lease> {
        let registered = self.with_selector(|selector| {
            let lease = self.table.lease(assumed)?;
            match selector.add(fd, lease.token(), interest) {
                Ok(()) => Ok(lease),
                Err(error) => {
                    // SAFETY: the lease is from this table and goes no further.
                    unsafe { self.release(&lease) };
                    Err(error)
                }
            }
        });
        registered.unwrap_or_else(|| Err(shutdown_error()))
    }

    pub(crate) fn reregister(
        &self,
        fd: RawFd,
        lease: &Lease,
        interest: Interest,
    ) -> io::Result<()> {
        self.with_selector(|selector| selector.modify(fd, lease.token(), interest))
            .unwrap_or_else(|| Err(shutdown_error()))
    }

    pub(crate) fn deregister(&self, fd: RawFd) {
        // It fails only if `fd` was closed behind our back, which leaves nothing to do.
        let _ = self.with_selector(|selector| selector.remove(fd));
    }

    /// # Safety
    ///
    /// `lease` must come from this poller, and must not be used again.
    pub(crate) unsafe fn release(&self, lease: &Lease) {
        // SAFETY: the caller's promise.
        unsafe { self.table.release(lease) }
    }

    #[inline]
    fn with_selector<R>(&self, call: impl FnOnce(&Selector) -> R) -> Option<R> {
        let selector = self.selector.read().unwrap_or_else(PoisonError::into_inner);
        selector.as_ref().map(call)
    }
}

impl fmt::Debug for Poller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poller").finish_non_exhaustive()
    }
}
