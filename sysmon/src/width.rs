//! How many blocked polls are worth running at once.
//!
//! A lane starts narrow. Until its polls are seen to wait for each other, it doubles whenever none has
//! finished for a few milliseconds, up to a point.
//!
//! The width is also revised after each *epoch*, in which about as many polls finish as were in flight.
//! If they took little longer than the fastest ever did, they do not wait for each other, and a full lane
//! doubles. Otherwise they may queue on one resource, or may just differ. So the lane tries another
//! width, and keeps the narrower of the two unless the wider finished more polls a second. A try that
//! fails is followed by ever longer rests.

use std::time::Duration;

use crate::tuning::{EVIDENCE, LONG, MARGIN, MAX_BACK_OFF, MAX_RAMP_WIDTH, RAMP_STEP};

#[derive(Debug)]
pub(crate) struct Width {
    value: usize,
    fastest: Duration,
    finished_at: Duration,
    ramped_at: Duration,
    is_for_locks: bool,
    may_ramp: bool,
    epoch: Epoch,
    /// During a try, the width before it and its rate.
    before: Option<(usize, f64)>,
    tries_wider: bool,
    /// Epochs to go before the next try, and how many the last rest had.
    rest: u8,
    back_off: u8,
}

#[derive(Debug, Default)]
struct Epoch {
    began: Duration,
    finished: u32,
    /// The time in flight of all polls. That of the finished ones alone would hide those that starve.
    waited: Duration,
    most_in_flight: usize,
    was_full: bool,
    /// Two polls finished so close together that they were not served one after the other.
    has_overlap: bool,
}

impl Width {
    pub(crate) fn new(value: usize, is_for_locks: bool, now: Duration) -> Self {
        Self {
            value,
            fastest: Duration::MAX,
            finished_at: now,
            ramped_at: now,
            is_for_locks,
            may_ramp: !is_for_locks,
            epoch: Epoch {
                began: now,
                ..Epoch::default()
            },
            before: None,
            tries_wider: true,
            rest: 0,
            back_off: 0,
        }
    }

    pub(crate) fn get(&self) -> usize {
        self.value
    }

    /// Whether it may yet double with no poll finishing.
    pub(crate) fn is_ramping(&self) -> bool {
        self.may_ramp && self.value < MAX_RAMP_WIDTH
    }

    /// A poll finds no room.
    pub(crate) fn note_full(&mut self, now: Duration) {
        self.epoch.was_full = true;
        if self.is_ramping() && now - self.finished_at.max(self.ramped_at) >= RAMP_STEP {
            (self.value, self.ramped_at) = (2 * self.value, now);
        }
    }

    /// A poll has finished, as one of `in_flight`.
    pub(crate) fn note_finished(
        &mut self,
        now: Duration,
        latency: Duration,
        in_flight: usize,
        least: usize,
    ) {
        self.fastest = self.fastest.min(latency);
        let gap = now - std::mem::replace(&mut self.finished_at, now);
        let epoch = &mut self.epoch;
        if in_flight > self.value.max(least) {
            // The lane is still draining to its width.
            epoch.began = now;
            return;
        }
        epoch.finished += 1;
        epoch.has_overlap |= 2 * gap < self.fastest;
        epoch.waited += gap.min(latency) * in_flight as u32;
        epoch.most_in_flight = epoch.most_in_flight.max(in_flight);
        let are_independent = 2 * epoch.waited < 3 * self.fastest * epoch.finished;
        // Polls that start together finish together, so a rate needs more than one such wave.
        let waves = if are_independent && self.before.is_none() {
            1
        } else {
            3
        };
        if epoch.finished as usize >= waves * epoch.most_in_flight.max(least) {
            let next = Epoch {
                began: now,
                ..Epoch::default()
            };
            let epoch = std::mem::replace(epoch, next);
            self.revise(&epoch, now, are_independent, least);
        }
    }

    fn revise(&mut self, epoch: &Epoch, now: Duration, are_independent: bool, least: usize) {
        let rate = f64::from(epoch.finished) / (now - epoch.began).as_secs_f64();
        // How many threads it would take to finish as many, if none had to wait.
        let parallelism = rate * self.fastest.as_secs_f64();
        if let Some((width, rate_before)) = self.before.take() {
            let paid = match self.tries_wider {
                true => rate > rate_before * MARGIN,
                false => rate * MARGIN > rate_before,
            };
            if !paid {
                self.value = width;
                self.tries_wider = !self.tries_wider;
                self.back_off = (4 * self.back_off + 3).min(MAX_BACK_OFF);
                self.rest = self.back_off;
                return;
            }
            self.back_off = 0;
        } else if are_independent {
            self.value <<= u32::from(epoch.was_full);
            self.tries_wider = true;
            return;
        } else if !epoch.has_overlap && parallelism * MARGIN > 1.0 {
            // They are served one at a time, at full speed. Even a try could do harm: callers that
            // retry after a sleep, as SQLite's do, leave the resource idle while the lane drains.
            (self.value, self.may_ramp, self.rest) = (least, false, self.rest.max(EVIDENCE));
            return;
        } else if self.rest > 0 {
            self.rest -= 1;
            return;
        }
        self.may_ramp = false;
        let narrower = (epoch.most_in_flight / 4).max(least);
        let can_narrow = 2 * narrower <= epoch.most_in_flight;
        // Waits for a briefly held lock also happen on the Ps, unseen. A wider lane would only take
        // the lock from those, which looks like a gain.
        let only_competes = self.is_for_locks && self.fastest < LONG && parallelism < MARGIN;
        let can_widen = epoch.was_full && !(only_competes && self.value >= 4 * least);
        self.tries_wider = can_widen && (self.tries_wider || !can_narrow);
        if self.tries_wider || can_narrow {
            self.before = Some((self.value, rate));
            self.value = if self.tries_wider {
                2 * self.value
            } else {
                narrower
            };
        }
    }
}
