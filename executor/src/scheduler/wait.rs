//! Blocks a thread on a future, without holding up the tasks that this thread would have run.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use unstall_primitives::spin::Spinner;
use unstall_primitives::unwind::OnDrop;
use unstall_primitives::{per_thread, with_local};
use unstall_sysmon::Intent;
use unstall_task::coop;

use super::{multi, single};
use crate::hooks::{self, Step};
use crate::threads::Parker;
use crate::upkeep::heap;

per_thread! {
    /// This thread runs tasks that no other thread can, so it must not block.
    static PINNED: Cell<bool> = Cell::new(false);
    /// Taken while in use, so a nested call makes its own.
    static CACHED: Cell<Option<(Arc<Parker>, Spinner)>> = Cell::new(None);
}

#[inline]
pub(crate) fn is_pinned() -> bool {
    with_local(&PINNED, Cell::get)
}

/// Runs `f` with blocking calls such as `block_on` refused.
pub(super) fn pinned<R>(f: impl FnOnce() -> R) -> R {
    with_local(&PINNED, |pinned| {
        let outer = pinned.replace(true);
        let _restore = OnDrop(|| pinned.set(outer));
        f()
    })
}

/// Erases the future's type, so that the code which drives it is compiled once.
#[inline(always)]
pub(crate) fn erased<F: Future>(future: F, drive: impl FnOnce(Step<'_>)) -> F::Output {
    let mut future = pin!(future);
    // Filled in place, since unoptimised code copies a result at each call that returns it.
    let mut polled = Poll::Pending;
    drive(&mut |cx| {
        unstall_task::poll_clock::begin_poll();
        coop::with_budget(|| polled = future.as_mut().poll(cx));
        polled.is_ready()
    });
    match polled {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("the future was driven to its end"),
    }
}

/// Runs `f`, which blocks until other tasks or threads have done something.
pub(crate) fn waiting<R>(f: impl FnOnce() -> R) -> R {
    let f = || hooks::block(None, f);
    multi::with_worker(|worker| match worker {
        Some(worker) => worker.status().declare(Intent::Waiting, f),
        None => f(),
    })
}

/// Hands off the P before the thread sleeps. Whatever it waits for may be queued on its own P.
pub(super) fn step_aside() {
    multi::with_worker(|worker| worker.map(multi::Worker::step_aside));
}

/// Waits for a wake, and takes it.
pub(super) fn park(parker: &Parker, spinner: &mut Spinner) {
    single::help_teardown(|| parker.is_woken());
    parker.park(spinner, || {
        step_aside();
        unstall_task::try_id().is_none().then(heap::step).flatten()
    });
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
                park(&parker, &mut spinner);
            }
        });
    });
    let _ = CACHED.try_with(|cached| cached.set(Some((parker, spinner))));
}
