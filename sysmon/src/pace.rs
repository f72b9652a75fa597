//! How long the monitor sleeps. A wake-up costs 15 to 50 µs of CPU, so it ticks fast only just
//! after a handoff, when the next task in line often blocks too.

use std::time::Duration;

pub(crate) const FASTEST: Duration = Duration::from_micros(20);
/// Two looks confirm a stall, so this bounds the first one after a healthy spell at 1.5 ms.
pub(crate) const STEADY: Duration = Duration::from_micros(750);
pub(crate) const SLOWEST: Duration = Duration::from_millis(10);
/// For a second look at a poll that may be holding others up.
pub(crate) const FOLLOW_UP: Duration = Duration::from_micros(100);
/// After a handoff, each sleep is this fraction of the time since.
const BACK_OFF: u32 = 4;
/// A program that blocked just now will probably do so again, in a task with no record.
pub(crate) const WARY: Duration = Duration::from_micros(250);
const WARY_FOR: Duration = Duration::from_millis(50);
/// How long to keep ticking when dozing was cut short, and so cost more than a tick.
const STAY_AWAKE: Duration = Duration::from_millis(20);

/// How the monitor should wait for its next look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// For this long.
    For(Duration),
    /// Until the scheduler calls: every P is idle.
    UntilNeeded,
}

/// What one step found, as far as pace goes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Findings {
    pub(crate) all_idle: bool,
    pub(crate) handed_off_blocked: bool,
    pub(crate) wants_second_look: bool,
    /// Every P has been stuck for long, and no handoff is allowed.
    pub(crate) helpless: bool,
}

#[derive(Debug)]
pub(crate) struct Pace {
    last_step: Duration,
    last_rest: Rest,
    last_blocked: Option<Duration>,
    awake_until: Duration,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self {
            last_step: Duration::ZERO,
            last_rest: Rest::UntilNeeded,
            last_blocked: None,
            awake_until: Duration::ZERO,
        }
    }

    pub(crate) fn was_dozing(&self) -> bool {
        self.last_rest == Rest::UntilNeeded
    }

    /// Whether the monitor itself was kept off the CPU, as under a quota.
    pub(crate) fn overslept(&self, now: Duration) -> bool {
        matches!(self.last_rest, Rest::For(asked) if now - self.last_step > asked + SLOWEST)
    }

    pub(crate) fn next(&mut self, now: Duration, found: Findings) -> Rest {
        if self.was_dozing() && now - self.last_step < STEADY {
            self.awake_until = now + STAY_AWAKE;
        }
        if found.handed_off_blocked {
            self.last_blocked = Some(now);
        }
        let since_blocked = self.last_blocked.map_or(Duration::MAX, |then| now - then);
        let longest = if since_blocked < WARY_FOR {
            WARY
        } else {
            STEADY
        };
        let tick = (since_blocked / BACK_OFF).clamp(FASTEST, longest);
        self.last_step = now;
        self.last_rest = if found.all_idle && now >= self.awake_until {
            Rest::UntilNeeded
        } else if found.helpless {
            Rest::For(SLOWEST)
        } else if found.wants_second_look {
            Rest::For(tick.min(FOLLOW_UP))
        } else {
            Rest::For(tick)
        };
        self.last_rest
    }
}
