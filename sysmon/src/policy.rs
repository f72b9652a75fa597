//! When to take a P from its thread. Reads no clock and makes no system call.
//!
//! A poll seen at two looks in a row is probed, and is one of:
//!
//! | Its thread is | Verdict | Action |
//! |---|---|---|
//! | asleep | blocked | Hand off if anything waits, and after 10 ms regardless |
//! | using CPU | long | Hand off at 1 ms of CPU if anything waits, else at 10 ms |
//! | runnable, but not running | starved | Nothing: another thread would make it worse |

use std::time::Duration;

use unstall_os::{Probe, ThreadState};

use crate::observation::{Action, Intent, Observation, Poll, Seat, Stall};
use crate::pace::{Findings, Pace, Rest, STEADY};

/// Shorter sleeps, such as a contended allocator lock, end before a handoff would.
const BLOCKED_AFTER: Duration = Duration::from_micros(50);
/// Without procfs, blocked and starved look alike, so the monitor waits longer to say.
const BLIND_AFTER: Duration = Duration::from_millis(5);
const ALWAYS_AFTER: Duration = Duration::from_millis(10);
/// A poll this long is taken for endless: any waiting task justifies another thread.
const ENDLESS_AFTER: Duration = Duration::from_secs(1);
/// After one very long poll, others are taken for the same for this long. Otherwise each of a crowd
/// would have to use 10 ms of CPU in turn, while neighbours wait behind them all.
const CROWD_FOR: Duration = Duration::from_millis(100);
/// A nested `block_on` may be waiting for a queued task, so the cap yields to it this slowly.
const DEADLOCK_AFTER: Duration = Duration::from_millis(100);
/// Stands in for a lower cap, under which a destructor could wait for ever for another.
const MAX_BLOCKED_AT_SHUTDOWN: usize = 512;

/// Bounds on threads that poll without a P.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// If false, only polls that declared an [`Intent`] lose their P.
    pub handoff: bool,
    /// The most threads in blocked polls.
    pub max_blocked: usize,
}

impl Limits {
    /// The CPU time from which a poll counts as long.
    pub const LONG: Duration = Duration::from_millis(1);
    /// The CPU time from which a long poll may use the larger allowance.
    pub const VERY_LONG: Duration = ALWAYS_AFTER;

    /// The most threads in long polls. More threads add no CPU, so they get the `larger` allowance
    /// only when that keeps a program responsive.
    pub fn max_long(procs: usize, larger: bool) -> usize {
        procs * if larger { 16 } else { 2 }
    }
}

/// The monitor's memory between looks.
#[derive(Debug)]
pub struct Policy {
    limits: Limits,
    suspects: Vec<Option<Suspect>>,
    pace: Pace,
    skipped_last: bool,
    netpolls: Change,
    /// When a very long poll was last handed off.
    very_long_at: Option<Duration>,
}

/// A counter, and when it last moved.
#[derive(Debug, Default)]
struct Change {
    value: u64,
    at: Option<Duration>,
}

impl Change {
    fn quiet_for(&mut self, value: u64, now: Duration) -> Duration {
        if value != self.value {
            *self = Self {
                value,
                at: Some(now),
            };
        }
        self.at.map_or(Duration::MAX, |at| now - at)
    }
}

/// A poll that was in progress at the last look.
#[derive(Clone, Copy, Debug)]
struct Suspect {
    poll: Poll,
    first_seen: Duration,
    /// The time and CPU clock at the first probe.
    baseline: Option<(Duration, Duration)>,
    /// The CPU clock at the latest probe, and since when it has stood there.
    still: (Duration, Duration),
    at_cap: bool,
}

#[derive(Clone, Copy, Debug)]
enum Verdict {
    Blocked,
    Computing(Duration),
    /// Too young to judge.
    Unclear,
    Starved,
}

impl Suspect {
    fn new(poll: Poll, now: Duration) -> Self {
        let still = (Duration::MAX, now);
        Self {
            poll,
            first_seen: now,
            baseline: None,
            still,
            at_cap: false,
        }
    }

    fn judge(&mut self, now: Duration, probe: Probe) -> Verdict {
        let age = now - self.first_seen;
        let moved = probe.cpu != self.still.0;
        if moved {
            self.still = (probe.cpu, now);
        }
        let (probed_at, cpu_then) = *self.baseline.get_or_insert((now, probe.cpu));
        match probe.state {
            ThreadState::Asleep => Verdict::Blocked,
            ThreadState::Unknown if now - self.still.1 >= BLIND_AFTER => Verdict::Blocked,
            _ if now == probed_at => Verdict::Unclear,
            // Wakes now and then, as in a loop of short sleeps, but mostly waits.
            ThreadState::Unknown if age >= DEADLOCK_AFTER && probe.cpu - cpu_then < age / 100 => {
                Verdict::Blocked
            }
            _ if !moved => Verdict::Starved,
            _ => {
                // Before the first probe it is assumed to have run as it has since.
                let used = probe.cpu.saturating_sub(cpu_then);
                let share = used.div_duration_f64(now - probed_at).min(1.0);
                let unseen = (probed_at - self.first_seen).min(STEADY);
                Verdict::Computing(used + unseen.mul_f64(share))
            }
        }
    }
}

/// Threads without a P, counting this step's handoffs.
struct Room {
    limits: Limits,
    procs: usize,
    responsive: bool,
    in_crowd: bool,
    blocked: usize,
    long: usize,
    in_place_room: usize,
}

