//! Time as timers count it: ticks of 1/64 ms since the clock's origin.

use std::time::Duration;

/// A point in time, in ticks.
pub(super) type Tick = u64;

/// Later than every deadline.
pub(super) const NEVER: Tick = Tick::MAX;
pub(super) const PER_MILLI: Tick = 64;
const PER_SECOND: Tick = 1000 * PER_MILLI;
const NANOS: u32 = 1_000_000 / PER_MILLI as u32;

/// How many bits a deadline needs.
pub(super) const BITS: u32 = 52;
/// Some 2,200 years, where later deadlines are cut off. Whole, so rounding up cannot pass it.
const LAST: Tick = (1 << BITS) - PER_MILLI;

/// A timer may be late by up to this fraction of its length, and by a millisecond at most.
const SLACK_DIVISOR: Tick = 16;
/// The length from which timers get the whole millisecond of slack.
pub(super) const LONG: Tick = SLACK_DIVISOR * PER_MILLI;

#[inline]
fn from_parts(seconds: u64, ticks: u32) -> Tick {
    (seconds.min(LAST / PER_SECOND + 1) * PER_SECOND + Tick::from(ticks)).min(LAST)
}

/// The last tick that is not after `time`.
#[inline]
pub(super) fn floor(time: Duration) -> Tick {
    from_parts(time.as_secs(), time.subsec_nanos() / NANOS)
}

/// The first tick that is not before `time`.
#[inline]
pub(super) fn ceil(time: Duration) -> Tick {
    from_parts(time.as_secs(), time.subsec_nanos().div_ceil(NANOS))
}

pub(super) fn to_duration(tick: Tick) -> Duration {
    Duration::new(tick / PER_SECOND, (tick % PER_SECOND) as u32 * NANOS)
}

/// Rounds up the deadline of a timer that runs for `length`, so that timers which need no
/// precision share their wake-ups. It never passes the next whole millisecond.
#[inline]
pub(super) fn coarsen(deadline: Tick, length: Tick) -> Tick {
    let slack = (length / SLACK_DIVISOR).clamp(1, PER_MILLI);
    let mask = (1 << slack.ilog2()) - 1;
    (deadline + mask) & !mask
}
