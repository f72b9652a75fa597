//! One P's timers: a wheel under a lock, and its share of the alarm protocol.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use unstall_primitives::WordLock;
use unstall_primitives::atomic::AtomicU64;
use unstall_primitives::atomic::Ordering::Relaxed;

use super::TimerShared;
use super::entry::{TimerEntry, TimerPhase, TimerState, set_state};
use super::tick::{self, NEVER, Tick};
use super::wheel::Wheel;

/// How many entries are fired or moved in one hold of the lock.
const BATCH: usize = if cfg!(unstall_loom) { 2 } else { 512 };

/// The timers of one P. Any thread may arm, cancel and fire them.
#[repr(align(128))]
pub struct TimerQueue {
    /// No timer here is due before this, and it is `NEVER` if there is none. Written under the
    /// lock. After a stale read, the alarm still fires the timer.
    earliest: AtomicU64,
    /// See the `alarm` module. Written under the lock.
    promised: AtomicU64,
    shared: Arc<TimerShared>,
    locked: WordLock<QueueState>,
}

struct QueueState {
    closed: bool,
    wheel: Wheel,
}

/// What became of an entry that was to be armed.
pub(super) enum Arming {
    Linked,
    /// Its deadline has come. This is the waker that it would have kept.
    Due(Option<Waker>),
    /// The executor has shut down. This is the waker that it would have kept.
    Closed(Option<Waker>),
}

impl TimerQueue {
    pub(super) fn new(shared: Arc<TimerShared>) -> Self {
        Self {
            earliest: AtomicU64::new(NEVER),
            promised: AtomicU64::new(NEVER),
            shared,
            locked: WordLock::new(
                0,
                QueueState {
                    closed: false,
                    wheel: Wheel::new(),
                },
            ),
        }
    }

    /// The time on the executor's clock.
    #[inline]
    pub fn now(&self) -> Instant {
        self.shared.clock.now()
    }

    /// The tick for a timer of `length` that starts now.
    #[inline]
    pub(super) fn tick_after(&self, length: Duration) -> Tick {
        let end = self.shared.clock.read().since_origin.saturating_add(length);
        tick::coarsen(tick::ceil(end), tick::floor(length))
    }

    /// The tick for a timer that ends at `deadline`, and runs for `length` if that is known.
    #[inline]
    pub(super) fn tick_at(&self, deadline: Instant, length: Option<Duration>) -> Tick {
        let clock = &self.shared.clock;
        let end = tick::ceil(clock.since_origin(deadline));
        let length = match length {
            Some(length) => tick::floor(length),
            // The promised tick is still to come, or about to be renewed, so a deadline long
            // after it is far away, and the clock need not be read to know it.
            None if end.saturating_sub(self.promised()) >= tick::LONG => tick::LONG,
            None => end.saturating_sub(clock.read().due()),
        };
        tick::coarsen(end, length)
    }

    /// Links or moves `entry` so that it fires at `deadline`. It keeps its waker unless given one.
    ///
    /// # Safety
    ///
    /// The caller owns `entry`, uses it with no other queue, keeps it in place, and calls
    /// [`cancel`](Self::cancel) before freeing it.
    #[inline]
    pub(super) unsafe fn arm(
        &self,
        entry: &TimerEntry,
        deadline: Tick,
        waker: Option<Waker>,
        may_be_due: bool,
    ) -> Arming {
        // The clock is read only for the earliest timer. Any other that is overdue is behind one
        // that the next turn of the wheel will find.
        let clock = &self.shared.clock;
        let overdue = (may_be_due && deadline < self.earliest() || clock.is_paused())
            && deadline <= clock.read().due();

        let mut replaced = None;
        let (mut must_ring, mut is_first) = (false, false);
        let arming = self.locked.with(|QueueState { closed, wheel }| {
            // SAFETY: the lock is held, and each path below gives the entry a new state.
            let kept = unsafe { unlink(wheel, entry) };
            let waker = if waker.is_some() {
                replaced = kept;
                waker
            } else {
                kept
            };
            if *closed {
                set_state(
                    entry.word(),
                    TimerState::unlinked(TimerPhase::Idle, deadline),
                );
                return Arming::Closed(waker);
            }
            if overdue || wheel.has_reached(deadline) {
                set_state(
                    entry.word(),
                    TimerState::unlinked(TimerPhase::Fired, deadline),
                );
                self.note_if_empty(wheel);
                return Arming::Due(waker);
            }
            // SAFETY: the caller owns the entry and keeps it valid. It is unlinked, has no waker,
            // and the lock is held.
            unsafe {
                let phase = waker.map_or(TimerPhase::Armed, |waker| {
                    entry.put_waker(waker);
                    TimerPhase::Awaited
                });
                wheel.insert(entry, phase, deadline);
            }
            is_first = self.earliest() == NEVER;
            self.earliest.store(self.earliest().min(deadline), Relaxed);
            must_ring = deadline < self.promised();
            if must_ring {
                self.promised.store(deadline, Relaxed);
            }
            Arming::Linked
        });
        if must_ring {
            self.shared.alarm.fire_by(deadline, clock);
        }
        if is_first && clock.is_paused() {
            // An executor that found no timer to advance its clock to may have gone to sleep.
            self.shared.alarm.driver.wake();
        }
        drop(replaced);
        arming
    }

