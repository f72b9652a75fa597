//! How long the monitor sleeps.

use std::time::Duration;

use crate::tuning::{FAST_TICK, SLOW_TICK, TICK};

/// How the monitor should wait for its next look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// For this long.
    For(Duration),
    /// Until the scheduler calls: every worker is idle.
    UntilNeeded,
}

/// What one step found, as far as pace goes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Findings {
    pub(crate) all_idle: bool,
    pub(crate) handed_off: bool,
    pub(crate) wants_second_look: bool,
    /// Every P has been stalled for long, and no handoff is allowed.
    pub(crate) helpless: bool,
}

#[derive(Debug)]
pub(crate) struct Pace {
    last_step: Duration,
    last_rest: Rest,
    last_handoff: Option<Duration>,
    awake_until: Duration,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self {
            last_step: Duration::ZERO,
            last_rest: Rest::UntilNeeded,
            last_handoff: None,
            awake_until: Duration::ZERO,
        }
    }

    pub(crate) fn was_dozing(&self) -> bool {
        self.last_rest == Rest::UntilNeeded
    }

    /// Whether the monitor itself was kept off the CPU, as under a quota.
    pub(crate) fn overslept(&self, now: Duration) -> bool {
        matches!(self.last_rest, Rest::For(asked) if now - self.last_step > asked + SLOW_TICK)
    }

    pub(crate) fn next(&mut self, now: Duration, found: Findings) -> Rest {
        if self.was_dozing() && now - self.last_step < TICK {
            // A doze that is cut short costs more than a tick.
            self.awake_until = now + 2 * SLOW_TICK;
        }
        if found.handed_off {
            self.last_handoff = Some(now);
        }
        // After a handoff the ticks start fast, and are back to normal within a slow one.
        let since_handoff = self.last_handoff.map_or(SLOW_TICK, |then| now - then);
        let tick = TICK.mul_f64(since_handoff.div_duration_f64(SLOW_TICK).min(1.0));
        self.last_step = now;
        self.last_rest = if found.all_idle && now >= self.awake_until {
            Rest::UntilNeeded
        } else if found.helpless {
            Rest::For(SLOW_TICK)
        } else if found.wants_second_look {
            Rest::For(FAST_TICK)
        } else {
            Rest::For(tick.max(FAST_TICK))
        };
        self.last_rest
    }
}
