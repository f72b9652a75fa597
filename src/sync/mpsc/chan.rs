//! The channel behind both kinds of mpsc handle.
//!
//! **Values.** A send is one critical section of `tail`: it checks for room, writes the value, takes
//! the receiver's waker, and on unlocking publishes the count of values sent. The receiver reads
//! that count without locking, and only when it has used up the values it knew of, so under load the
//! two sides share a cache line once per batch. It locks `tail` only to wait.
//!
//! **Room**, in a bounded channel. `spent` counts the permits ever taken and not given back unused,
//! and `head` the values received, so the free permits are `capacity + head - spent`. Senders work
//! from `limit`, an old value of `capacity + head`, and look at `head` only when that runs out.
//!
//! A sender that must wait sets `SENDERS_WAIT` in `head`, and the receiver advances `head` with a
//! read-modify-write. One of the two comes first: either the sender sees the new room, or the
//! receiver sees the bit, locks `tail` and grants the room to the line. While senders are queued,
//! room is granted only that way, so nobody overtakes.

use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::{Context, Poll, Waker};
use std::{fmt, iter};

use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use unstall_primitives::atomic::{AtomicBool, AtomicU64};
use unstall_primitives::{Arc, UnsafeCell};

use super::blocks::{BlockList, Cursor};
use super::error::{TryRecvError, TrySendError};
use crate::sync::TryAcquireError;
use crate::sync::raw::{
    Channel, Locked, OnDrop, PermitSource, SenderCount, Strong, WaitQueue, WakeList, WakerParts,
    Weak, budgeted, drop_each,
};

/// The low bit of `head`. The rest is the count.
const SENDERS_WAIT: u64 = 1;

/// What senders keep under the lock.
pub(super) struct Tail<T> {
    writer: Cursor<T>,
    receiver: Option<Waker>,
    /// Set before the receiver drops what is queued. Nothing is queued afterwards.
    deserted: bool,
}

type LockedTail<'a, T> = Locked<'a, Tail<T>>;

/// What only the receiver touches.
struct RxState<T> {
    cursor: Cursor<T>,
    received: u64,
    /// The count of `tail` when it was last read.
    known_sent: u64,
    /// The waker that it last left in `tail`.
    waker_id: WakerParts,
}

/// The fields are in order: the senders', a cache line of rarely used ones, and the receiver's.
#[repr(C)]
pub(super) struct Chan<T, const BOUNDED: bool> {
    /// Its count is the number of values sent, its flag says that the receiver has closed the
    /// channel, and its waiters are the senders that wait for room.
    tail: WaitQueue<Tail<T>>,
    /// This and the next two are written only under the lock.
    spent: AtomicU64,
    limit: AtomicU64,
    /// Whether `tail` holds the receiver's waker.
    receiver_waits: AtomicBool,

    pub(super) capacity: usize,
    pub(super) senders: SenderCount,
    /// Senders wait here for the receiver to close.
    closing: WaitQueue,
    chain: BlockList<T>,

    head: AtomicU64,
    reader: UnsafeCell<RxState<T>>,
}

// SAFETY: values only move through. `reader` belongs to the one `Rx`, which needs `&mut` to use it.
unsafe impl<T: Send, const BOUNDED: bool> Sync for Chan<T, BOUNDED> {}
impl<T, const BOUNDED: bool> UnwindSafe for Chan<T, BOUNDED> {}
impl<T, const BOUNDED: bool> RefUnwindSafe for Chan<T, BOUNDED> {}

/// Makes a channel. An unbounded one ignores `capacity`.
pub(super) fn new<T, const BOUNDED: bool>(capacity: usize) -> (Tx<T, BOUNDED>, Rx<T, BOUNDED>) {
    let reader = RxState {
        cursor: Cursor::start(),
        received: 0,
        known_sent: 0,
        waker_id: WakerParts::default(),
    };
    let tx = Strong::first(Chan {
        tail: WaitQueue::new(
            0,
            false,
            Tail {
                writer: Cursor::start(),
                receiver: None,
                deserted: false,
            },
        ),
        spent: AtomicU64::new(0),
        limit: AtomicU64::new(capacity as u64),
        receiver_waits: AtomicBool::new(false),
        capacity,
        senders: SenderCount::new(),
        closing: WaitQueue::new(0, false, ()),
        chain: BlockList::new(if BOUNDED { capacity } else { usize::MAX }),
        head: AtomicU64::new(0),
        reader: UnsafeCell::new(reader),
    });
    let rx = Rx(Arc::clone(&tx));
    (tx, rx)
}

