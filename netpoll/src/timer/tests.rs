//! The wheel and the alarm against a plain model, on simulated time.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;

use super::testing::{FAR, PolledTimer, Rig, wake_all};
use super::tick::{self, PER_MILLI, Tick};
use super::{ClockMode, Timer, TimersClosed};

/// A distance of any magnitude up to `bits`.
fn distance(rng: &mut Rng, bits: u32) -> Tick {
    let bits = rng.u32(..=bits);
    rng.u64(1..=1 << bits)
}

#[test]
fn timers_fire_exactly_when_due_and_the_alarm_covers_the_rest() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let bits = rng.u32(3..40);
        let rig = Rig::new(3, ClockMode::Real);
        let mut now = FAR - 5;
        let mut live: Vec<(Tick, PolledTimer)> = Vec::new();
        for _ in 0..400 {
            let deadline = now + distance(&mut rng, bits);
            let chosen = rng.choice(0..live.len());
            match (rng.u8(..8), chosen) {
                (0, Some(chosen)) => {
                    let wakes = live.swap_remove(chosen).1.cancel();
                    assert_eq!(Arc::strong_count(&wakes), 1, "seed {seed}");
                }
                (1 | 2, Some(chosen)) => {
                    live[chosen].0 = deadline;
                    live[chosen].1.timer.as_mut().reset_to(deadline);
                }
                (3, _) => {
                    now += distance(&mut rng, bits - 2);
                    rig.fire(now);
                }
                _ => live.push((deadline, rig.start(rng.usize(..3), deadline))),
            }
            live.retain_mut(|(deadline, waiter)| {
                let due = *deadline <= now;
                assert_eq!(waiter.woken(), usize::from(due), "seed {seed}");
                assert_eq!(waiter.poll().is_ready(), due, "seed {seed}");
                assert!(due || rig.alarm_covers(*deadline), "seed {seed}");
                !due
            });
            assert_eq!(rig.timers.is_empty(), live.is_empty(), "seed {seed}");
        }
    }
}

#[test]
fn a_crowd_fires_in_order_and_in_batches_that_survive_cancelling() {
    let mut rng = Rng::with_seed(1);
    let rig = Rig::new(1, ClockMode::Real);
    let deadlines = (0..5000).map(|_| FAR + rng.u64(..100_000));
    let mut live: Vec<_> = deadlines.map(|at| (at, rig.start(0, at))).collect();
    live.sort_by_key(|(deadline, _)| *deadline);
    while !live.is_empty() {
        rig.fire(2 * FAR);
        let (fired, waiting): (Vec<_>, _) = live.into_iter().partition(|(_, w)| w.woken() == 1);
        live = waiting;
        assert!(fired.len() <= 512);
        if let Some(&(next, _)) = live.first() {
            assert!(fired.iter().all(|(deadline, _)| *deadline <= next));
            assert!(rig.alarm_covers(next));
            live.remove(rng.usize(..live.len()));
        }
    }
    assert!(rig.timers.is_empty());
}

#[test]
fn rounding_is_never_early_and_stays_within_the_slack() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..10_000 {
        let end = Duration::from_nanos(distance(&mut rng, 62));
        let (exact, length) = (tick::ceil(end), distance(&mut rng, 14));
        assert!(tick::to_duration(tick::floor(end)) <= end && end <= tick::to_duration(exact));
        let rounded = tick::coarsen(exact, length);
        assert!((exact..=exact + length / 16).contains(&rounded));
        assert!(rounded <= exact.next_multiple_of(PER_MILLI));
    }
}

#[test]
fn later_timers_leave_the_alarm_alone() {
    let rig = Rig::new(1, ClockMode::Real);
    drop(rig.start(0, FAR));
    let setting = rig.alarm();
    for later in 0..100 {
        drop(rig.start(0, FAR + later));
    }
    assert_eq!(rig.alarm(), setting);
    rig.fire(FAR);
    assert_eq!(rig.alarm(), None);
}

#[test]
fn a_paused_clock_jumps_past_cancelled_timers_to_a_whole_millisecond() {
    let rig = Rig::new(2, ClockMode::Paused);
    let start = rig.timers.now();
    let cancelled = rig.start(1, 3 * PER_MILLI);
    let waiter = rig.start(1, 7 * PER_MILLI + 1);
    drop(cancelled);
    assert_eq!(rig.alarm(), None);

    assert!(wake_all(|wakers| rig.timers.advance_to_next(wakers)));
    assert_eq!(waiter.woken(), 1);
    assert!(!wake_all(|wakers| rig.timers.advance_to_next(wakers)));
    assert_eq!(rig.timers.now() - start, Duration::from_millis(8));
}

#[test]
fn resuming_sets_the_alarm_for_the_time_that_is_left() {
    let rig = Rig::new(1, ClockMode::Paused);
    let _waiter = rig.start(0, 2 * FAR);
    rig.timers.advance(tick::to_duration(FAR)).unwrap();
    assert_eq!(rig.alarm(), None);
    rig.timers.resume().unwrap();
    assert!(rig.alarm_covers(FAR));
}

#[test]
fn shutdown_wakes_waiters_and_fails_old_and_new_timers() {
    let rig = Rig::new(1, ClockMode::Real);
    let mut waiter = rig.start(0, tick::ceil(Duration::MAX));
    wake_all(|wakers| rig.timers.shutdown(wakers));
    assert_eq!(waiter.woken(), 1);
    assert_eq!(waiter.poll(), Poll::Ready(Err(TimersClosed)));
    assert_eq!(rig.start(0, FAR).poll(), Poll::Ready(Err(TimersClosed)));
}

#[test]
fn a_timer_is_small() {
    assert!(size_of::<Option<Timer>>() <= 48);
}
