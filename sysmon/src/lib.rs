//! The monitor thread of the unstall runtime.
//!
//! [`Policy`] decides, as a pure function of observations and time. [`run`] is the loop around it,
//! and sees the scheduler only through [`Scheduler`].

mod observation;
mod pace;
mod policy;

#[cfg(test)]
mod simulation;

use std::time::Instant;

pub use observation::{Action, Intent, Observation, Poll, Seat, Stall};
pub use pace::Rest;
pub use policy::{Limits, Policy};
pub use unstall_os::{Probe, ThreadState};

/// What the monitor can see of a scheduler, and do to it. No method may run user code.
pub trait Scheduler {
    /// Overwrites `observation` with the present state.
    fn observe(&mut self, observation: &mut Observation);

    /// Looks at the thread that held P number `seat` at the last observation.
    fn probe(&mut self, seat: usize) -> Option<Probe>;

    /// Carries out a decision about the last observation.
    fn apply(&mut self, action: Action);

    /// Sleeps. Returns false when the monitor should stop.
    fn rest(&mut self, rest: Rest) -> bool;
}

/// Watches `scheduler` until it says to stop.
pub fn run(scheduler: &mut impl Scheduler, limits: Limits) {
    let mut is_precise = false;
    let start = Instant::now();
    let mut policy = Policy::new(limits);
    let mut observation = Observation::default();
    let mut actions = Vec::new();
    loop {
        scheduler.observe(&mut observation);
        let probe = |seat| scheduler.probe(seat);
        let rest = policy.step(start.elapsed(), &observation, probe, &mut actions);
        if !is_precise && actions.iter().any(|a| matches!(a, Action::HandOff(..))) {
            // Not at the start, where the call could meet a seccomp filter that is being installed.
            unstall_os::tighten_timer_slack();
            is_precise = true;
        }
        actions.drain(..).for_each(|action| scheduler.apply(action));
        if !scheduler.rest(rest) {
            return;
        }
    }
}