impl<T, const BOUNDED: bool> Chan<T, BOUNDED> {
    /// Whether the receiver has closed the channel.
    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.tail.state().flag()
    }

    fn close(&self) {
        if !self.is_closed() {
            let mut wakes = WakeList::new();
            let mut tail = self.tail.lock();
            tail.set(tail.state().with_flag(true));
            tail.dequeue_all(&mut wakes);
            drop(tail);
            self.closing.lock().dequeue_all(&mut wakes);
            wakes.wake();
        }
    }

    pub(super) async fn closed(&self) {
        self.closing.until(|_| self.is_closed()).await;
    }

    #[inline]
    fn received(&self) -> u64 {
        self.head.load(Acquire) >> 1
    }

    /// Appends `value`, unlocks, and wakes the receiver.
    #[inline]
    fn push(&self, mut tail: LockedTail<'_, T>, value: T) {
        // SAFETY: this is the chain's writing cursor, and the lock makes it ours.
        unsafe { self.chain.write(&mut tail.writer, value) };
        tail.set(tail.state().plus(1));
        self.wake_receiver(tail);
    }

    #[inline]
    fn take_receiver_waker(&self, tail: &mut LockedTail<'_, T>) -> Option<Waker> {
        let waker = tail.receiver.take()?;
        self.receiver_waits.store(false, Relaxed);
        Some(waker)
    }

    #[inline]
    fn wake_receiver(&self, mut tail: LockedTail<'_, T>) {
        let waker = self.take_receiver_waker(&mut tail);
        drop(tail);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Whether every permit has been given back, or used for a value that has been received.
    #[inline]
    fn is_settled(&self) -> bool {
        !BOUNDED || self.spent.load(Acquire) == self.received()
    }

    /// How many values are there for `reader`, which is at least one.
    #[inline]
    fn available(&self, reader: &mut RxState<T>) -> Result<u64, TryRecvError> {
        if reader.known_sent == reader.received {
            // In this order, no sender means that the count is final.
            let abandoned = self.senders.strong() == 0;
            let tail = self.tail.state();
            reader.known_sent = tail.count();
            if reader.known_sent == reader.received {
                let over = abandoned || (tail.flag() && self.is_settled());
                return Err(if over {
                    TryRecvError::Disconnected
                } else {
                    TryRecvError::Empty
                });
            }
        }
        Ok(reader.known_sent - reader.received)
    }

    /// Takes the next value that `reader` knows of.
    #[inline]
    fn pop(&self, reader: &mut RxState<T>) -> T {
        assert!(reader.received < reader.known_sent);
        reader.received += 1;
        // SAFETY: `known_sent` was acquired from the unlock that followed this value's write, and
        // the only `RxState` is this channel's own.
        unsafe { self.chain.read(&mut reader.cursor) }
    }

    #[inline]
    fn try_recv(&self, reader: &mut RxState<T>) -> Result<T, TryRecvError> {
        self.available(reader)?;
        let value = self.pop(reader);
        self.advance_head(1);
        Ok(value)
    }

    /// Ready with the number of values that are there, which is zero at the end.
    #[inline]
    fn poll_available(&self, reader: &mut RxState<T>, waker: &Waker) -> Poll<u64> {
        loop {
            match self.available(reader) {
                Ok(count) => return Poll::Ready(count),
                Err(TryRecvError::Disconnected) => return Poll::Ready(0),
                Err(TryRecvError::Empty) if self.wait(reader, waker) => return Poll::Pending,
                Err(TryRecvError::Empty) => {}
            }
        }
    }

    /// Leaves `waker` for the senders and returns true, unless something has happened meanwhile.
    fn wait(&self, reader: &mut RxState<T>, waker: &Waker) -> bool {
        // If this is stale, whoever took the waker has yet to wake it.
        if self.receiver_waits.load(Relaxed) && reader.waker_id == WakerParts::of(waker) {
            return true;
        }
        // Declared first, so that the waker left in it is dropped after the lock.
        let mut spare = Some(waker.clone());
        let id = spare.as_ref().map(WakerParts::of).unwrap_or_default();
        let mut tail = self.tail.lock();
        let idle = self.available(reader) == Err(TryRecvError::Empty);
        if idle {
            std::mem::swap(&mut tail.receiver, &mut spare);
            reader.waker_id = id;
            self.receiver_waits.store(true, Relaxed);
        }
        idle
    }

    /// Shows that the receiver took `count` more values, which makes room in a bounded channel.
    #[inline]
    fn advance_head(&self, count: u64) {
        if !BOUNDED {
            self.head
                .store(self.head.load(Relaxed) + (count << 1), Release);
        } else if self.head.fetch_add(count << 1, AcqRel) & SENDERS_WAIT != 0 {
            self.serve_senders();
        }
    }

    /// Only the receiver may call this.
    fn serve_senders(&self) {
        let mut wakes = WakeList::new();
        let mut tail = self.tail.lock();
        let head = self.head.load(Relaxed);
        self.raise_limit(head);
        self.grant(&mut tail, &mut wakes);
        if !tail.state().has_waiters() {
            // Senders write `head` only under the lock.
            self.head.store(head & !SENDERS_WAIT, Release);
        }
        drop(tail);
        wakes.wake();
    }

    #[inline]
    fn raise_limit(&self, head: u64) {
        self.limit
            .store(self.capacity as u64 + (head >> 1), Relaxed);
    }

    /// The free permits that senders know of. It is exact only under the lock.
    #[inline]
    fn known_room(&self) -> usize {
        self.limit
            .load(Relaxed)
            .saturating_sub(self.spent.load(Relaxed)) as usize
    }

    #[inline]
    fn spend(&self, _: &LockedTail<'_, T>, permits: usize) {
        self.spent
            .store(self.spent.load(Relaxed) + permits as u64, Release);
    }

    #[inline]
    fn grant(&self, tail: &mut LockedTail<'_, T>, wakes: &mut WakeList) {
        let room = self.known_room();
        let left = tail.grant(room, wakes);
        self.spend(tail, room - left);
    }
}