impl Room {
    fn take_blocked(&mut self, in_place: bool, past_cap: bool) -> bool {
        if in_place {
            let room = self.in_place_room;
            self.in_place_room = room.saturating_sub(1);
            return past_cap || room > 0;
        }
        let allowed = past_cap || self.blocked < self.limits.max_blocked;
        self.blocked += usize::from(allowed);
        allowed
    }

    fn take_long(&mut self, cpu: Duration, anything_waits: bool) -> bool {
        let needed = match (self.responsive, self.in_crowd) {
            (true, true) => Limits::LONG,
            (true, false) => Limits::VERY_LONG,
            (false, _) => ENDLESS_AFTER,
        };
        let allowed = self.long < Limits::max_long(self.procs, anything_waits && cpu >= needed);
        self.long += usize::from(allowed);
        allowed
    }
}

impl Policy {
    /// A policy that has seen nothing yet.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            suspects: Vec::new(),
            pace: Pace::new(),
            skipped_last: false,
            netpolls: Change::default(),
            very_long_at: None,
        }
    }

    /// Appends what to do about `seen` to `actions`, and says when to look again. `now` is the
    /// time since any fixed start. `probe` is called only for polls that outlast a tick.
    pub fn step(
        &mut self,
        now: Duration,
        seen: &Observation,
        mut probe: impl FnMut(usize) -> Option<Probe>,
        actions: &mut Vec<Action>,
    ) -> Rest {
        // Never twice running, or an overloaded machine would get no handoffs at all.
        let skip = self.pace.overslept(now) && !self.skipped_last;
        self.skipped_last = skip;
        let all_idle = seen.seats.iter().all(|seat| !seat.held);
        let unpolled_for = self.netpolls.quiet_for(seen.netpolls, now);
        if !seen.poller_attended && (all_idle || unpolled_for >= STEADY / 2) {
            actions.push(Action::PollNetwork);
        }
        let mut room = Room {
            limits: match seen.shutting_down {
                true => Limits {
                    handoff: true,
                    max_blocked: self.limits.max_blocked.max(MAX_BLOCKED_AT_SHUTDOWN),
                },
                false => self.limits,
            },
            in_place_room: seen.in_place_room,
            procs: seen.procs,
            responsive: seen.responsive,
            in_crowd: self.very_long_at.is_some_and(|at| now - at < CROWD_FOR),
            blocked: seen.blocked_threads,
            long: seen.long_threads,
        };
        let mut found = Findings {
            all_idle,
            helpless: !all_idle,
            ..Findings::default()
        };
        self.suspects.resize(seen.seats.len(), None);
        for (index, (seat, slot)) in seen.seats.iter().zip(&mut self.suspects).enumerate() {
            let suspect = match slot {
                Some(suspect) if Some(suspect.poll) == seat.poll => suspect,
                _ => {
                    *slot = seat.poll.map(|poll| Suspect::new(poll, now));
                    found.helpless = false;
                    // Woken because a poll may hold others up: it is a suspect already.
                    found.wants_second_look |= self.pace.was_dozing()
                        && (seen.shared_backlog || seat.backlog || !seen.poller_attended)
                        && slot.is_some();
                    continue;
                }
            };
            let age = now - suspect.first_seen;
            found.helpless &= suspect.at_cap && age >= DEADLOCK_AFTER;
            if skip {
                suspect.still.1 = now;
            }
            if skip || age < BLOCKED_AFTER {
                continue;
            }
            let verdict = match seat.intent {
                Intent::Async => probe(index).map_or(Verdict::Starved, |p| suspect.judge(now, p)),
                Intent::Blocking | Intent::Waiting => Verdict::Blocked,
            };
            match decide(verdict, age, seat, seen, &mut room) {
                Decision::HandOff(stall) => {
                    actions.push(Action::HandOff(index, stall));
                    found.handed_off_blocked |= stall == Stall::Blocked;
                    found.helpless = false;
                    if matches!(verdict, Verdict::Computing(cpu) if cpu >= Limits::VERY_LONG) {
                        self.very_long_at = Some(now);
                    }
                }
                Decision::AtCap if !suspect.at_cap => {
                    suspect.at_cap = true;
                    actions.push(Action::AtCap(index));
                }
                Decision::LookAgain => found.wants_second_look = true,
                Decision::AtCap | Decision::Leave => {}
            }
        }
        self.pace.next(now, found)
    }
}

enum Decision {
    HandOff(Stall),
    AtCap,
    LookAgain,
    Leave,
}

fn decide(
    verdict: Verdict,
    age: Duration,
    seat: &Seat,
    seen: &Observation,
    room: &mut Room,
) -> Decision {
    if !room.limits.handoff && seat.intent == Intent::Async {
        return Decision::Leave;
    }
    let tasks_wait = seat.backlog || seen.shared_backlog;
    let anything_waits = tasks_wait || !seen.poller_attended;
    let (stall, allowed) = match verdict {
        Verdict::Blocked if anything_waits || age >= ALWAYS_AFTER => {
            let deadlock = seat.intent == Intent::Waiting && tasks_wait && age >= DEADLOCK_AFTER;
            (Stall::Blocked, room.take_blocked(seat.in_place, deadlock))
        }
        Verdict::Computing(cpu) if cpu >= ALWAYS_AFTER || anything_waits && cpu >= Limits::LONG => {
            (Stall::Long, room.take_long(cpu, anything_waits))
        }
        Verdict::Unclear if tasks_wait && room.responsive => return Decision::LookAgain,
        _ => return Decision::Leave,
    };
    if allowed {
        Decision::HandOff(stall)
    } else {
        Decision::AtCap
    }
}
