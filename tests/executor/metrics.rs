//! The stable metrics mean what tokio says.

use std::time::{Duration, Instant};

use unstall::task::yield_now;

use crate::support::*;

#[test]
fn busy_time_is_current_at_full_load_and_never_outruns_the_clock() {
    for executor in [current_thread(), with_procs(1)] {
        let metrics = executor.metrics();
        let task = executor.spawn(async move {
            let before = Instant::now();
            let first = metrics.worker_total_busy_duration(0);
            let after = Instant::now();
            while after.elapsed() < Duration::from_millis(20) {
                yield_now().await;
            }
            let least = after.elapsed();
            let busy = metrics.worker_total_busy_duration(0) - first;
            // A poll that loses its P leaves it idle.
            assert!(
                busy >= least || metrics.snapshot().handoffs() > 0,
                "{busy:?}"
            );
            assert!(busy <= before.elapsed(), "{busy:?}");
        });
        executor.block_on(task).unwrap();
    }
}

#[test]
fn busy_time_stands_still_while_a_worker_is_idle() {
    let executor = with_procs(1);
    wait_until_idle(&executor);
    let busy = || executor.metrics().worker_total_busy_duration(0);
    let first = busy();
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!(busy(), first);
}

#[test]
fn workers_that_are_still_starting_are_not_blocking_threads() {
    for _ in 0..50 {
        let mut builder = unstall::Executor::builder();
        let executor = builder.procs(4).handoff(false).build().unwrap();
        assert_eq!(executor.metrics().snapshot().blocking_threads, 0);
    }
}
