//! No pattern of short polls keeps another task, a timer or a socket from its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use unstall::task::coop::{consume_budget, has_budget_remaining, unconstrained};
use unstall::task::yield_now;
use unstall::{Executor, spawn, sync::mpsc};

use crate::support::*;

/// With one P and no handoff, a timer, a socket and a newcomer must all get past `hog`.
fn others_get_past<F: Future<Output = ()> + Send + 'static>(hog: impl Fn(Arc<AtomicBool>) -> F) {
    let one_proc = Executor::builder().procs(1).handoff(false).build().unwrap();
    for executor in [current_thread(), one_proc] {
        let stop = Arc::new(AtomicBool::new(false));
        let hog = executor.spawn(hog(Arc::clone(&stop)));
        let neighbour = executor.spawn(async move {
            let (ours, theirs) = unstall::net::UnixDatagram::pair().unwrap();
            let reader = spawn(async move { ours.recv(&mut [0; 4]).await.unwrap() });
            unstall::time::sleep(Duration::from_millis(1)).await;
            theirs.send(b"hi").await.unwrap();
            assert_eq!(reader.await.unwrap(), 2);
            stop.store(true, Relaxed);
        });
        executor.block_on(neighbour).unwrap();
        executor.block_on(hog).unwrap();
    }
}

#[test]
fn a_yield_loop() {
    others_get_past(|stop| async move {
        while !stop.load(Relaxed) {
            yield_now().await;
        }
    });
}

#[test]
fn an_always_ready_channel() {
    others_get_past(|stop| async move {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        while !stop.load(Relaxed) {
            sender.send(()).unwrap();
            receiver.recv().await;
        }
    });
}

#[test]
fn two_tasks_that_wake_each_other() {
    others_get_past(|stop| async move {
        while !stop.load(Relaxed) {
            spawn(async {}).await.unwrap();
        }
    });
}

#[test]
fn the_budget_is_128_operations_unless_unconstrained() {
    current_thread().block_on(async {
        for _ in 0..128 {
            assert!(has_budget_remaining());
            consume_budget().await;
        }
        assert!(!has_budget_remaining());
        assert!(unconstrained(async { has_budget_remaining() }).await);
    });
}

#[test]
fn another_executor_inside_a_poll_gets_its_budget_back() {
    let executor = with_procs(1);
    let nested = async {
        futures::executor::block_on(async {
            for _ in 0..1_000 {
                consume_budget().await;
            }
        });
    };
    executor.block_on(executor.spawn(nested)).unwrap();
}
