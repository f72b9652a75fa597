//! Waits for the kernel's events and turns them into wakers. It wakes nothing itself.

mod event;
mod soft_alarm;
mod standby;

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

use self::event::AutoResetEvent;
use self::soft_alarm::{NEVER, Nanos, SoftAlarm};
pub use self::standby::Standby;
use crate::source::shutdown_error;
use crate::sys::{self, Selector};
use crate::table::{SlotRef, Table};
use crate::{Interest, Ready};

/// A buffer that carries one batch from [`Poller::wait`] to [`Poller::dispatch`].
pub struct Events {
    batch: Vec<sys::Event>,
    signals: Signals,
}

impl Events {
    /// A buffer for `capacity` events. It holds at least one and at most about a million.
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            batch: Vec::with_capacity(capacity.clamp(1, 1 << 20)),
            signals: Signals::default(),
        }
    }

    /// The number of events that wait to be dispatched.
    #[inline]
    pub fn len(&self) -> usize {
        self.batch.len() + usize::from(self.signals.notified) + usize::from(self.signals.alarm)
    }

    /// Whether there is nothing to dispatch.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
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
    /// `None` without I/O, and after shutdown. Each syscall holds the read lock, so that no
    /// descriptor is closed and its number reused under it.
    selector: RwLock<Option<Selector>>,
    /// Stands in for the selector of a poller without I/O.
    event: AutoResetEvent,
    table: Table,
    /// Tells a call of `notify` from a wake-up that only asks a sleeper to plan again.
    notified: AtomicBool,
    origin: Instant,
    soft_alarm: Mutex<SoftAlarm>,
    /// A copy of the soft alarm's deadline, for threads that are not going to sleep.
    soft_deadline: AtomicU64,
    /// Set for good once the selector has failed to set the alarm.
    alarm_is_soft: AtomicBool,
    standby: standby::StandbyState,
    sources_failed: AtomicBool,
    closing: AtomicBool,
}

impl Poller {
    /// Opens a poller, which takes two descriptors, and a third for its alarm if it can.
    pub fn new() -> io::Result<Arc<Poller>> {
        Ok(Self::with(Some(Selector::new()?)))
    }

    /// A poller that holds no descriptor, and refuses every source.
    pub fn without_io() -> Arc<Poller> {
        Self::with(None)
    }

    fn with(selector: Option<Selector>) -> Arc<Poller> {
        Arc::new(Poller {
            selector: RwLock::new(selector),
            event: AutoResetEvent::default(),
            table: Table::default(),
            notified: AtomicBool::new(false),
            origin: Instant::now(),
            soft_alarm: Mutex::new(SoftAlarm::new()),
            soft_deadline: AtomicU64::new(NEVER),
            alarm_is_soft: AtomicBool::new(false),
            standby: standby::StandbyState::default(),
            sources_failed: AtomicBool::new(false),
            closing: AtomicBool::new(false),
        })
    }

    /// Waits for a batch, or for `timeout`, which may be rounded up to a millisecond. Each event
    /// goes to one of the waiting threads, which has to [`dispatch`](Self::dispatch) it.
    ///
    /// The batch is empty after shutdown. If `events` still holds a batch, that is kept and the
    /// call returns at once, since a dropped edge never recurs.
    #[inline]
    pub fn wait(&self, events: &mut Events, timeout: Option<Duration>) {
        if !events.is_empty() {
            return;
        }
        if timeout != Some(Duration::ZERO) {
            return self.sleep(events, timeout);
        }
        let woken = self.collect(events, timeout);
        events.signals.alarm |= self.take_soft_alarm();
        if woken {
            self.cover(self.soft_alarm());
        }
    }

    fn sleep(&self, events: &mut Events, timeout: Option<Duration>) {
        let end = self.time_after(timeout);
        let (mut alarm, mut now) = (self.soft_alarm(), self.now());
        let mut backup_woken_early = false;
        loop {
            let sleeper = alarm.enter(now, backup_woken_early);
            let until = if alarm.deadline() <= now {
                now
            } else {
                sleeper.until
            };
            drop(alarm);
            self.collect(events, between(now, until.min(end)));
            (alarm, now) = (self.soft_alarm(), self.now());
            backup_woken_early = alarm.leave(sleeper) && now < sleeper.until;
            events.signals.alarm |= self.take_due(&mut alarm, now);
            if !events.is_empty() || now >= end || self.closing.load(Relaxed) {
                return self.cover(alarm);
            }
        }
    }

    /// One wait in the kernel. Returns whether [`wake`](Self::wake) ended it.
    #[inline]
    fn collect(&self, events: &mut Events, timeout: Option<Duration>) -> bool {
        let Events { batch, signals } = events;
        let mut woken = false;
        let waited = self.with_selector(|selector| selector.wait(batch, timeout));
        if waited.is_none() && !self.closing.load(Relaxed) {
            woken = self.event.wait(timeout);
        }
        batch.retain(|event| {
            match event.token() {
                sys::NOTIFY => woken = true,
                sys::ALARM => signals.alarm = true,
                _ => return true,
            }
            false
        });
        signals.notified = woken && self.notified.swap(false, SeqCst);
        woken
    }

    /// Empties `events` into their sources, and appends the wakers that waited for them.
    #[inline]
    pub fn dispatch(&self, events: &mut Events, wakers: &mut Vec<Waker>) -> Signals {
        if !events.batch.is_empty() {
            let slots = self.table.slots();
            for event in events.batch.drain(..) {
                slots.deliver(event.token(), event.ready(), wakers);
            }
        }
        mem::take(&mut events.signals)
    }

