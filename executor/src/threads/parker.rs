//! Where a thread in `block_on` sleeps until its future is woken.

use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use unstall_primitives::Mailbox;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use unstall_primitives::atomic::{AtomicBool, AtomicU8, fence};
use unstall_primitives::spin::Spinner;
use unstall_primitives::waker::{self, ArcVTable, ArcWake};

use crate::driver::Poller;

const RUNNING: u8 = 0;
const IN_MAILBOX: u8 = 1;
const IN_POLLER: u8 = 2;

/// Wakes one blocked thread.
///
/// The thread stores where it will sleep, fences and loads `woken`. A waker stores `woken`, fences
/// and loads the place. One of them sees the other.
#[derive(Default)]
pub(crate) struct Parker {
    woken: AtomicBool,
    place: AtomicU8,
    mailbox: Mailbox<()>,
    poller: Option<Arc<Poller>>,
}

impl Parker {
    /// For a thread that may sleep in `poller`.
    pub(crate) fn with_poller(poller: Arc<Poller>) -> Self {
        Self {
            poller: Some(poller),
            ..Self::default()
        }
    }

    pub(crate) fn wake(&self) {
        // Pairs with `take_wake`.
        if !self.woken.swap(true, Release) {
            fence(SeqCst);
            match (self.place.load(Relaxed), &self.poller) {
                (IN_MAILBOX, _) => self.mailbox.send(()),
                (IN_POLLER, Some(poller)) => poller.notify(),
                _ => {}
            }
        }
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.woken.load(Relaxed)
    }

    pub(crate) fn take_wake(&self) -> bool {
        self.is_woken() && self.woken.swap(false, Acquire)
    }

    fn sleep_in(&self, place: u8, sleep: impl FnOnce()) {
        self.place.store(place, Relaxed);
        fence(SeqCst);
        if !self.is_woken() {
            sleep();
        }
        self.place.store(RUNNING, Relaxed);
    }

    /// Runs `poll`, which waits in the poller, unless a wake came first. It follows a fence.
    pub(crate) fn sleep_in_poller(&self, poll: impl FnOnce()) {
        self.sleep_in(IN_POLLER, poll);
    }

    /// Waits for a wake, and takes it. `before_sleep` may give a time after which to call it again.
    pub(crate) fn park(&self, spinner: &mut Spinner, before_sleep: impl Fn() -> Option<Duration>) {
        while !self.take_wake() {
            self.sleep_in(IN_MAILBOX, || {
                _ = self.mailbox.receive_eagerly(spinner, before_sleep())
            });
        }
    }

    /// Has a parked thread look for upkeep's work, without a wake.
    pub(crate) fn interrupt(&self) {
        self.mailbox.send(());
    }

    /// A waker that borrows the parker.
    pub(crate) fn lend_waker<R>(self: &Arc<Self>, f: impl FnOnce(&mut Context<'_>) -> R) -> R {
        waker::lend(self, 0, |waker| f(&mut Context::from_waker(waker)))
    }
}

impl ArcWake for Parker {
    fn vtable() -> &'static ArcVTable<Self> {
        static VTABLE: ArcVTable<Parker> = ArcVTable::NEW;
        &VTABLE
    }

    fn wake_tagged(&self, _: usize) {
        self.wake();
    }
}

/// Whether waking `waker` only unblocks a thread, and so runs no user code.
pub(crate) fn is_parker(waker: &Waker) -> bool {
    Parker::vtable().matches(waker)
}
