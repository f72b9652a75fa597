//! How soon the global queue gets its next turn while tasks are waiting in it.
//!
//! A fixed count of polls would let in one task every 30 ms when each poll takes 500 µs, which is
//! too short for a handoff. So while there is a backlog, the count shrinks to fit a span of time.
//! The clock is read once a turn, and only then.

use std::time::{Duration, Instant};

const TIME_BETWEEN_TURNS: Duration = Duration::from_micros(400);
/// Leaves every other poll to the P's own tasks.
const FEWEST_POLLS: u32 = 2;

#[derive(Default)]
pub(super) struct Pace {
    /// When the last turn was and how many polls it allowed, if it found a task.
    last: Option<(Instant, u32)>,
}

impl Pace {
    /// The polls until the next turn, after one that found a task at `now`.
    pub(super) fn after_backlog(&mut self, now: Instant, most: u32) -> u32 {
        let polls = self.last.map_or(most, |(then, polls)| {
            let fit = (TIME_BETWEEN_TURNS * polls).div_duration_f32(now - then);
            (fit as u32).max(FEWEST_POLLS).min(most)
        });
        self.last = Some((now, polls));
        polls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_polls_bring_turns_closer_and_fast_ones_spread_them_again() {
        let (mut pace, mut now) = (Pace::default(), Instant::now());
        let mut polls = pace.after_backlog(now, 61);
        for (micros_per_poll, expected) in [(1, 61), (60, 6), (900, 2), (0, 61)] {
            now += Duration::from_micros(micros_per_poll) * polls;
            polls = pace.after_backlog(now, 61);
            assert_eq!(polls, expected);
        }
    }
}
