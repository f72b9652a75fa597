//! How many blocked polls are worth running at once.
//!
//! The width is revised after each *epoch*, in which about as many polls finish as were in flight. If
//! they took little longer than the fastest ever did, they do not wait for each other, and a full lane
//! doubles. Otherwise they may queue on one resource, or may just differ. So the lane tries another
//! width, and keeps the narrower of the two unless the wider finished more polls a second. A try that
//! fails is followed by ever longer rests.

use std::time::Duration;

use crate::tuning::{MARGIN, MAX_BACK_OFF};

#[derive(Debug)]
pub(crate) struct Width {
    value: usize,
    fastest: Duration,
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
    latency: Duration,
    most_in_flight: usize,
    was_full: bool,
}

impl Width {
    pub(crate) fn new(value: usize, now: Duration) -> Self {
        Self {
            value,
            fastest: Duration::MAX,
            epoch: Epoch {
                began: now,
                ..Epoch::default()
            },
            before: None,
            tries_wider: false,
            rest: 0,
            back_off: 0,
        }
    }

    pub(crate) fn get(&self) -> usize {
        self.value
    }

    /// A poll had to wait for room.
    pub(crate) fn note_full(&mut self) {
        self.epoch.was_full = true;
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
        let epoch = &mut self.epoch;
        if in_flight > self.value && self.before.is_some() {
            // The lane is still draining to the width that is being tried.
            epoch.began = now;
            return;
        }
        epoch.finished += 1;
        epoch.latency += latency;
        epoch.most_in_flight = epoch.most_in_flight.max(in_flight);
        let are_independent = epoch.latency < 2 * self.fastest * epoch.finished;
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
        if let Some((width, rate_before)) = self.before.take() {
            let paid = match self.tries_wider {
                true => rate > rate_before * MARGIN,
                false => rate * MARGIN > rate_before,
            };
            if !paid {
                self.value = width;
                self.tries_wider = !self.tries_wider;
                self.back_off = (2 * self.back_off + 1).min(MAX_BACK_OFF);
                self.rest = self.back_off;
                return;
            }
            self.back_off = 0;
        } else if are_independent {
            self.value <<= u32::from(epoch.was_full);
            self.tries_wider = false;
            return;
        } else if self.rest > 0 {
            self.rest -= 1;
            return;
        }
        let narrower = (epoch.most_in_flight / 4).max(least);
        let can_narrow = 2 * narrower <= epoch.most_in_flight;
        self.tries_wider = epoch.was_full && (self.tries_wider || !can_narrow);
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