    /// Takes `entry` out of the wheel, if it is still there, for it to be freed.
    ///
    /// # Safety
    ///
    /// The caller owns `entry`, has used it with no other queue, and does not use it again.
    #[inline]
    pub(super) unsafe fn cancel(&self, entry: &TimerEntry) -> Option<Waker> {
        self.locked.with(|QueueState { wheel, .. }| {
            // SAFETY: the lock is held, and nobody looks at the entry's state again.
            let waker = unsafe { unlink(wheel, entry) };
            self.note_if_empty(wheel);
            waker
        })
    }

    #[inline]
    fn note_if_empty(&self, wheel: &Wheel) {
        if wheel.is_empty() {
            self.earliest.store(NEVER, Relaxed);
        }
    }

    #[inline]
    pub(super) fn earliest(&self) -> Tick {
        self.earliest.load(Relaxed)
    }

    #[inline]
    pub(super) fn promised(&self) -> Tick {
        self.promised.load(Relaxed)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.locked.with(|locked| locked.wheel.is_empty())
    }

    /// Fires one batch of the timers that are due at `now`, and returns how many.
    pub(super) fn fire(&self, now: Tick, wakers: &mut Vec<Waker>) -> usize {
        self.turn(now, wakers, |_| {})
    }

    /// Fires one batch if the promised tick has come, and returns the new promised tick.
    /// The caller must set the alarm for it.
    pub(super) fn sweep(&self, now: Tick, wakers: &mut Vec<Waker>) -> Tick {
        let mut promise = self.promised();
        if promise <= now {
            self.turn(now, wakers, |earliest| {
                promise = earliest;
                self.promised.store(earliest, Relaxed);
            });
        }
        promise
    }

    fn turn(&self, now: Tick, wakers: &mut Vec<Waker>, then: impl FnOnce(Tick)) -> usize {
        wakers.reserve(BATCH);
        self.locked.with(|QueueState { wheel, .. }| {
            let fired = wheel.turn(now, BATCH, TimerPhase::Fired, wakers);
            let earliest = wheel.earliest();
            self.earliest.store(earliest, Relaxed);
            then(earliest);
            fired
        })
    }

    /// Refuses timers from now on, and disarms those that are set.
    pub(super) fn close(&self, wakers: &mut Vec<Waker>) {
        self.locked.with(|QueueState { closed, wheel }| {
            *closed = true;
            wheel.turn(NEVER, usize::MAX, TimerPhase::Idle, wakers);
            self.earliest.store(NEVER, Relaxed);
            self.promised.store(NEVER, Relaxed);
        });
    }
}

/// Takes `entry` out of `wheel` if it is there, and returns its waker.
///
/// # Safety
///
/// `entry` is in no other wheel, and its state is replaced before anyone reads it again.
#[inline]
unsafe fn unlink(wheel: &mut Wheel, entry: &TimerEntry) -> Option<Waker> {
    let TimerState { phase, slot, .. } = entry.state();
    if !phase.is_linked() {
        return None;
    }
    // SAFETY: a linked entry's state names its slot, and `&mut Wheel` stands for the lock.
    unsafe {
        wheel.remove(entry, slot);
        entry.take_waker(phase)
    }
}

impl fmt::Debug for TimerQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerQueue").finish_non_exhaustive()
    }
}
