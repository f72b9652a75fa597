//! The first time that the running poll saw on the clock.
//!
//! It tells a deadline that passed during this poll from one that had passed before. Reading the
//! clock at the start of each poll would be exact, but costs more than a short poll does.

use std::cell::Cell;
use std::time::Instant;

std::thread_local! {
    static FIRST: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Forgets the reading of the last poll.
#[inline(always)]
pub fn begin_poll() {
    FIRST.set(None);
}

/// Records a reading of the clock, unless this poll has made one.
#[inline]
pub fn note(now: Instant) {
    if first().is_none() {
        FIRST.set(Some(now));
    }
}

/// The poll's first reading, which is no earlier than its start.
#[inline]
pub fn first() -> Option<Instant> {
    FIRST.get()
}
