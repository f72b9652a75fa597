//! The ring of values behind a broadcast channel.
//!
//! Values are numbered from zero. The tail's count is the next number, and its flag says that the
//! senders are gone. A slot's word names the value in it, so a receiver that keeps up locks only
//! that slot, and finds out that there is nothing new without locking at all.
//!
//! A sender locks the tail and then the slot, and unlocks the tail first. So a receiver that finds
//! its value in the slot never gets ahead of the tail, and one that finds it only in the tail gets
//! it by locking the slot.
//!
//! A value is cloned under its slot's lock, since it need not be `Sync`. Nobody waits for a slot
//! while holding the tail, so a slow `Clone` holds up only those who need that very slot.

use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};

use super::error::TryRecvError;
use crate::sync::raw::{
    Channel, Locked, OnDrop, SenderCount, WaitQueue, WakeList, WordGuard, WordLock, drop_each,
};

struct RingSlot<T> {
    value: Option<T>,
    /// How many receivers have yet to see the value. The last one drops it.
    unseen_by: usize,
}

impl<T> RingSlot<T> {
    /// Counts one receiver off. Returns the value, to be dropped after unlocking, if none is left.
    #[inline]
    fn mark_seen(&mut self) -> Option<T> {
        self.unseen_by -= 1;
        self.value.take_if(|_| self.unseen_by == 0)
    }
}

/// The word of a slot that holds value `number`. An unused slot has zero.
#[inline]
fn stamp(number: u64) -> u64 {
    (number + 1) << 1
}

pub(super) struct Ring<T> {
    slots: Box<[WordLock<RingSlot<T>>]>,
    pub(super) senders: SenderCount,
    /// Senders wait here for the last receiver to go.
    pub(super) desertion: WaitQueue,
    /// Written under the tail's lock, so each value is counted for exactly those who will see it.
    receivers: AtomicUsize,
    pub(super) tail: WaitQueue,
}

impl<T> Ring<T> {
    #[track_caller]
    pub(super) fn new(capacity: usize, receivers: usize) -> Self {
        assert!(capacity > 0, "broadcast channel capacity cannot be zero");
        assert!(
            capacity <= usize::MAX / 2,
            "broadcast channel capacity exceeded `usize::MAX / 2`"
        );
        let unused = |_| {
            WordLock::new(
                0,
                RingSlot {
                    value: None,
                    unseen_by: 0,
                },
            )
        };
        Self {
            slots: (0..capacity.next_power_of_two()).map(unused).collect(),
            senders: SenderCount::new(),
            desertion: WaitQueue::new(0, false, ()),
            receivers: AtomicUsize::new(receivers),
            tail: WaitQueue::new(0, false, ()),
        }
    }

    #[inline]
    fn slot(&self, number: u64) -> &WordLock<RingSlot<T>> {
        &self.slots[number as usize & (self.slots.len() - 1)]
    }

    /// The oldest value that has not been overwritten once `sent` values have been sent.
    #[inline]
    fn oldest(&self, sent: u64) -> u64 {
        sent.saturating_sub(self.slots.len() as u64)
    }

