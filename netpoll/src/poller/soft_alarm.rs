//! The alarm of a poller that has no timerfd, kept by the timeouts of the threads that wait in it.
//!
//! One sleeper, the *keeper*, wakes at the deadline. Any other is a *backup*, for when the keeper
//! has left to run a task and is stuck in it. A backup wakes at most once in [`GRACE`], and no
//! later than that after the deadline. The standby is always a backup.
//!
//! This is plain data, which the poller keeps under one lock. Whoever sets the deadline, stops
//! sleeping, or collects a wake-up that may have been meant for a sleeper, then asks
//! [`SoftAlarm::is_covered`]. If it is not, it wakes a sleeper, which plans its sleep again.

/// Nanoseconds since the poller was made.
pub(crate) type Nanos = u64;

pub(crate) const NEVER: Nanos = Nanos::MAX;

const GRACE: Nanos = 20_000_000;
/// Lets the keeper wake first, although its timeout is rounded up to a millisecond.
const HEAD_START: Nanos = 2_000_000;

/// One thread's sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sleeper {
    id: u64,
    pub(crate) until: Nanos,
}

#[derive(Debug)]
pub(crate) struct SoftAlarm {
    deadline: Nanos,
    sleepers: Vec<Sleeper>,
    /// One of `sleepers`.
    keeper: Option<Sleeper>,
    last_id: u64,
    /// When the standby wakes. Zero unless it sleeps.
    standby_until: Nanos,
    /// Until then more short timers are expected, and backups keep their sleeps short enough for
    /// them.
    short_timers_until: Nanos,
}

impl SoftAlarm {
    pub(crate) fn new() -> Self {
        Self {
            deadline: NEVER,
            sleepers: Vec::new(),
            keeper: None,
            last_id: 0,
            standby_until: 0,
            short_timers_until: 0,
        }
    }

    pub(crate) fn deadline(&self) -> Nanos {
        self.deadline
    }

    pub(crate) fn set(&mut self, now: Nanos, deadline: Nanos) {
        self.deadline = deadline;
        if deadline < now + GRACE {
            self.short_timers_until = now + GRACE;
        }
    }

    /// Whether the deadline has passed. True only once for each.
    pub(crate) fn take_due(&mut self, now: Nanos) -> bool {
        let due = self.deadline <= now;
        if due {
            self.deadline = NEVER;
        }
        due
    }

    /// Plans a sleep. A backup that was woken early leaves the keeper's place to the thread that
    /// has just set the deadline, which is likely to wait in the poller next.
    pub(crate) fn enter(&mut self, now: Nanos, backup_woken_early: bool) -> Sleeper {
        let is_backup = match self.keeper {
            Some(keeper) => self.deadline != NEVER && keeper.until <= self.deadline,
            None => backup_woken_early,
        };
        self.last_id += 1;
        let mut sleeper = Sleeper {
            id: self.last_id,
            until: self.deadline,
        };
        if is_backup {
            sleeper.until = self.backup_time(now);
        } else {
            self.keeper = Some(sleeper);
        }
        self.sleepers.push(sleeper);
        sleeper
    }

    /// Ends a sleep, and returns whether it was a backup's.
    pub(crate) fn leave(&mut self, sleeper: Sleeper) -> bool {
        self.sleepers.retain(|other| *other != sleeper);
        self.keeper.take_if(|keeper| *keeper == sleeper).is_none()
    }

    /// Whether the sleepers will wake in time for the deadline.
    pub(crate) fn is_covered(&self) -> bool {
        let slack = if self.keeper.is_some() { 0 } else { GRACE };
        let first = self.sleepers.iter().map(|sleeper| sleeper.until).min();
        first.is_none_or(|first| first <= self.deadline.saturating_add(slack))
    }

    /// Plans the standby's sleep, which ends by `limit`, and returns when it ends.
    pub(crate) fn enter_standby(&mut self, now: Nanos, limit: Nanos) -> Nanos {
        self.standby_until = self.backup_time(now).min(limit);
        self.standby_until
    }

    pub(crate) fn leave_standby(&mut self) {
        self.standby_until = 0;
    }

    /// Whether the standby will wake in time for the deadline.
    pub(crate) fn is_standby_in_time(&self) -> bool {
        self.standby_until <= self.deadline.saturating_add(GRACE)
    }

    fn backup_time(&self, now: Nanos) -> Nanos {
        if now < self.short_timers_until {
            return now + GRACE;
        }
        self.deadline.saturating_add(HEAD_START).max(now + GRACE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    #[test]
    fn a_ticking_keeper_wakes_its_backup_once_in_a_grace_period() {
        let mut alarm = SoftAlarm::new();
        alarm.set(0, MS);
        let (mut keeper, mut backup) = (alarm.enter(0, false), alarm.enter(0, false));
        let mut backup_wakes = 0;
        for now in (1..=1000).map(|tick| tick * MS) {
            assert_eq!(keeper.until, now);
            assert!(!alarm.leave(keeper) && alarm.take_due(now));
            alarm.set(now, now + MS);
            assert!(alarm.is_covered());
            keeper = alarm.enter(now, false);
            if backup.until <= now {
                assert!(alarm.leave(backup));
                backup = alarm.enter(now, false);
                backup_wakes += 1;
            }
        }
        assert_eq!(backup_wakes, 1000 * MS / GRACE);
    }

    #[test]
    fn with_no_deadline_everybody_comes_to_sleep_for_good() {
        let mut alarm = SoftAlarm::new();
        alarm.set(0, MS);
        assert!(!alarm.take_due(MS - 1) && alarm.take_due(MS) && !alarm.take_due(MS));
        assert_eq!(alarm.enter(GRACE, true).until, NEVER);
        assert_eq!(alarm.enter(GRACE, false).until, NEVER);
        assert_eq!(alarm.enter_standby(GRACE, NEVER), NEVER);
    }

    /// One wake-up is all that the poller sends, and any sleeper may be the one to get it.
    #[test]
    fn waking_any_one_sleeper_covers_the_deadline() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut alarm, mut now) = (SoftAlarm::new(), 0);
            for _ in 0..200 {
                now += random.u64(..5 * MS);
                alarm.take_due(now);
                let any = random.choice(alarm.sleepers.clone());
                match (random.u8(..3), any) {
                    (0, _) => alarm.set(now, now + random.u64(1..100 * MS)),
                    (1, Some(sleeper)) => _ = alarm.leave(sleeper),
                    _ if alarm.sleepers.len() < 3 => _ = alarm.enter(now, false),
                    _ => {}
                }
                if !alarm.is_covered() {
                    let woken = random.choice(alarm.sleepers.clone()).unwrap();
                    let was_backup = alarm.leave(woken);
                    alarm.enter(now, was_backup);
                    assert!(alarm.is_covered(), "seed {seed}: {alarm:?}");
                }
            }
        }
    }
}
