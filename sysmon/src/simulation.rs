//! The policy against a modelled scheduler, on a simulated clock.

use std::time::Duration;

use crate::pace::{FASTEST, FOLLOW_UP, SLOWEST, STEADY, WARY};
use crate::*;

const MS: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Thread {
    Idle,
    Healthy,
    Asleep,
    Computing,
    Starved,
}

struct World {
    policy: Policy,
    now: Duration,
    threads: Vec<Thread>,
    cpu: Vec<Duration>,
    seen: Observation,
    /// What the thread that takes over a P does.
    successor: Thread,
    procfs: bool,
    busy_io: bool,
    /// Added to each of the monitor's sleeps.
    lateness: Duration,
    log: Vec<(Duration, Action)>,
    rests: Vec<Rest>,
}

impl World {
    /// With a monitor that has been ticking.
    fn new(threads: Vec<Thread>) -> Self {
        let mut world = Self::after_dozing(threads);
        let between_polls = Observation {
            seats: vec![Seat {
                held: true,
                ..Seat::default()
            }],
            poller_attended: true,
            ..Observation::default()
        };
        (world.policy).step(
            world.now - STEADY,
            &between_polls,
            |_| None,
            &mut Vec::new(),
        );
        world
    }

    fn after_dozing(threads: Vec<Thread>) -> Self {
        let seat = Seat {
            backlog: true,
            ..Seat::default()
        };
        Self {
            policy: Policy::new(Limits {
                handoff: true,
                max_blocked: 512,
            }),
            now: Duration::from_secs(5),
            cpu: vec![Duration::ZERO; threads.len()],
            seen: Observation {
                seats: vec![seat; threads.len()],
                ..Observation::default()
            },
            threads,
            successor: Thread::Healthy,
            procfs: true,
            busy_io: false,
            lateness: Duration::ZERO,
            log: Vec::new(),
            rests: Vec::new(),
        }
    }

    fn run(&mut self, span: Duration) -> &mut Self {
        let start = self.now;
        while self.now < start + span {
            let rest = self.step(start);
            self.rests.push(rest);
            let Rest::For(tick) = rest else { break };
            assert!((FASTEST..=SLOWEST).contains(&tick));
            self.now += tick + self.lateness;
            for (cpu, thread) in self.cpu.iter_mut().zip(&self.threads) {
                if matches!(thread, Thread::Computing | Thread::Healthy) {
                    *cpu += tick;
                }
            }
        }
        self
    }

    fn step(&mut self, start: Duration) -> Rest {
        let fresh = Poll {
            thread: 0,
            sequence: self.now.as_nanos() as u64,
        };
        for (seat, thread) in self.seen.seats.iter_mut().zip(&self.threads) {
            seat.held = *thread != Thread::Idle;
            seat.poll = match thread {
                Thread::Idle => None,
                Thread::Healthy => Some(fresh),
                _ => seat.poll.or(Some(fresh)),
            };
        }
        self.seen.procs = self.threads.len();
        self.seen.responsive = self.busy_io;
        self.seen.netpolls += u64::from(self.threads.contains(&Thread::Healthy));
        let probe = |seat: usize| {
            let state = match self.threads[seat] {
                _ if !self.procfs => ThreadState::Unknown,
                Thread::Asleep => ThreadState::Asleep,
                _ => ThreadState::Runnable,
            };
            Some(Probe {
                cpu: self.cpu[seat],
                state,
            })
        };
        let mut actions = Vec::new();
        let rest = self.policy.step(self.now, &self.seen, probe, &mut actions);
        for action in actions {
            self.log.push((self.now - start, action));
            if let Action::HandOff(seat, stall) = action {
                self.threads[seat] = self.successor;
                self.seen.seats[seat].poll = None;
                self.seen.blocked_threads += usize::from(stall == Stall::Blocked);
                self.seen.long_threads += usize::from(stall == Stall::Long);
            }
        }
        rest
    }

    fn times(&self, wanted: impl Fn(&Action) -> bool) -> Vec<Duration> {
        let matching = self.log.iter().filter(|(_, action)| wanted(action));
        matching.map(|(at, _)| *at).collect()
    }

    fn handoffs(&self) -> Vec<Duration> {
        self.times(|action| matches!(action, Action::HandOff(..)))
    }

    fn with_nothing_waiting(mut self) -> Self {
        self.seen.poller_attended = true;
        self.seen
            .seats
            .iter_mut()
            .for_each(|seat| seat.backlog = false);
        self
    }

    fn endless(thread: Thread, procs: usize) -> Self {
        Self {
            successor: thread,
            ..Self::new(vec![thread; procs])
        }
    }
}

#[test]
fn healthy_polls_are_left_alone_at_the_steady_pace() {
    for procs in [1, 2, 64] {
        let mut world = World::new(vec![Thread::Healthy; procs]);
        world.run(100 * MS);
        assert_eq!(world.log, []);
        assert!(world.rests.iter().all(|rest| *rest == Rest::For(STEADY)));
    }
}

#[test]
fn an_idle_executor_lets_the_monitor_sleep() {
    let mut world = World::new(vec![Thread::Idle; 2]).with_nothing_waiting();
    assert_eq!(world.run(100 * MS).rests, [Rest::UntilNeeded]);
}

#[test]
fn every_blocked_p_is_handed_off_at_the_second_look() {
    for procs in [1, 2, 64] {
        let mut world = World::new(vec![Thread::Asleep; procs]);
        assert_eq!(world.run(100 * MS).handoffs(), vec![STEADY; procs]);
        assert_eq!(world.rests[1], Rest::For(FASTEST));
        assert_eq!(world.rests.last(), Some(&Rest::For(STEADY)));
    }
}

