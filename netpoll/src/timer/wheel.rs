//! A hierarchical timing wheel. It has no clock and no lock: time is an argument.
//!
//! Read a tick as digits in base 64. An entry sits at the level of the highest digit in which its
//! deadline differs from `position`, in the slot named by that digit. So each level's entries are
//! all due before the next level's, and nothing wraps around. When `position` enters a slot, its
//! entries fire or move down.

use std::ptr::NonNull;
use std::task::Waker;

use unstall_primitives::list::List;

use super::entry::{self, TimerEntry, TimerPhase, TimerState, set_state};
use super::tick::{self, NEVER, Tick};

const DIGIT_BITS: u32 = 6;
const WIDTH: usize = 1 << DIGIT_BITS;
const LEVELS: usize = tick::BITS.div_ceil(DIGIT_BITS) as usize;
const SLOTS: usize = LEVELS * WIDTH;
const _: () = assert!(SLOTS <= entry::MAX_SLOTS);

struct Bucket {
    entries: List<TimerEntry>,
    /// No entry here is due before this. It saves waking up just to move entries down.
    earliest: Tick,
}

pub(super) struct Wheel {
    position: Tick,
    len: usize,
    /// The slot that `position` has entered, while it still has entries.
    draining: Option<usize>,
    /// For each level, a bit for each slot that has entries.
    occupied: [u64; LEVELS],
    slots: [Bucket; SLOTS],
}

impl Wheel {
    pub(super) fn new() -> Self {
        const EMPTY: Bucket = Bucket {
            entries: List::new(),
            earliest: NEVER,
        };
        Self {
            position: 0,
            len: 0,
            draining: None,
            occupied: [0; LEVELS],
            slots: [EMPTY; SLOTS],
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the wheel has advanced as far as `deadline`.
    #[inline]
    pub(super) fn has_reached(&self, deadline: Tick) -> bool {
        deadline <= self.position
    }

    /// No entry is due before this.
    pub(super) fn earliest(&self) -> Tick {
        match self.draining {
            Some(_) => self.position,
            None => self.first().map_or(NEVER, |slot| self.slots[slot].earliest),
        }
    }

    /// Links `entry` and gives it `phase` and `deadline`, which the wheel must not have reached.
    ///
    /// # Safety
    ///
    /// `entry` is in no wheel, holds a waker if `phase` says so, and stays valid and unmoved
    /// until it is removed or seen in an unlinked phase.
    #[inline]
    pub(super) unsafe fn insert(&mut self, entry: &TimerEntry, phase: TimerPhase, deadline: Tick) {
        debug_assert!(phase.is_linked() && !self.has_reached(deadline));
        let level = ((deadline ^ self.position) | 1).ilog2() / DIGIT_BITS;
        let digit = (deadline >> (level * DIGIT_BITS)) as usize % WIDTH;
        let slot = level as usize * WIDTH + digit;
        let state = TimerState {
            phase,
            slot,
            deadline,
        };
        set_state(entry.word(), state);
        self.occupied[level as usize] |= 1 << digit;
        self.len += 1;
        let slot = &mut self.slots[slot];
        slot.earliest = slot.earliest.min(deadline);
        // SAFETY: the caller vouches for the entry.
        unsafe { slot.entries.push_back(NonNull::from(entry)) };
    }

    /// Unlinks `entry`. The caller gives it its next state.
    ///
    /// # Safety
    ///
    /// `entry` is in slot `index` of this wheel.
    #[inline]
    pub(super) unsafe fn remove(&mut self, entry: &TimerEntry, index: usize) {
        let slot = &mut self.slots[index];
        // SAFETY: the caller says that it is in this list.
        unsafe { slot.entries.remove(NonNull::from(entry)) };
        self.len -= 1;
        if slot.entries.is_empty() {
            slot.earliest = NEVER;
            self.occupied[index / WIDTH] &= !(1 << (index % WIDTH));
            self.draining.take_if(|draining| *draining == index);
        }
    }

    /// Advances towards `now`, in order of deadline. Each entry that is due leaves in the phase
    /// `outcome`, and its waker goes to `wakers`. Stops early after handling `limit` entries.
    /// Returns how many it removed.
    pub(super) fn turn(
        &mut self,
        now: Tick,
        limit: usize,
        outcome: TimerPhase,
        wakers: &mut Vec<Waker>,
    ) -> usize {
        let before = self.len;
        for _ in 0..limit {
            let Some(front) = self.next_to_drain(now) else {
                break;
            };
            // SAFETY: a linked entry is valid until the store that gives it an unlinked phase,
            // which is its last use here. `&mut self` stands for the queue's lock.
            unsafe {
                let entry = front.as_ref();
                let state = entry.state();
                self.remove(entry, state.slot);
                if self.has_reached(state.deadline) {
                    wakers.extend(entry.take_waker(state.phase));
                    set_state(entry.word(), TimerState::unlinked(outcome, state.deadline));
                } else {
                    self.insert(entry, state.phase, state.deadline);
                }
            }
        }
        before - self.len
    }

    /// The next entry to fire or move down, entering another slot if `now` allows.
    #[inline]
    fn next_to_drain(&mut self, now: Tick) -> Option<NonNull<TimerEntry>> {
        if self.draining.is_none() {
            let first = self.first()?;
            let earliest = self.slots[first].earliest;
            if earliest > now {
                return None;
            }
            // `earliest` lies within the slot, so every other entry keeps its level.
            self.position = earliest;
            self.draining = Some(first);
        }
        self.slots[self.draining?].entries.front()
    }

    fn first(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        Some(level * WIDTH + self.occupied[level].trailing_zeros() as usize)
    }
}
