//! One source's readiness, and the wakers that wait for it.
//!
//! # Readiness
//!
//! Two words, each a tick above a byte of flags:
//!
//! | Word | Tick | Flags | Written by |
//! |---|---|---|---|
//! | `reported` | counts events | what was ready at that tick, `HAD_PRIORITY` and `SHUT_DOWN` | the lock's holder |
//! | `cleared` | of the event that was used up | what has proved not ready since | anyone, unlocked |
//!
//! A source is ready for the flags of `reported`, less those of `cleared` if the ticks agree. A
//! task looks, makes its syscall, and if that would block, clears with the tick that it saw. An
//! event in between has a later tick, so the clear does not touch it and no edge is lost. The tick
//! has 56 bits and runs on from one source to the next, so it never repeats.
//!
//! Clearing is a load and a store, with no read-modify-write. Clears that race can therefore undo
//! each other, and an event can miss one. Both only leave a flag set, which costs a syscall that
//! would block and then clears it again.
//!
//! # Waiting
//!
//! A waker is stored only with the lock held, after looking at the readiness once more. An event
//! sets the readiness and takes the wakers with the lock held too. So either the waiter sees the
//! event or the event finds the waker.
//!
//! The `poll_*` methods have one [`WakerCell`] for each direction, where the latest caller wins. A
//! task that finds its own waker still there takes no lock: whoever removes it will wake it.
//! Futures queue in an intrusive list, any number of them (see [`Readiness`]).
//!
//! Wakers are cloned before the lock is taken and dropped after it is released.

#[cfg(all(test, unstall_loom))]
mod loom_readiness;
mod waiter;

use std::task::{Poll, Waker};

use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicU64;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use unstall_primitives::waker::WakerCell;

pub use self::waiter::Readiness;
use self::waiter::Waiters;
use crate::{Interest, Ready};

const TICK: u64 = 1 << 8;
const FLAGS: u64 = TICK - 1;
const SHUT_DOWN: u64 = 1 << 7;
/// Comes with `Ready::PRIORITY`. It is in no snapshot, and so is never cleared.
const HAD_PRIORITY: u64 = 1 << 6;

/// Which of a source's two wakers a `poll_*` method uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Reading, receiving and accepting.
    Read,
    /// Writing, sending and connecting.
    Write,
}

impl Direction {
    /// What this direction waits for.
    #[inline]
    pub fn interest(self) -> Interest {
        match self {
            Direction::Read => Interest::READABLE,
            Direction::Write => Interest::WRITABLE,
        }
    }

    #[inline]
    pub(crate) fn ready(self) -> Ready {
        Ready(self.interest().0)
    }
}

/// A source's readiness for some interest at one moment.
#[derive(Clone, Copy, Debug)]
pub struct ReadyEvent(u64);

impl ReadyEvent {
    /// The conditions that held.
    #[inline]
    pub fn ready(self) -> Ready {
        Ready(self.0 as u8) & Ready::ALL
    }

    /// The same moment, without the conditions in `ready`.
    #[inline]
    #[must_use]
    pub fn without(self, ready: Ready) -> ReadyEvent {
        ReadyEvent(self.0 & !u64::from(ready.0))
    }

    #[inline]
    pub(crate) fn is_shut_down(self) -> bool {
        self.0 & SHUT_DOWN != 0
    }

    #[inline]
    fn ends_wait(self) -> bool {
        self.0 & FLAGS != 0
    }
}

pub(crate) struct Slot {
    reported: AtomicU64,
    cleared: AtomicU64,
    /// By `Direction`. Changed only with `locked` held.
    pollers: [WakerCell; 2],
    locked: Mutex<SlotState>,
}

struct SlotState {
    /// The token of the source that has this slot, or had it last. An event for it while the slot
    /// is vacant finds no waker, and `occupy` clears it.
    token: usize,
    waiters: Waiters,
}

impl Slot {
    pub(crate) fn new() -> Self {
        Self {
            reported: AtomicU64::new(0),
            cleared: AtomicU64::new(0),
            pollers: [WakerCell::default(), WakerCell::default()],
            locked: Mutex::new(SlotState {
                token: 0,
                waiters: Waiters::default(),
            }),
        }
    }

    /// Starts afresh for a new source.
    pub(crate) fn occupy(&self, token: usize, assumed: Ready) {
        let mut locked = self.locked.lock();
        locked.token = token;
        let tick = self.current() & !FLAGS;
        self.cleared.store(tick, Relaxed);
        self.report(tick, assumed.0.into());
    }