#[test]
fn a_poll_that_woke_the_monitor_gets_one_quick_second_look() {
    let mut world = World::after_dozing(vec![Thread::Asleep]);
    assert_eq!(world.run(100 * MS).handoffs(), [FOLLOW_UP]);
    let mut world = World::after_dozing(vec![Thread::Healthy]);
    assert_eq!(world.run(MS).rests[..2], [FOLLOW_UP, STEADY].map(Rest::For));
}

#[test]
fn the_monitor_stays_wary_for_a_while_after_a_blocked_poll() {
    let mut world = World::new(vec![Thread::Asleep]);
    assert_eq!(world.run(40 * MS).rests.last(), Some(&Rest::For(WARY)));
    assert_eq!(world.run(20 * MS).rests.last(), Some(&Rest::For(STEADY)));
}

#[test]
fn a_stall_that_delays_nobody_keeps_its_p_for_10_ms() {
    for thread in [Thread::Asleep, Thread::Computing] {
        let mut world = World::new(vec![thread]).with_nothing_waiting();
        let handoffs = world.run(100 * MS).handoffs();
        assert!(matches!(handoffs[..], [at] if (10 * MS..11 * MS).contains(&at)));
    }
}

#[test]
fn a_long_poll_is_handed_off_at_the_third_look() {
    let mut world = World::new(vec![Thread::Computing, Thread::Healthy]);
    let actions: Vec<_> = world
        .run(100 * MS)
        .log
        .iter()
        .map(|entry| entry.1)
        .collect();
    assert_eq!(actions, [Action::HandOff(0, Stall::Long)]);
    assert_eq!(world.handoffs(), [2 * STEADY]);
}

#[test]
fn starved_threads_keep_their_ps() {
    assert_eq!(
        World::new(vec![Thread::Starved; 64])
            .run(500 * MS)
            .handoffs(),
        []
    );
}

#[test]
fn a_throttled_process_is_not_taken_for_blocked_even_without_procfs() {
    let mut world = World {
        procfs: false,
        ..World::new(vec![Thread::Starved; 2])
    };
    world.run(MS).lateness = 90 * MS;
    world.run(MS).lateness = Duration::ZERO;
    assert_eq!(world.run(2 * MS).handoffs(), []);
}

#[test]
fn a_monitor_that_is_always_late_still_hands_off() {
    let mut world = World {
        lateness: 50 * MS,
        ..World::new(vec![Thread::Asleep])
    };
    assert_eq!(world.run(200 * MS).handoffs().len(), 1);
}

#[test]
fn blocked_polls_are_found_without_procfs() {
    let mut world = World {
        procfs: false,
        ..World::new(vec![Thread::Asleep])
    };
    assert!(matches!(world.run(100 * MS).handoffs()[..], [at] if at < 7 * MS));
}

#[test]
fn blocked_threads_stop_at_the_cap_and_the_monitor_slows_down() {
    for procs in [2, 64] {
        let mut world = World::endless(Thread::Asleep, procs);
        assert_eq!(world.run(500 * MS).handoffs().len(), 512);
        assert_eq!(
            world
                .times(|action| matches!(action, Action::AtCap(_)))
                .len(),
            procs
        );
        assert_eq!(world.rests.last(), Some(&Rest::For(SLOWEST)));
    }
}

#[test]
fn only_a_waiting_block_on_passes_the_cap() {
    for (intent, handoffs) in [(Intent::Blocking, 0), (Intent::Waiting, 1)] {
        let mut world = World::new(vec![Thread::Asleep]);
        world.seen.blocked_threads = 512;
        world.seen.seats[0].intent = intent;
        assert_eq!(world.run(150 * MS).handoffs().len(), handoffs);
    }
}

#[test]
fn long_polls_get_the_larger_allowance_only_beside_io() {
    for procs in [2, 64] {
        for (busy_io, per_proc) in [(false, 2), (true, 16)] {
            let mut world = World {
                busy_io,
                ..World::endless(Thread::Computing, procs)
            };
            assert_eq!(world.run(900 * MS).handoffs().len(), per_proc * procs);
        }
    }
}

#[test]
fn only_the_first_of_a_crowd_must_prove_very_long() {
    let mut world = World {
        busy_io: true,
        ..World::endless(Thread::Computing, 1)
    };
    let handoffs = world.run(100 * MS).handoffs();
    let slow = handoffs
        .windows(2)
        .filter(|pair| pair[1] - pair[0] >= 10 * MS);
    assert_eq!((handoffs.len(), slow.count()), (16, 1));
}

#[test]
fn endless_loops_do_not_hold_queued_tasks_for_ever() {
    assert_eq!(
        World::endless(Thread::Computing, 1)
            .run(1500 * MS)
            .handoffs()
            .len(),
        3
    );
}

#[test]
fn with_handoff_off_only_declared_blocking_loses_its_p() {
    let mut world = World::new(vec![Thread::Asleep, Thread::Computing, Thread::Asleep]);
    world.policy = Policy::new(Limits {
        handoff: false,
        max_blocked: 512,
    });
    world.seen.seats[2].intent = Intent::Blocking;
    assert_eq!(world.run(100 * MS).handoffs().len(), 1);
    assert!(world.threads[2] == Thread::Healthy);
}

#[test]
fn the_network_is_polled_only_when_nobody_else_does() {
    let polls = |mut world: World| world.run(3 * MS).times(|a| *a == Action::PollNetwork).len();
    assert_eq!(polls(World::new(vec![Thread::Starved])), 4);
    assert_eq!(polls(World::new(vec![Thread::Starved, Thread::Healthy])), 0);
    assert_eq!(
        polls(World::new(vec![Thread::Starved]).with_nothing_waiting()),
        0
    );
}
