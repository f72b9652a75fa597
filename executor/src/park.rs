//! Blocks a thread on a future.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use unstall_primitives::atomic::{AtomicBool, AtomicU8, fence};
use unstall_sysmon::Intent;

use crate::diagnostics::{self, Activity};
use crate::driver::Poller;
use crate::mailbox::Mailbox;
use crate::spin::Spinner;
use crate::teardown::Teardown;
use crate::upkeep::heap;
use crate::{context, coop};

/// Polls a future that is stored elsewhere, and says whether it has ended.
pub(crate) type Step<'a> = &'a mut dyn FnMut(&mut Context<'_>) -> bool;

/// Erases the future's type, so that the code which drives it is compiled once.
#[inline(always)]
pub(crate) fn erased<F: Future>(future: F, drive: impl FnOnce(Step<'_>)) -> F::Output {
    let mut future = pin!(future);
    // Filled in place, since unoptimised code copies a result at each call that returns it.
    let mut polled = Poll::Pending;
    drive(&mut |cx| {
        crate::task::poll_clock::begin_poll();
        coop::with_budget(|| polled = future.as_mut().poll(cx));
        polled.is_ready()
    });
    match polled {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("the future was driven to its end"),
    }
}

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
            // Whatever this thread waits for may be queued on its own P.
            context::with_worker(|worker| worker.map(|worker| worker.step_aside()));
            sleep();
        }
        self.place.store(RUNNING, Relaxed);
    }

    /// Runs `poll`, which waits in the poller, unless a wake came first. It follows a fence.
    pub(crate) fn sleep_in_poller(&self, poll: impl FnOnce()) {
        self.sleep_in(IN_POLLER, poll);
    }

    /// Waits for a wake, and takes it.
    pub(crate) fn park(&self, spinner: &mut Spinner) {
        let help = |teardown: &Teardown| teardown.wait(|| self.is_woken());
        context::with(|thread| thread.teardown.with(|teardown| teardown.map(help)));
        while !self.take_wake() {
            self.sleep_in(IN_MAILBOX, || {
                let is_task = context::current_task().is_some();
                let next_step = if is_task { None } else { heap::step() };
                self.mailbox.receive_eagerly(spinner, next_step);
            });
        }
    }

    /// Has a parked thread look for upkeep's work, without a wake.
    pub(crate) fn interrupt(&self) {
        self.mailbox.send(());
    }

    /// A waker that borrows the parker.
    pub(crate) fn lend_waker<R>(self: &Arc<Self>, f: impl FnOnce(&mut Context<'_>) -> R) -> R {
        // SAFETY: the functions below keep `RawWaker`'s contract. This waker owns no reference, so
        // it is never dropped, and it does not outlive `self`.
        let waker = ManuallyDrop::new(unsafe { Waker::new(Arc::as_ptr(self).cast(), &VTABLE) });
        f(&mut Context::from_waker(&waker))
    }
}

/// A `static`, so that its address tells a parker's waker from others.
static VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| {
        // SAFETY: `data` is from a live `Arc<Parker>`, here and below.
        unsafe { Arc::increment_strong_count(data.cast::<Parker>()) };
        RawWaker::new(data, &VTABLE)
    },
    // SAFETY: the waker's reference passes to the `Arc`.
    |data| unsafe { Arc::from_raw(data.cast::<Parker>()) }.wake(),
    // SAFETY: the waker keeps the parker alive.
    |data| unsafe { &*data.cast::<Parker>() }.wake(),
    // SAFETY: the waker's reference ends here.
    |data| unsafe { Arc::decrement_strong_count(data.cast::<Parker>()) },
);

/// Whether waking `waker` only unblocks a thread, and so runs no user code.
pub(crate) fn is_parker(waker: &Waker) -> bool {
    std::ptr::eq(waker.vtable(), &VTABLE)
}

per_thread! {
    /// Taken while in use, so a nested call makes its own.
    static CACHED: Cell<Option<(Arc<Parker>, Spinner)>> = Cell::new(None);
}

/// Runs `f`, which blocks until other tasks or threads have done something.
pub(crate) fn waiting<R>(f: impl FnOnce() -> R) -> R {
    let f = || diagnostics::exempt(Activity::Waiting, f);
    context::with(|thread| {
        thread.watch.with(|watch| match watch {
            Some(watch) => watch.declare(Intent::Waiting, f),
            None => f(),
        })
    })
}

pub(crate) fn block_on(step: Step<'_>) {
    let (parker, mut spinner) = CACHED
        .try_with(Cell::take)
        .ok()
        .flatten()
        .unwrap_or_default();
    if Arc::weak_count(&parker) == 0 {
        heap::enlist(&parker);
    }
    parker.take_wake();
    waiting(|| {
        parker.lend_waker(|cx| {
            while !step(cx) {
                parker.park(&mut spinner);
            }
        });
    });
    let _ = CACHED.try_with(|cached| cached.set(Some((parker, spinner))));
}

/// Blocks the thread until `future` ends. In a task, another thread takes over the P meanwhile.
///
/// # Panics
///
/// On a thread that is driving a current-thread executor or a `LocalSet`.
#[track_caller]
pub fn wait<F: Future>(future: F) -> F::Output {
    assert!(
        !context::is_pinned(),
        "Cannot block the current thread from within a runtime. It is driving a current-thread \
         executor or a LocalSet, whose tasks no other thread can run: await the operation instead."
    );
    erased(future, block_on)
}