    /// Removes every waker for the caller to drop, since one can keep the whole executor alive.
    pub(crate) fn vacate(&self) -> impl Sized + use<> {
        let mut locked = self.locked.lock();
        // SAFETY: the lock is held.
        let pollers = self.pollers.each_ref().map(|cell| unsafe { cell.take() });
        // Only futures that were leaked are still queued.
        let mut leaked = Vec::new();
        locked.waiters.take(Ready::ALL, &mut leaked);
        (pollers, leaked)
    }

    /// Records an event, unless it was meant for an earlier source.
    #[inline]
    pub(crate) fn deliver(&self, token: usize, ready: Ready, wakers: &mut Vec<Waker>) {
        let mut locked = self.locked.lock();
        if locked.token == token {
            self.report(self.current(), ready.0.into());
            self.take_wakers(&mut locked, ready, wakers);
        }
    }

    /// Ends every wait, now and later.
    pub(crate) fn shut_down(&self, wakers: &mut Vec<Waker>) {
        let mut locked = self.locked.lock();
        self.report(self.current(), SHUT_DOWN);
        self.take_wakers(&mut locked, Ready::ALL, wakers);
    }

    pub(crate) fn is_awaited(&self) -> bool {
        let locked = self.locked.lock();
        !locked.waiters.is_empty() || self.pollers.iter().any(WakerCell::is_set)
    }

    #[inline]
    pub(crate) fn snapshot(&self, interest: Interest) -> ReadyEvent {
        ReadyEvent(self.current() & !HAD_PRIORITY).without(Ready::ALL - interest.conditions())
    }

    /// It covers at least the events that a snapshot taken earlier by this thread did.
    #[inline]
    pub(crate) fn had_priority(&self) -> bool {
        self.reported.load(Relaxed) & HAD_PRIORITY != 0
    }

    /// How many events had come at `seen`, since the last one that was cleared.
    #[inline]
    pub(crate) fn events_since_clear(&self, seen: ReadyEvent) -> u64 {
        (seen.0 / TICK).saturating_sub(self.cleared.load(Relaxed) / TICK)
    }

    /// Withdraws the conditions in `used`, unless an event has come since it was taken.
    #[inline]
    pub(crate) fn clear(&self, used: ReadyEvent) {
        let used = used.0 & !SHUT_DOWN;
        let cleared = self.cleared.load(Relaxed);
        if same_tick(cleared, used) {
            self.cleared.store(cleared | used, Relaxed);
        } else if cleared < used {
            self.cleared.store(used, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn poll_ready(&self, direction: Direction, waker: &Waker) -> Poll<ReadyEvent> {
        let snapshot = self.snapshot(direction.interest());
        if snapshot.ends_wait() {
            Poll::Ready(snapshot)
        } else if self.pollers[direction as usize].holds(waker) {
            Poll::Pending
        } else {
            self.store_waker(direction, waker.clone())
        }
    }

    fn store_waker(&self, direction: Direction, waker: Waker) -> Poll<ReadyEvent> {
        let locked = self.locked.lock();
        let snapshot = self.snapshot(direction.interest());
        let (poll, spare) = if snapshot.ends_wait() {
            (Poll::Ready(snapshot), Some(waker))
        } else {
            // SAFETY: the lock is held.
            (Poll::Pending, unsafe {
                self.pollers[direction as usize].replace(waker)
            })
        };
        drop(locked);
        drop(spare);
        poll
    }

    /// The latest tick, and the flags that have not been cleared.
    #[inline]
    fn current(&self) -> u64 {
        // Pairs with the Release in `report`: the syscall that follows comes after that event.
        let reported = self.reported.load(Acquire);
        let cleared = self.cleared.load(Relaxed);
        if same_tick(reported, cleared) {
            reported & !(cleared & FLAGS)
        } else {
            reported
        }
    }

    /// Publishes `flags` on top of `current`, at the next tick. The lock must be held.
    #[inline]
    fn report(&self, current: u64, mut flags: u64) {
        if Ready(flags as u8).is_priority() {
            flags |= HAD_PRIORITY;
        }
        // Pairs with the Acquire in `current`.
        self.reported.store((current + TICK) | flags, Release);
    }

    #[inline]
    fn take_wakers(&self, locked: &mut SlotState, ready: Ready, wakers: &mut Vec<Waker>) {
        for direction in [Direction::Read, Direction::Write] {
            if ready.meets(direction.interest().conditions()) {
                // SAFETY: `locked` shows that the lock is held.
                if let Some(waker) = unsafe { self.pollers[direction as usize].take() } {
                    wakers.push(waker);
                }
            }
        }
        if !locked.waiters.is_empty() {
            locked.waiters.take(ready, wakers);
        }
    }
}

#[inline]
fn same_tick(a: u64, b: u64) -> bool {
    a ^ b <= FLAGS
}
