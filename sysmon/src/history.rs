//! Which polls are expected to stall.
//!
//! A task that stalled is expected to do so again. A new task has no record, and takes that of its type
//! of future at the same poll: if the third polls of such tasks stall, its third is expected to. A
//! server's connections share one type and are mostly healthy, so a task that I/O has woken is judged
//! on its own record alone.

use crate::Stall;
use crate::tuning::{EVIDENCE, MAX_TYPE_SCORE};

/// The most polls that a task counts. It is no longer new then.
const MAX_POLLS: u8 = 15;

/// What is remembered of one task. It is kept packed, since every poll updates it.
///
/// From the low end, two bits hold its last stall, two the short polls that have followed, until
/// they clear it, and four its polls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History(u8);

impl History {
    /// Whether its polls count for its type, and take their type's record.
    #[inline]
    pub fn is_new(self) -> bool {
        self.stall().is_none() && self.polls() < MAX_POLLS
    }

    /// How many polls a new task has had.
    #[inline]
    pub fn polls(self) -> u8 {
        self.0 >> 4
    }

    #[inline]
    fn stall(self) -> Option<Stall> {
        stall_from_bits(self.0)
    }

    /// How its next poll is expected to stall. `of_type` is asked only for a new task.
    #[inline]
    pub fn expects(self, of_type: impl FnOnce() -> TypeRecord) -> Option<Stall> {
        match self.is_new() {
            true => of_type().expects(),
            false => self.stall(),
        }
    }

    /// After a poll, which stalled or was short.
    #[inline]
    #[must_use]
    pub fn after(self, outcome: Option<Stall>) -> Self {
        let short_polls = (self.0 >> 2 & 3) + 1;
        let record = match outcome {
            None if self.stall().is_some() && short_polls < EVIDENCE => {
                short_polls << 2 | self.0 & 3
            }
            _ => stall_to_bits(outcome),
        };
        Self((self.polls() + 1).min(MAX_POLLS) << 4 | record)
    }

    /// After a wake by I/O.
    #[inline]
    #[must_use]
    pub fn woken_by_io(self) -> Self {
        Self(self.0 | MAX_POLLS << 4)
    }

    /// Fits a byte. The default is zero.
    #[inline]
    pub fn to_bits(self) -> u8 {
        self.0
    }

    /// Undoes [`to_bits`](Self::to_bits).
    #[inline]
    pub fn from_bits(bits: u8) -> Self {
        Self(bits)
    }
}

/// What is remembered of the new tasks of one type. The score rises with each stall and falls with
/// each short poll, so it stays high only while most of them stall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeRecord {
    stall: Option<Stall>,
    score: u8,
}

impl TypeRecord {
    /// How the next poll of a new task is expected to stall.
    #[inline]
    pub fn expects(self) -> Option<Stall> {
        self.stall.filter(|_| self.score >= EVIDENCE)
    }

    /// After a poll of a new task.
    #[inline]
    #[must_use]
    pub fn after(self, outcome: Option<Stall>) -> Self {
        let (stall, score) = match (self.stall, outcome) {
            (_, None) if self.score <= 1 => (None, 0),
            (stall, None) => (stall, self.score - 1),
            // Whoever holds the lock may be seen asleep for another reason.
            (Some(Stall::Locked), Some(Stall::Blocked)) => (self.stall, self.score + 1),
            (_, stall) => (stall, self.score + 1),
        };
        Self {
            stall,
            score: score.min(MAX_TYPE_SCORE),
        }
    }

    /// Fits a byte. The default is zero.
    #[inline]
    pub fn to_bits(self) -> u8 {
        self.score << 2 | stall_to_bits(self.stall)
    }

    /// Undoes [`to_bits`](Self::to_bits).
    #[inline]
    pub fn from_bits(bits: u8) -> Self {
        Self {
            stall: stall_from_bits(bits),
            score: bits >> 2,
        }
    }
}

/// Two bits, which are zero for `None`.
#[inline]
pub fn stall_to_bits(stall: Option<Stall>) -> u8 {
    stall.map_or(0, |stall| stall as u8 + 1)
}

/// Reads the low two bits.
#[inline]
pub fn stall_from_bits(bits: u8) -> Option<Stall> {
    match bits & 3 {
        0 => None,
        1 => Some(Stall::Blocked),
        2 => Some(Stall::Locked),
        _ => Some(Stall::Long),
    }
}
