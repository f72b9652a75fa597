//! On the real clock, tests assert only that timers fire, and not before their time.

use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::mpsc;
use std::task::Poll;

use futures::poll;
use unstall::sync::oneshot;
use unstall::time::{Duration, Instant, Sleep, interval, sleep, sleep_until, timeout};
use unstall::{Executor, spawn};

const HOUR: Duration = Duration::from_secs(3600);
const MILLI: Duration = Duration::from_millis(1);

fn on_each_executor(test: impl AsyncFn()) {
    let current_thread = Executor::builder().current_thread().build();
    let procs = [1, 4].map(|procs| Executor::builder().procs(procs).build());
    for executor in procs.into_iter().chain([current_thread]) {
        executor.unwrap().block_on(test());
    }
}

#[test]
fn no_sleep_ends_early() {
    on_each_executor(async || {
        let sleeper = |seed| async move {
            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..5 {
                let (start, length) = (Instant::now(), Duration::from_nanos(rng.u64(..4_000_000)));
                if rng.bool() {
                    sleep(length).await;
                } else {
                    timeout(length, pending::<()>()).await.unwrap_err();
                }
                assert!(start.elapsed() >= length, "seed {seed}");
            }
        };
        for task in Vec::from_iter((0..2000).map(|seed| spawn(sleeper(seed)))) {
            task.await.unwrap();
        }
    });
}

#[test]
fn more_timers_than_a_batch_fire_at_one_deadline() {
    on_each_executor(async || {
        let deadline = Instant::now() + 50 * MILLI;
        for task in Vec::from_iter((0..10_000).map(|_| spawn(sleep_until(deadline)))) {
            task.await.unwrap();
            assert!(Instant::now() >= deadline);
        }
    });
}

#[test]
fn an_earlier_deadline_from_another_thread_wakes_the_first_waiter() {
    on_each_executor(async || {
        let mut nap = Some(Box::pin(sleep(HOUR)));
        let mut mover = None;
        poll_fn(|cx| {
            let Some(mut nap) = nap.take() else {
                return Poll::Ready(());
            };
            assert!(nap.as_mut().poll(cx).is_pending());
            mover = Some(std::thread::spawn(move || {
                nap.as_mut().reset(Instant::now() + MILLI);
                nap
            }));
            Poll::Pending
        })
        .await;
        assert!(mover.unwrap().join().unwrap().is_elapsed());
    });
}

#[test]
fn a_timer_fires_while_tasks_never_rest() {
    on_each_executor(async || {
        let restless = async || {
            loop {
                sleep_until(Instant::now() - MILLI).await;
            }
        };
        for task in Vec::from_iter((0..8).map(|_| spawn(timeout(5 * MILLI, restless())))) {
            assert!(task.await.unwrap().is_err());
        }
    });
}

#[test]
fn a_timer_fires_while_the_worker_that_armed_it_is_blocked() {
    let executor = Executor::builder().procs(1).build().unwrap();
    let blocker = executor.spawn(async {
        let (done, wait) = mpsc::channel();
        let (armed, was_armed) = oneshot::channel();
        spawn(async move {
            let mut ticks = interval(MILLI);
            ticks.tick().await;
            armed.send(()).unwrap();
            for _ in 0..5 {
                ticks.tick().await;
            }
            done.send("ticked").unwrap();
        });
        was_armed.await.unwrap();
        wait.recv()
    });
    assert_eq!(executor.block_on(blocker).unwrap(), Ok("ticked"));
}

#[test]
fn a_timer_can_be_awaited_on_a_plain_thread() {
    let executor = Executor::builder().procs(1).build().unwrap();
    let _inside = executor.handle().enter();
    let mut nap = pin!(sleep(MILLI));
    futures::executor::block_on(nap.as_mut());
    assert!(Instant::now() >= nap.deadline());
}

#[test]
fn a_timer_that_outlives_its_executor_says_so() {
    let executor = Executor::builder().procs(1).build().unwrap();
    let (nap, _dropped_late) = executor.block_on(async {
        let mut naps = (Box::pin(sleep(HOUR)), Box::pin(sleep(HOUR)));
        assert!(poll!(&mut naps.0).is_pending() && poll!(&mut naps.1).is_pending());
        naps
    });
    drop(executor);
    let panic = catch_unwind(AssertUnwindSafe(|| futures::executor::block_on(nap))).unwrap_err();
    assert!(panic.downcast_ref::<&str>().unwrap().contains("shut down"));
}

#[test]
#[should_panic(expected = "must be called from the context")]
fn a_timer_outside_an_executor_says_so() {
    drop(sleep(MILLI));
}

#[test]
fn a_sleep_fits_a_cache_line() {
    assert!(size_of::<Sleep>() <= 64);
}
