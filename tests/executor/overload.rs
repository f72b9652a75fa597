//! More work than there are CPUs for. Order and threads are counted, and nothing is timed.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use unstall::task::yield_now;

use crate::health::health_server;
use crate::support::*;

fn compute_for(span: Duration) {
    let start = Instant::now();
    while start.elapsed() < span {}
}

#[test]
fn field_21_a_thousand_tasks_on_one_lock_get_few_threads() {
    let executor = with_procs(2);
    let shared = Arc::new((Mutex::new(0), Peak::default()));
    let tasks = (0..1000).map(|_| {
        let shared = Arc::clone(&shared);
        executor.spawn(async move {
            shared.1.during(|| {
                let mut count = shared.0.lock().unwrap();
                std::thread::sleep(Duration::from_micros(500));
                *count += 1;
            });
        })
    });
    executor.block_on(try_join_all(tasks)).unwrap();
    assert_eq!(*shared.0.lock().unwrap(), 1000);
    // Usually it is 8. A busy machine can make a wider lane seem to pay, or the lane seem stuck.
    assert!(shared.1.get() <= 64, "{} at once", shared.1.get());
}

#[test]
fn field_25_a_health_check_does_not_wait_for_a_round_of_yielding_tasks() {
    const TASKS: usize = 3000;
    let executor = with_procs(2);
    let check_health = health_server(&executor);
    let shared = Arc::new((AtomicUsize::new(0), AtomicBool::new(false)));
    let (polls, stop) = &*shared;
    let _stop = OnDrop(|| stop.store(true, Relaxed));
    let started = Count::default();
    for _ in 0..TASKS {
        let (shared, started) = (Arc::clone(&shared), started.clone());
        executor.spawn(async move {
            started.add();
            while !shared.1.load(Relaxed) {
                shared.0.fetch_add(1, Relaxed);
                compute_for(Duration::from_micros(100));
                yield_now().await;
            }
        });
    }
    started.wait_for(TASKS);
    let mut polls_meanwhile = [(); 9].map(|()| {
        let before = polls.load(Relaxed);
        check_health();
        polls.load(Relaxed) - before
    });
    polls_meanwhile.sort_unstable();
    // This thread may lose its CPU in some of the checks. In one queue, each would take two rounds.
    assert!(polls_meanwhile[4] < TASKS / 4, "{polls_meanwhile:?}");
}