    /// Ends one wait, or the next one if nobody is waiting. Calls that come close together may
    /// end only one between them.
    pub fn notify(&self) {
        // A swap, so that whoever takes the flag sees what every caller did before.
        self.notified.swap(true, SeqCst);
        self.wake();
    }

    /// Wakes one sleeper, or else the next thread that collects.
    fn wake(&self) {
        if self.with_selector(Selector::notify).is_none() {
            self.event.wake();
            self.show_ring_to_standby();
        }
    }

    /// Ends one wait when `after` has passed. This replaces the earlier setting, and also an
    /// expiry that no wait has collected yet. Calls must not overlap.
    ///
    /// Without a timerfd it may be 20 ms late if the thread that was to wake for it has left the
    /// poller and stays away.
    pub fn set_alarm(&self, after: Duration) {
        if !self.alarm_is_soft.load(Relaxed) {
            if self.with_selector(|selector| selector.set_alarm(after)) == Some(true) {
                return;
            }
            self.alarm_is_soft.store(true, Relaxed);
        }
        if self.closing.load(Relaxed) {
            return;
        }
        let (mut alarm, now) = (self.soft_alarm(), self.now());
        alarm.set(now, now.saturating_add(nanos(after)));
        self.soft_deadline.store(alarm.deadline(), Relaxed);
        let standby_in_time = alarm.is_standby_in_time();
        self.cover(alarm);
        if !standby_in_time {
            self.notify_standby();
        }
    }

    /// Collects the alarm if it is due and has no timerfd to announce it. Otherwise costs one load.
    #[inline]
    pub(crate) fn take_soft_alarm(&self) -> bool {
        let deadline = self.soft_deadline.load(Relaxed);
        deadline != NEVER
            && deadline <= self.now()
            && self.take_due(&mut self.soft_alarm(), self.now())
    }

    fn take_due(&self, alarm: &mut SoftAlarm, now: Nanos) -> bool {
        let due = alarm.take_due(now);
        if due {
            self.soft_deadline.store(NEVER, Relaxed);
        }
        due
    }

    /// Unlocks `alarm`, and wakes a sleeper if they would all sleep too long.
    fn cover(&self, alarm: MutexGuard<'_, SoftAlarm>) {
        let covered = alarm.is_covered();
        drop(alarm);
        if !covered {
            self.wake();
        }
    }

    fn soft_alarm(&self) -> MutexGuard<'_, SoftAlarm> {
        self.soft_alarm
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Nanos {
        nanos(self.origin.elapsed())
    }

    fn time_after(&self, timeout: Option<Duration>) -> Nanos {
        timeout.map_or(NEVER, |timeout| self.now().saturating_add(nanos(timeout)))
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

    /// Frees memory that closed sources have left behind, a bounded amount at a time. True if more
    /// is left.
    pub fn shrink(&self) -> bool {
        self.table.shrink()
    }

    /// Fails every source from now on, and appends all their wakers. Waits go on working.
    pub fn fail_sources(&self, wakers: &mut Vec<Waker>) {
        // `register` reads this after it has taken its slot's lock. So a slot that is occupied
        // after the visit below is given up again.
        self.sources_failed.store(true, Relaxed);
        for slot in self.table.slots().iter() {
            slot.shut_down(wakers);
        }
    }

    /// As [`fail_sources`](Self::fail_sources), and closes the descriptors.
    ///
    /// No thread may be left in a [`wait`](Self::wait) that would not end by itself.
    pub fn shutdown(&self, wakers: &mut Vec<Waker>) {
        self.closing.store(true, SeqCst);
        self.notify_standby();
        *self
            .selector
            .write()
            .unwrap_or_else(PoisonError::into_inner) = None;
        self.fail_sources(wakers);
    }

    pub(crate) fn register(
        &self,
        fd: RawFd,
        interest: Interest,
        assumed: Ready,
    ) -> io::Result<SlotRef> {
        let registered = self.with_selector(|selector| {
            let slot_ref = self.table.allocate(assumed)?;
            let added = if self.sources_failed.load(Relaxed) {
                Err(shutdown_error())
            } else {
                selector.add(fd, slot_ref.token(), interest)
            };
            match added {
                Ok(()) => Ok(slot_ref),
                Err(error) => {
                    // SAFETY: the `SlotRef` is from this table and goes no further.
                    unsafe { self.release(&slot_ref) };
                    Err(error)
                }
            }
        });
        registered.unwrap_or_else(|| Err(shutdown_error()))
    }

    pub(crate) fn reregister(
        &self,
        fd: RawFd,
        slot_ref: &SlotRef,
        interest: Interest,
    ) -> io::Result<()> {
        self.with_selector(|selector| selector.modify(fd, slot_ref.token(), interest))
            .unwrap_or_else(|| Err(shutdown_error()))
    }

    pub(crate) fn deregister(&self, fd: RawFd) {
        // It fails only if `fd` was closed by someone else, which leaves nothing to do.
        let _ = self.with_selector(|selector| selector.remove(fd));
    }

    /// # Safety
    ///
    /// `slot_ref` must come from this poller, and must not be used again.
    pub(crate) unsafe fn release(&self, slot_ref: &SlotRef) {
        // SAFETY: the caller's promise.
        unsafe { self.table.release(slot_ref) }
    }

    #[inline]
    fn with_selector<R>(&self, call: impl FnOnce(&Selector) -> R) -> Option<R> {
        let selector = self.selector.read().unwrap_or_else(PoisonError::into_inner);
        selector.as_ref().map(call)
    }
}

fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

/// The timeout that ends at `until`.
fn between(now: Nanos, until: Nanos) -> Option<Duration> {
    (until != NEVER).then(|| Duration::from_nanos(until.saturating_sub(now)))
}

impl fmt::Debug for Poller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poller").finish_non_exhaustive()
    }
}
