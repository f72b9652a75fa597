//! On a paused clock, tests assert exact times.

use std::future::pending;
use std::pin::pin;

use futures::poll;
use unstall::sync::mpsc;
use unstall::time::{self, Duration, Instant, MissedTickBehavior, advance, sleep, timeout};
use unstall::{Executor, spawn};

fn paused(test: impl AsyncFnOnce(Instant)) {
    let executor = Executor::builder()
        .current_thread()
        .start_paused(true)
        .build();
    executor
        .unwrap()
        .block_on(async { test(Instant::now()).await });
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[test]
fn sleeps_end_in_order_at_whole_milliseconds() {
    paused(async |start| {
        let (ended, mut ends) = mpsc::unbounded_channel();
        for micros in [86_400_000_000, 1, 70_000, 2_001, 5_000_500] {
            let ended = ended.clone();
            spawn(async move {
                sleep(Duration::from_micros(micros)).await;
                ended.send(start.elapsed()).unwrap();
            });
        }
        for expected in [1, 3, 70, 5_001, 86_400_000] {
            assert_eq!(ends.recv().await, Some(ms(expected)));
        }
    });
}

#[test]
fn each_missed_tick_behavior_keeps_its_documented_schedule() {
    for (behavior, schedule) in [
        (MissedTickBehavior::Burst, [20, 30, 40]),
        (MissedTickBehavior::Delay, [45, 55, 65]),
        (MissedTickBehavior::Skip, [40, 50, 60]),
    ] {
        paused(async |start| {
            let mut ticks = time::interval_at(start + ms(10), ms(10));
            ticks.set_missed_tick_behavior(behavior);
            advance(ms(35)).await;
            assert_eq!(ticks.tick().await, start + ms(10));
            for due in schedule {
                assert_eq!(ticks.tick().await, start + ms(due));
                assert_eq!(start.elapsed(), ms(due.max(35)));
            }
        });
    }
}

#[test]
fn advancing_fires_only_the_timers_that_it_passes() {
    paused(async |_| {
        let (mut near, mut far) = (pin!(sleep(ms(10))), pin!(sleep(ms(11))));
        assert!(poll!(&mut near).is_pending() && poll!(&mut far).is_pending());
        advance(ms(10)).await;
        assert!(near.is_elapsed() && !far.is_elapsed());
    });
}

#[test]
fn a_timer_set_while_paused_fires_after_resuming() {
    paused(async |start| {
        let mut nap = pin!(sleep(ms(3_600_002)));
        assert!(poll!(&mut nap).is_pending());
        advance(ms(3_600_000)).await;
        time::resume();
        nap.await;
        assert!(start.elapsed() >= ms(3_600_002));
    });
}

#[test]
fn a_ready_future_beats_its_timeout_and_an_endless_one_never_fires() {
    paused(async |start| {
        let late = timeout(ms(1), async { 7 });
        advance(ms(5)).await;
        assert_eq!(late.await, Ok(7));

        let endless = timeout(Duration::MAX, pending::<()>());
        assert!(timeout(ms(1 << 41), endless).await.is_err());
        assert_eq!(start.elapsed(), ms(5 + (1 << 41)));
    });
}
