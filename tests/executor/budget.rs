//! Whether an await is ready depends on counts, and never on how long a poll has run.

use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use unstall::sync::{Mutex, mpsc};

use crate::support::*;

/// Long enough for sysmon to see the poll several times.
fn compute() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(5) {}
}

#[test]
fn a_ready_message_is_found_after_a_long_computation() {
    let executor = with_procs(2);
    for _ in 0..10 {
        let task = executor.spawn(async {
            let (sender, mut receiver) = mpsc::unbounded_channel();
            sender.send(1).unwrap();
            // A queued task keeps sysmon awake.
            unstall::spawn(async {});
            compute();
            receiver.recv().now_or_never()
        });
        assert_eq!(executor.block_on(task).unwrap(), Some(Some(1)));
    }
}

#[test]
fn an_uncontended_mutex_under_buffer_unordered_does_not_deadlock() {
    let (executor, done) = (with_procs(2), Count::default());
    let finished = done.clone();
    executor.spawn(async move {
        let total = &Mutex::new(0);
        let item = |_| async move {
            compute();
            *total.lock().await += 1;
        };
        let mut items = futures::stream::iter(0..10)
            .map(item)
            .buffer_unordered(4)
            .boxed();
        while items.next().await.is_some() {
            *total.lock().await += 1;
        }
        assert_eq!(*total.lock().await, 20);
        finished.add();
    });
    done.wait_for(1);
}

#[test]
fn an_executor_inside_a_poll_gets_past_any_number_of_yields() {
    for executor in every_kind() {
        let yields = || futures::stream::iter(0..5000).then(|_| unstall::task::yield_now());
        let task = executor.spawn(async move { futures::executor::block_on(yields().count()) });
        assert_eq!(executor.block_on(task).unwrap(), 5000);
    }
}
