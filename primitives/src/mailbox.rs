//! Where one thread sleeps until another hands it something.

use std::time::{Duration, Instant};

use crate::atomic::AtomicBool;
use crate::atomic::Ordering::Relaxed;
use crate::{Condvar, Mutex};

use crate::spin::Spinner;

/// Holds one item for one receiver.
#[derive(Debug)]
pub struct Mailbox<T> {
    /// A hint for a spinning receiver. The lock decides.
    full: AtomicBool,
    slot: Mutex<MailboxState<T>>,
    delivered: Condvar,
}

#[derive(Debug)]
struct MailboxState<T> {
    item: Option<T>,
    asleep_since: Option<Instant>,
    /// From the receiver's falling asleep to the delivery, without the time it takes to wake.
    gap: Option<Duration>,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self {
            full: AtomicBool::new(false),
            slot: Mutex::new(MailboxState {
                item: None,
                asleep_since: None,
                gap: None,
            }),
            delivered: Condvar::default(),
        }
    }
}

impl<T> Mailbox<T> {
    /// Delivers `item`. Unless items are interchangeable, the box must be empty.
    pub fn send(&self, item: T) {
        let mut slot = self.slot.lock();
        slot.item = Some(item);
        let gap = slot.asleep_since.take().map(|since| since.elapsed());
        slot.gap = gap;
        drop(slot);
        self.full.store(true, Relaxed);
        if gap.is_some() {
            self.delivered.notify_one();
        }
    }

    /// The item, if there is one.
    pub fn try_receive(&self) -> Option<T> {
        self.full.store(false, Relaxed);
        self.slot.lock().item.take()
    }

    /// Waits for an item. `None` means that the timeout passed.
    pub fn receive(&self, timeout: Option<Duration>) -> Option<T> {
        self.receive_eagerly(&mut Spinner::default(), timeout)
    }

    /// As [`receive`](Self::receive), but spins first when items have been coming fast.
    pub fn receive_eagerly(&self, spinner: &mut Spinner, timeout: Option<Duration>) -> Option<T> {
        if cfg!(unstall_loom) && timeout.is_some_and(|timeout| timeout <= Duration::from_secs(1)) {
            // loom has no clock. A tick passes once others have had a turn, and a longer wait never.
            crate::thread::yield_now();
            return self.try_receive();
        }
        let peek = || {
            self.full
                .load(Relaxed)
                .then(|| self.try_receive())
                .flatten()
        };
        if let Some(item) = spinner.spin(Duration::ZERO, peek) {
            return Some(item);
        }
        let mut slot = self.slot.lock();
        while slot.item.is_none() {
            let waited = slot.asleep_since.get_or_insert_with(Instant::now).elapsed();
            let left = timeout.map(|timeout| timeout.saturating_sub(waited));
            if left == Some(Duration::ZERO) {
                slot.asleep_since = None;
                return None;
            }
            slot = self.delivered.wait(slot, left);
        }
        self.full.store(false, Relaxed);
        if let Some(gap) = slot.gap.take() {
            spinner.slept(gap);
        }
        slot.item.take()
    }
}
