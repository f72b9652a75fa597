//! Which directions the kernel is watching for a source.
//!
//! An event for a direction that is ready already wakes a thread for nothing. So the events of a
//! direction can be suspended, for as long as the source counts as ready for it:
//!
//! | To suspend | To clear a snapshot |
//! |---|---|
//! | lock; tell the kernel; set the flag | if the flag is set: lock; tell the kernel; unset it |
//! | report the direction as ready, at a new tick | clear |
//!
//! A snapshot from before that report clears nothing. One from after it comes with the flag,
//! through the Release and Acquire on the slot's word, so events are resumed before the readiness
//! is cleared. The kernel then makes an event if the source became ready while they were suspended.

use std::io;
use std::task::Waker;

use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicU8;
use unstall_primitives::atomic::Ordering::Relaxed;

use crate::slot::{ReadyEvent, Slot};
use crate::{Direction, Interest, Ready};

pub(crate) struct Subscription {
    wanted: Interest,
    /// `READABLE` and `WRITABLE`, as in a `Ready`. Written with `changing` locked.
    suspended: AtomicU8,
    /// Keeps the kernel's setting in step with `suspended`.
    changing: Mutex<()>,
}

impl Subscription {
    /// The source must start out ready for `suspended`.
    pub(crate) fn new(wanted: Interest, suspended: Ready) -> Self {
        Self {
            wanted,
            suspended: AtomicU8::new(suspended.0),
            changing: Mutex::new(()),
        }
    }

    /// What the kernel is to report.
    pub(crate) fn interest(&self) -> Interest {
        self.without(self.suspended())
    }

    #[inline]
    pub(crate) fn is_suspended(&self, direction: Direction) -> bool {
        self.suspended().meets(direction.ready())
    }

    pub(crate) fn suspend(
        &self,
        direction: Direction,
        (slot, token): (&Slot, usize),
        wakers: &mut Vec<Waker>,
        tell_kernel: impl FnOnce(Interest) -> io::Result<()>,
    ) -> io::Result<()> {
        self.change(|suspended| suspended | direction.ready(), tell_kernel)?;
        slot.deliver(token, direction.ready(), wakers);
        Ok(())
    }

    /// Must succeed before `used` is cleared.
    #[inline]
    pub(crate) fn resume(
        &self,
        used: ReadyEvent,
        tell_kernel: impl FnOnce(Interest) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.suspended().meets(used.ready()) {
            return Ok(());
        }
        self.change(|suspended| suspended - used.ready(), tell_kernel)
    }

    #[cold]
    fn change(
        &self,
        update: impl FnOnce(Ready) -> Ready,
        tell_kernel: impl FnOnce(Interest) -> io::Result<()>,
    ) -> io::Result<()> {
        let _changing = self.changing.lock();
        let suspended = update(self.suspended());
        tell_kernel(self.without(suspended))?;
        self.suspended.store(suspended.0, Relaxed);
        Ok(())
    }

    #[inline]
    fn suspended(&self) -> Ready {
        Ready(self.suspended.load(Relaxed))
    }

    /// An interest cannot be empty, so the rarest kind of event stands in for none.
    fn without(&self, suspended: Ready) -> Interest {
        self.wanted
            .remove(Interest(suspended.0))
            .unwrap_or(Interest::PRIORITY)
    }
}
