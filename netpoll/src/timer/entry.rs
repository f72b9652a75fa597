//! The part of a timer that its queue links to.
//!
//! | Phase | In a wheel | Holds a waker | Who may write the entry |
//! |---|---|---|---|
//! | `Idle` | no | no | its owner |
//! | `Armed` | yes | no | whoever holds the queue's lock |
//! | `Awaited` | yes | yes | whoever holds the queue's lock |
//! | `Fired` | no | no | its owner |
//!
//! Only the owner puts an entry into a wheel or writes its waker. Another thread that takes it
//! out touches it for the last time with a Release store of the new phase, which pairs with the
//! Acquire in [`TimerEntry::state`]. So an owner that sees `Idle` or `Fired` may free it with no lock.

use std::mem::MaybeUninit;
use std::task::Waker;

use unstall_primitives::UnsafeCell;
use unstall_primitives::atomic::AtomicU64;
use unstall_primitives::atomic::Ordering::{Acquire, Release};
use unstall_primitives::list::{Linked, Links};

use super::tick::{self, Tick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TimerPhase {
    Idle,
    Armed,
    Awaited,
    Fired,
}

impl TimerPhase {
    #[inline]
    pub(super) fn is_linked(self) -> bool {
        matches!(self, Self::Armed | Self::Awaited)
    }
}

const PHASE_BITS: u32 = 2;
const DEADLINE_SHIFT: u32 = u64::BITS - tick::BITS;
/// How many slots of a wheel an entry can tell apart.
pub(super) const MAX_SLOTS: usize = 1 << (DEADLINE_SHIFT - PHASE_BITS);

/// All that an entry knows besides its waker. It is stored as one word.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimerState {
    pub(super) phase: TimerPhase,
    /// Where the entry is, while it is in a wheel.
    pub(super) slot: usize,
    pub(super) deadline: Tick,
}

impl TimerState {
    #[inline]
    pub(super) fn unlinked(phase: TimerPhase, deadline: Tick) -> Self {
        Self {
            phase,
            slot: 0,
            deadline,
        }
    }

    #[inline]
    fn pack(self) -> u64 {
        (self.deadline << DEADLINE_SHIFT) | ((self.slot as u64) << PHASE_BITS) | self.phase as u64
    }

    #[inline]
    fn unpack(word: u64) -> Self {
        Self {
            phase: match word % (1 << PHASE_BITS) {
                0 => TimerPhase::Idle,
                1 => TimerPhase::Armed,
                2 => TimerPhase::Awaited,
                _ => TimerPhase::Fired,
            },
            slot: (word >> PHASE_BITS) as usize % MAX_SLOTS,
            deadline: word >> DEADLINE_SHIFT,
        }
    }
}

pub(super) struct TimerEntry {
    links: Links<TimerEntry>,
    state: AtomicU64,
    /// Taking the waker leaves its bytes in place, so the owner may compare them without the lock.
    waker: UnsafeCell<MaybeUninit<Waker>>,
}

// SAFETY: the table above gives the waker one writer, and a `Waker` is `Send` and `Sync`.
unsafe impl Sync for TimerEntry {}

// SAFETY: it is always the same field.
unsafe impl Linked for TimerEntry {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl TimerEntry {
    #[inline]
    pub(super) fn new(deadline: Tick) -> Self {
        Self {
            links: Links::new(),
            state: AtomicU64::new(TimerState::unlinked(TimerPhase::Idle, deadline).pack()),
            waker: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    #[inline]
    pub(super) fn state(&self) -> TimerState {
        TimerState::unpack(self.state.load(Acquire))
    }

    /// The cell that [`set_state`] writes.
    #[inline]
    pub(super) fn word(&self) -> &AtomicU64 {
        &self.state
    }

    /// # Safety
    ///
    /// The caller is the owner, holds the queue's lock, and has taken any earlier waker.
    #[inline]
    pub(super) unsafe fn put_waker(&self, waker: Waker) {
        // SAFETY: other threads read the cell only under the lock.
        self.waker
            .with_mut(|cell| unsafe { cell.write(MaybeUninit::new(waker)) });
    }

    /// # Safety
    ///
    /// The caller holds the queue's lock, `phase` is the entry's, and the caller replaces the
    /// phase or the waker before unlocking.
    #[inline]
    pub(super) unsafe fn take_waker(&self, phase: TimerPhase) -> Option<Waker> {
        // SAFETY: in this phase the cell holds a waker, which the caller takes only once.
        let read = |cell: *const MaybeUninit<Waker>| unsafe { (*cell).assume_init_read() };
        (phase == TimerPhase::Awaited).then(|| self.waker.with(read))
    }

    /// Whether the last waker put here wakes the same task as `other`. If the queue has taken
    /// that waker meanwhile, it is waking that task.
    ///
    /// # Safety
    ///
    /// The caller is the owner, and has just seen the phase `Awaited`.
    #[inline]
    pub(super) unsafe fn will_wake(&self, other: &Waker) -> bool {
        // SAFETY: the bytes are initialized and only the caller writes them. `will_wake` compares
        // two addresses and follows neither.
        self.waker
            .with(|cell| unsafe { (*cell).assume_init_ref() }.will_wake(other))
    }
}

/// Stores an entry's state. It borrows only the word, because the owner may free the entry
/// before this returns, which a `&TimerEntry` argument would forbid.
#[inline]
pub(super) fn set_state(word: &AtomicU64, state: TimerState) {
    word.store(state.pack(), Release);
}