impl<T> Chan<T, false> {
    #[inline]
    pub(super) fn send(&self, value: T) -> Result<(), T> {
        let tail = self.tail.lock();
        if tail.state().flag() {
            return Err(value);
        }
        self.push(tail, value);
        Ok(())
    }
}

impl<T> Chan<T, true> {
    /// The free permits.
    #[inline]
    pub(super) fn room(&self) -> usize {
        // `head` is read second, so this is never less than the room when `spent` was read.
        let spent = self.spent.load(Acquire);
        self.capacity
            .saturating_sub(spent.saturating_sub(self.received()) as usize)
    }

    /// Takes `permits` and returns with the lock held.
    #[inline]
    fn admit(&self, permits: usize) -> Result<LockedTail<'_, T>, TryAcquireError> {
        if self.known_room() < permits {
            // Refusing needs no lock, and while senders are queued, no look at the receiver's
            // `head`.
            let state = self.tail.state();
            if !state.flag() && (state.has_waiters() || self.room() < permits) {
                return Err(TryAcquireError::NoPermits);
            }
        }
        let tail = self.tail.lock();
        if tail.state().flag() {
            return Err(TryAcquireError::Closed);
        }
        if self.known_room() < permits {
            if !tail.state().has_waiters() {
                self.raise_limit(self.head.load(Acquire));
            }
            if self.known_room() < permits {
                return Err(TryAcquireError::NoPermits);
            }
        }
        self.spend(&tail, permits);
        Ok(tail)
    }

    #[inline]
    pub(super) fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        match self.admit(1) {
            Ok(tail) => {
                self.push(tail, value);
                Ok(())
            }
            Err(error) => Err(refusal(error, value)),
        }
    }

    /// Sends with a permit that the caller has, even if the channel is closed. If the receiver has
    /// gone, it drops `value`, which may hold something that another task waits on.
    #[inline]
    pub(super) fn send_reserved(&self, value: T) {
        let tail = self.tail.lock();
        if tail.deserted {
            drop(tail);
            drop(value);
        } else {
            self.push(tail, value);
        }
    }
}

#[inline]
pub(super) fn refusal<V>(error: TryAcquireError, value: V) -> TrySendError<V> {
    match error {
        TryAcquireError::Closed => TrySendError::Closed(value),
        TryAcquireError::NoPermits => TrySendError::Full(value),
    }
}

