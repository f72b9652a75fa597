//! The queue of futures that wait on one source.
//!
//! A future's node is in the list exactly while its `queued` flag is set, and both change under
//! the slot's lock. Clearing the flag is an event's last touch of the node, so a future that finds
//! it clear may finish and be dropped without taking the lock.

use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use unstall_primitives::UnsafeCell;
use unstall_primitives::atomic::AtomicBool;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use unstall_primitives::list::{Linked, Links, List};

use super::{ReadyEvent, Slot};
use crate::source::unless_shut_down;
use crate::{Interest, Ready};

struct ReadinessNode {
    links: Links<ReadinessNode>,
    interest: Interest,
    /// Guarded by the slot's lock. `Some` exactly while queued.
    waker: UnsafeCell<Option<Waker>>,
    queued: AtomicBool,
}

// SAFETY: `waker` is shared only under the slot's lock.
unsafe impl Sync for ReadinessNode {}

// SAFETY: it is always the same field.
unsafe impl Linked for ReadinessNode {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

#[derive(Default)]
pub(super) struct Waiters(List<ReadinessNode>);

impl Waiters {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Dequeues the futures whose wait `ready` ends, oldest first.
    pub(super) fn take(&mut self, ready: Ready, wakers: &mut Vec<Waker>) {
        let mut cursor = self.0.front();
        while let Some(node) = cursor {
            // SAFETY: the node is in the list, which keeps it valid until `dequeue`.
            unsafe {
                cursor = self.0.next(node);
                if ready.meets(node.as_ref().interest.conditions()) {
                    wakers.extend(self.dequeue(node));
                }
            }
        }
    }

    /// # Safety
    ///
    /// `node` must be in this list. It may be gone when this returns.
    unsafe fn dequeue(&mut self, node: NonNull<ReadinessNode>) -> Option<Waker> {
        // SAFETY: the node stays valid until its flag is clear, and `&mut self` is the lock.
        unsafe {
            self.0.remove(node);
            let waker = node.as_ref().waker.with_mut(|waker| (*waker).take());
            // Pairs with the Acquire in `Readiness::leave`, handing the node back to its future.
            (*node.as_ptr()).queued.store(false, Release);
            waker
        }
    }
}

/// Waits until a source is ready for an interest. Any number of these can wait on one source.
#[must_use = "futures do nothing unless polled"]
pub struct Readiness<'a> {
    slot: &'a Slot,
    node: ReadinessNode,
}

impl<'a> Readiness<'a> {
    #[inline]
    pub(crate) fn new(slot: &'a Slot, interest: Interest) -> Self {
        let node = ReadinessNode {
            links: Links::new(),
            interest,
            waker: UnsafeCell::new(None),
            queued: AtomicBool::new(false),
        };
        Self { slot, node }
    }

    /// Queues the node with `waker`, unless the source turns out to be ready.
    fn enqueue(self: Pin<&Self>, waker: Waker) -> Option<ReadyEvent> {
        let node = &self.node;
        let mut locked = self.slot.locked.lock();
        let snapshot = self.slot.snapshot(node.interest);
        if snapshot.ends_wait() {
            drop(locked);
            return Some(snapshot);
        }
        // SAFETY: the lock is held.
        let previous = node
            .waker
            .with_mut(|stored| unsafe { (*stored).replace(waker) });
        if previous.is_none() {
            node.queued.store(true, Relaxed);
            // SAFETY: a node without a waker is in no list. It is pinned, and leaves when dropped.
            unsafe { locked.waiters.0.push_back(node.into()) };
        }
        drop(locked);
        None
    }

    #[inline]
    fn leave(&self) {
        // Pairs with the Release in `Waiters::dequeue`.
        if self.node.queued.load(Acquire) {
            self.cancel();
        }
    }

    fn cancel(&self) {
        let mut locked = self.slot.locked.lock();
        if self.node.queued.load(Relaxed) {
            // SAFETY: under the lock, the flag says that the node is in the list.
            let waker = unsafe { locked.waiters.dequeue((&self.node).into()) };
            drop(locked);
            drop(waker);
        }
    }
}

/// It can be polled again after it has finished, to wait once more.
impl Future for Readiness<'_> {
    type Output = io::Result<ReadyEvent>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.into_ref();
        let mut snapshot = this.slot.snapshot(this.node.interest);
        if !snapshot.ends_wait() {
            match this.enqueue(cx.waker().clone()) {
                Some(newer) => snapshot = newer,
                None => return Poll::Pending,
            }
        }
        this.leave();
        Poll::Ready(unless_shut_down(snapshot))
    }
}

impl Drop for Readiness<'_> {
    #[inline]
    fn drop(&mut self) {
        self.leave();
        // Freeing the node is a write, which this shows to loom.
        self.node.waker.with_mut(|_| ());
    }
}

impl fmt::Debug for Readiness<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Readiness")
            .field(&self.node.interest)
            .finish()
    }
}
