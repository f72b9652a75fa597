//! `JoinSet`.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use fastrand::Rng;
use futures::channel::oneshot;
use unstall::Executor;
use unstall::task::{JoinSet, yield_now};

use crate::support::run;

#[test]
fn tasks_are_joined_in_the_order_in_which_they_finish() {
    run(async {
        let mut set = JoinSet::new();
        let mut gates: Vec<_> = (0..200)
            .map(|number| {
                let (open, gate) = oneshot::channel();
                (number, open, set.spawn(gate))
            })
            .collect();
        Rng::with_seed(1).shuffle(&mut gates);
        assert!(set.try_join_next().is_none());
        let mut order = Vec::new();
        for (number, open, task) in gates {
            open.send(number).unwrap();
            order.push(Ok(number));
            while !task.is_finished() {
                yield_now().await;
            }
        }
        assert_eq!(set.join_all().await, order);
    });
}

#[test]
fn every_task_is_joined_once_under_churn() {
    let executor = Executor::builder().procs(4).build().unwrap();
    executor.block_on(async {
        let rng = &mut Rng::with_seed(2);
        let (mut set, mut expected) = (JoinSet::new(), HashMap::new());
        // The second round is large enough for the set to give its memory back.
        for (count, joins_per_100) in [(5_000, 90), (20_000, 1), (5_000, 100)] {
            let mut spawned = 0;
            while spawned < count || !set.is_empty() {
                if spawned < count {
                    spawned += 1;
                    let number = rng.u32(..);
                    let task = set.spawn(async move { number });
                    if number % 8 == 0 {
                        task.abort();
                    }
                    expected.insert(task.id(), number);
                }
                if spawned == count || rng.u8(..100) < joins_per_100 {
                    match set.join_next_with_id().await.unwrap() {
                        Ok((id, number)) => assert_eq!(expected.remove(&id), Some(number)),
                        Err(error) => assert_eq!(expected.remove(&error.id()).unwrap() % 8, 0),
                    }
                }
                assert_eq!(set.len(), expected.len());
            }
            assert!(set.join_next().await.is_none());
        }
    });
}

#[test]
fn dropping_aborts_and_detaching_does_not() {
    run(async {
        let mut set = JoinSet::new();
        let (done, detached) = oneshot::channel();
        set.spawn(async { done.send(()).unwrap() });
        set.detach_all();

        let (held, aborted) = oneshot::channel::<()>();
        set.spawn(async move {
            let _held = held;
            pending().await
        });
        assert_eq!(detached.await, Ok(()));
        assert!(set.try_join_next().is_none());
        drop(set);
        assert!(aborted.await.is_err());
    });
}

#[test]
fn a_joiner_that_waited_before_detach_all_is_woken_by_a_later_task() {
    run(async {
        let mut set = JoinSet::new();
        set.spawn(pending());
        let woken = Arc::new(Woken::default());
        let waker = Waker::from(woken.clone());
        let mut cx = Context::from_waker(&waker);
        assert!(set.poll_join_next(&mut cx).is_pending());
        set.detach_all();
        assert!(!woken.0.load(SeqCst));
        set.spawn(async { 7 });
        while !woken.0.load(SeqCst) {
            yield_now().await;
        }
        assert_eq!(set.try_join_next().unwrap().unwrap(), 7);
    });
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}