impl<T> PermitSource for Chan<T, true> {
    type Data = Tail<T>;

    #[inline]
    fn queue(&self) -> &WaitQueue<Tail<T>> {
        &self.tail
    }

    #[inline]
    fn try_take(&self, permits: usize) -> Result<(), TryAcquireError> {
        self.admit(permits).map(drop)
    }

    fn take_some(&self, tail: &mut LockedTail<'_, T>, permits: usize) -> usize {
        if !tail.state().has_waiters() {
            self.raise_limit(self.head.fetch_or(SENDERS_WAIT, AcqRel));
        }
        let taken = self.known_room().min(permits);
        self.spend(tail, taken);
        taken
    }

    fn give_back(&self, permits: usize) {
        let mut wakes = WakeList::new();
        let mut tail = self.tail.lock();
        self.spent
            .store(self.spent.load(Relaxed) - permits as u64, Release);
        self.grant(&mut tail, &mut wakes);
        if tail.state().flag() && self.is_settled() {
            wakes.push(self.take_receiver_waker(&mut tail));
        }
        drop(tail);
        wakes.wake();
    }
}

impl<T, const BOUNDED: bool> fmt::Debug for Chan<T, BOUNDED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chan")
            .field("senders", &self.senders.strong())
            .field("is_closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}

// SAFETY: it is always the same field.
unsafe impl<T, const BOUNDED: bool> Channel for Chan<T, BOUNDED> {
    #[inline]
    fn senders(&self) -> &SenderCount {
        &self.senders
    }

    fn abandon(&self) {
        self.wake_receiver(self.tail.lock());
    }
}

pub(super) type Tx<T, const BOUNDED: bool> = Strong<Chan<T, BOUNDED>>;
pub(super) type WeakTx<T, const BOUNDED: bool> = Weak<Chan<T, BOUNDED>>;

/// The receiver's share of the channel. There is only one.
pub(super) struct Rx<T, const BOUNDED: bool>(Arc<Chan<T, BOUNDED>>);

impl<T, const BOUNDED: bool> Deref for Rx<T, BOUNDED> {
    type Target = Arc<Chan<T, BOUNDED>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T, const BOUNDED: bool> Rx<T, BOUNDED> {
    #[inline]
    fn parts(&mut self) -> (&Chan<T, BOUNDED>, &mut RxState<T>) {
        // SAFETY: this is the only `Rx`, and it is borrowed exclusively.
        (
            &self.0,
            self.0.reader.with_mut(|reader| unsafe { &mut *reader }),
        )
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        (self.0.tail.state().count() - self.0.received()) as usize
    }

    #[inline]
    pub(super) fn try_recv(&mut self) -> Result<T, TryRecvError> {
        let (chan, reader) = self.parts();
        chan.try_recv(reader)
    }

    #[inline]
    pub(super) fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let (chan, reader) = self.parts();
        budgeted(cx, |cx| chan.poll_available(reader, cx.waker())).map(|count| {
            let value = (count > 0).then(|| chan.pop(reader))?;
            chan.advance_head(1);
            Some(value)
        })
    }

    pub(super) fn poll_recv_many(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<T>,
        limit: usize,
    ) -> Poll<usize> {
        if limit == 0 {
            return budgeted(cx, |_| Poll::Ready(0));
        }
        let (chan, reader) = self.parts();
        // Looks again, since more may have come than the reader knows of.
        reader.known_sent = chan.tail.state().count();
        budgeted(cx, |cx| chan.poll_available(reader, cx.waker())).map(|count| {
            let count = count.min(limit as u64);
            buffer.extend((0..count as usize).map(|_| chan.pop(reader)));
            chan.advance_head(count);
            count as usize
        })
    }

    pub(super) fn close(&mut self) {
        self.0.close();
    }
}

impl<T, const BOUNDED: bool> Drop for Rx<T, BOUNDED> {
    fn drop(&mut self) {
        let (chan, reader) = self.parts();
        // Only a bounded channel has permits, which can send after it is closed.
        let _own_waker = (BOUNDED || chan.receiver_waits.load(Relaxed)).then(|| {
            let mut tail = chan.tail.lock();
            tail.deserted = true;
            chan.take_receiver_waker(&mut tail)
        });
        let _drain = OnDrop(|| {
            drop_each(iter::from_fn(|| chan.try_recv(reader).ok()));
        });
        chan.close();
    }
}
