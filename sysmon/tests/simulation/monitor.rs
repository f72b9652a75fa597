//! When a poll is taken for stalled, and how often the monitor looks.

use std::time::Duration;

use unstall_sysmon::tuning::{FAST_TICK, SLOW_TICK, TICK};
use unstall_sysmon::{Intent, Rest};

use crate::world::Work::{Compute, Short, Sleep, Starve};
use crate::world::{MS, World};

const HOUR: Duration = Duration::from_secs(3600);

/// With a monitor that has been ticking.
fn busy(procs: usize) -> World {
    let mut world = World::new(procs);
    world.spawn(100 * procs, Short).finish_within(10 * MS);
    world
}

#[test]
fn healthy_polls_are_left_alone_at_the_steady_pace() {
    for procs in [2, 16, 64] {
        let mut world = World::new(procs);
        world.spawn(1000 * procs, Short).finish_within(60 * MS);
        assert_eq!(world.handoffs, []);
        assert!(world.rests[1..].iter().all(|rest| *rest == Rest::For(TICK)));
    }
}

#[test]
fn an_idle_executor_lets_the_monitor_sleep() {
    let mut world = World::new(2);
    world.now = MS;
    assert!(
        world
            .run(10 * MS)
            .rests
            .iter()
            .all(|rest| *rest == Rest::UntilNeeded)
    );
}

#[test]
fn every_stalled_p_is_handed_off_within_2_ms() {
    for procs in [2, 16, 64] {
        for work in [Sleep(HOUR), Compute(HOUR)] {
            let mut world = busy(procs);
            let start = world.now;
            world.spawn(procs, work).run(30 * MS);
            assert_eq!(world.handoffs.len(), procs);
            assert!(
                world.handoffs.iter().all(|at| *at - start <= 2 * MS),
                "{work:?}"
            );
        }
    }
}

#[test]
fn a_poll_that_woke_the_monitor_gets_a_quick_second_look() {
    assert_eq!(
        World::new(1).spawn(1, Sleep(HOUR)).run(MS).handoffs,
        [FAST_TICK]
    );
}

#[test]
fn ticks_are_fast_after_a_blocked_poll_and_then_slow_down() {
    let mut world = busy(1);
    world.spawn(1, Sleep(HOUR)).spawn(1000, Short).run(2 * MS);
    assert_eq!(world.rests.last(), Some(&Rest::For(FAST_TICK)));
    assert_eq!(world.run(20 * MS).rests.last(), Some(&Rest::For(TICK)));
}

#[test]
fn a_stall_that_delays_nobody_keeps_its_p_for_10_ms() {
    for work in [Sleep(HOUR), Compute(HOUR)] {
        let mut world = World::new(1);
        world.poller_attended = true;
        let handoffs = &world.spawn(1, work).run(30 * MS).handoffs;
        assert!(matches!(handoffs[..], [at] if (10 * MS..11 * MS).contains(&at)));
    }
}

#[test]
fn starved_threads_keep_their_ps() {
    assert_eq!(World::new(64).spawn(100, Starve).run(300 * MS).handoffs, []);
}

#[test]
fn a_throttled_process_is_not_taken_for_blocked_even_without_procfs() {
    let mut world = World::new(2);
    world.has_procfs = false;
    world.spawn(2, Starve).run(MS).lateness = 90 * MS;
    world.run(MS).lateness = Duration::ZERO;
    assert_eq!(world.run(92 * MS).handoffs, []);
}

#[test]
fn a_monitor_that_is_always_late_still_hands_off() {
    let mut world = World::new(1);
    world.lateness = 50 * MS;
    assert_eq!(world.spawn(1, Sleep(HOUR)).run(200 * MS).handoffs.len(), 1);
}

#[test]
fn blocked_polls_are_found_without_procfs() {
    let mut world = World::new(1);
    world.has_procfs = false;
    assert!(matches!(world.spawn(1, Sleep(HOUR)).run(20 * MS).handoffs[..], [at] if at < 7 * MS));
}

#[test]
fn the_monitor_slows_down_when_it_can_do_nothing() {
    let mut world = World::new(2);
    world.request(10, Compute(HOUR)).run(100 * MS);
    assert_eq!(world.rests.last(), Some(&Rest::For(SLOW_TICK)));
}

#[test]
fn only_a_waiting_block_on_passes_the_limits() {
    for (intent, past) in [(Intent::Blocking, false), (Intent::Waiting, true)] {
        let mut world = World::new(16);
        world.intent = intent;
        world.request(600, Sleep(HOUR)).run(2000 * MS);
        assert_eq!(world.handoffs.len() > 512, past);
    }
}

#[test]
fn with_handoff_off_only_declared_blocking_loses_its_p() {
    for (intent, handoffs) in [(Intent::Async, 0), (Intent::Blocking, 1)] {
        let mut world = World::new(1);
        (world.handoff, world.intent) = (false, intent);
        assert_eq!(
            world.spawn(1, Sleep(HOUR)).run(30 * MS).handoffs.len(),
            handoffs
        );
    }
}

#[test]
fn the_network_is_polled_only_when_nobody_else_does() {
    for is_attended in [false, true] {
        let mut world = World::new(1);
        world.poller_attended = is_attended;
        assert_eq!(
            world.spawn(1, Starve).run(3 * MS).netpolls == 0,
            is_attended
        );
    }
}