    /// Locks the slot of value `number`, if the value is in it.
    #[inline]
    fn find(&self, number: u64) -> Option<WordGuard<'_, RingSlot<T>>> {
        Some(self.slot(number).lock()).filter(|slot| slot.word == stamp(number))
    }

    #[inline]
    pub(super) fn receivers(&self) -> usize {
        self.receivers.load(Acquire)
    }

    /// Locks the tail and the slot that it points to.
    #[inline]
    fn lock_next(&self) -> (Locked<'_, ()>, WordGuard<'_, RingSlot<T>>) {
        loop {
            let tail = self.tail.lock();
            let slot = self.slot(tail.state().count());
            if let Some(slot) = slot.try_lock() {
                return (tail, slot);
            }
            drop(tail);
            drop(slot.lock());
        }
    }

    /// Returns the number of receivers, or the value if there is none.
    #[inline]
    pub(super) fn send(&self, value: T) -> Result<usize, T> {
        let (mut tail, mut slot) = self.lock_next();
        let receivers = self.receivers.load(Relaxed);
        if receivers == 0 {
            return Err(value);
        }
        let _overwritten = slot.value.replace(value);
        slot.unseen_by = receivers;
        slot.word = stamp(tail.state().count());
        tail.set(tail.state().plus(1));
        let mut wakes = WakeList::new();
        tail.dequeue_all(&mut wakes);
        drop((tail, slot));
        wakes.wake();
        Ok(receivers)
    }

    /// Clones value `next` and advances `next`, which also moves past any values that were missed.
    #[inline]
    pub(super) fn receive(&self, next: &mut u64) -> Result<T, TryRecvError>
    where
        T: Clone,
    {
        let mut worth_locking = self.slot(*next).load() == stamp(*next);
        loop {
            if let Some(slot) = worth_locking.then(|| self.find(*next)).flatten() {
                *next += 1;
                return Ok(SlotRead(Some(slot)).clone_value());
            }
            let tail = self.tail.state();
            if tail.count() == *next {
                return Err(if tail.flag() {
                    TryRecvError::Closed
                } else {
                    TryRecvError::Empty
                });
            }
            let oldest = self.oldest(tail.count());
            if oldest > *next {
                return Err(TryRecvError::Lagged(
                    oldest - std::mem::replace(next, oldest),
                ));
            }
            worth_locking = true;
        }
    }

    /// How many values in the ring some receiver has yet to see.
    pub(super) fn unseen(&self) -> usize {
        let sent = self.tail.state().count();
        // Receivers go in order, so the unseen values are the newest ones.
        let (mut low, mut high) = (self.oldest(sent), sent);
        while low < high {
            let middle = low.midpoint(high);
            if self.is_unseen(middle) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        (sent - low) as usize
    }

    pub(super) fn has_unseen(&self) -> bool {
        let Some(newest) = self.tail.state().count().checked_sub(1) else {
            return false;
        };
        // If the slot has been reused since, its value is newer still.
        self.slot(newest).lock().unseen_by > 0
    }

    fn is_unseen(&self, number: u64) -> bool {
        self.find(number).is_some_and(|slot| slot.unseen_by > 0)
    }

    /// Adds a receiver, and returns the number of the first value that it gets.
    pub(super) fn subscribe(&self) -> u64 {
        let tail = self.tail.lock();
        self.receivers
            .store(self.receivers.load(Relaxed) + 1, Release);
        tail.state().count()
    }

    /// Removes a receiver that has not seen value `next` or any after it.
    pub(super) fn unsubscribe(&self, next: u64) {
        let tail = self.tail.lock();
        let (sent, left) = (tail.state().count(), self.receivers.load(Relaxed) - 1);
        self.receivers.store(left, Release);
        drop(tail);

        let _tell_senders = OnDrop(|| {
            if left == 0 {
                self.desertion.lock().wake_all();
            }
        });
        let owed = next.max(self.oldest(sent))..sent;
        drop_each(owed.map(|number| self.find(number)?.mark_seen()));
    }
}

// SAFETY: it is always the same field.
unsafe impl<T> Channel for Ring<T> {
    #[inline]
    fn senders(&self) -> &SenderCount {
        &self.senders
    }

    fn abandon(&self) {
        self.tail.announce(|state| state.with_flag(true));
    }
}

/// A receiver's access to a slot, which counts as having seen the value even if `Clone` panics.
struct SlotRead<'a, T>(Option<WordGuard<'a, RingSlot<T>>>);

impl<T: Clone> SlotRead<'_, T> {
    #[inline]
    fn clone_value(self) -> T {
        let value = self.0.as_ref().and_then(|slot| slot.value.clone());
        value.expect("a value stays until every receiver has seen it")
    }
}

impl<T> Drop for SlotRead<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // The closure unlocks the slot before the value is dropped.
        drop(self.0.take().and_then(|mut slot| slot.mark_seen()));
    }
}
