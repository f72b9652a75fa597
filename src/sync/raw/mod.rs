//! The parts that the channels and locks are made of.

mod acquire;
mod permits;
mod senders;
mod wait_queue;
mod wakers;

use std::pin::Pin;
use std::task::{Context, Poll, ready};

pub(crate) use acquire::{Acquire, PermitSource};
pub(crate) use permits::{HasPermits, HeldPermits, Permits};
pub(crate) use senders::{Channel, SenderCount, Strong, Weak};
pub(crate) use unstall_primitives::unwind::OnDrop;
pub(crate) use unstall_primitives::waker::WakerParts;
pub(crate) use unstall_primitives::{WordGuard, WordLock};
pub(crate) use wait_queue::{End, Locked, QueueRef, State, WaitQueue, Waiter};
pub(crate) use wakers::WakeList;

use crate::bridge::coop;

/// [`std::future::poll_fn`], but always inlined, so that results stay in registers.
#[inline]
pub(super) fn poll_fn<T, F: FnMut(&mut Context<'_>) -> Poll<T>>(poll: F) -> PollFn<F> {
    PollFn(poll)
}

pub(super) struct PollFn<F>(F);

impl<F> Unpin for PollFn<F> {}

impl<T, F: FnMut(&mut Context<'_>) -> Poll<T>> Future for PollFn<F> {
    type Output = T;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        (self.0)(cx)
    }
}

/// Calls `poll` if the task has budget left, and charges for it if it is ready.
#[inline]
pub(super) fn budgeted<T>(
    cx: &mut Context<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    ready!(coop::poll_budget_available(cx));
    let output = ready!(poll(cx));
    coop::spend();
    Poll::Ready(output)
}

/// Drops every item, and goes on with the rest if a destructor panics.
pub(super) fn drop_each(mut items: impl Iterator) {
    while let Some(item) = items.next() {
        let rest = OnDrop(|| items.by_ref().for_each(drop));
        drop(item);
        std::mem::forget(rest);
    }
}
