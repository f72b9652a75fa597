//! Spawning, joining, aborting and waking.

use std::collections::HashSet;
use std::future::{pending, poll_fn};
use std::sync::mpsc;
use std::task::{Poll, Waker};

use futures::task::SpawnExt;
use unstall::task::{self, yield_now};
use unstall::{Handle, spawn};

use crate::support::*;

#[test]
fn outputs_of_any_size_and_alignment_come_back() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    async fn round_trip<T: Copy + PartialEq + Send + Sync + 'static>(value: T) {
        let echo = async move {
            yield_now().await;
            assert_eq!(std::ptr::from_ref(&value).addr() % align_of::<T>(), 0);
            value
        };
        assert!(spawn(echo).await.unwrap() == value);
    }
    for executor in every_kind() {
        executor.block_on(async {
            for byte in 0..=255 {
                round_trip(()).await;
                round_trip(Aligned(byte)).await;
                round_trip([byte; 1000]).await;
                round_trip([byte; 10_000]).await;
            }
        });
    }
}

#[test]
fn a_recursive_tree_is_summed_exactly() {
    fn sum(from: u64, to: u64) -> task::JoinHandle<u64> {
        spawn(async move {
            if to - from == 1 {
                return from;
            }
            let (left, right) = (sum(from, from.midpoint(to)), sum(from.midpoint(to), to));
            left.await.unwrap() + right.await.unwrap()
        })
    }
    for executor in every_kind() {
        assert_eq!(
            executor.block_on(async { sum(0, 20_000).await }).unwrap(),
            199_990_000
        );
        eventually(|| executor.metrics().num_alive_tasks() == 0);
    }
}

#[test]
fn a_panic_reaches_its_handle_and_nobody_else() {
    for executor in every_kind() {
        let bad = executor.spawn(async { panic!("bad {}", std::hint::black_box(7)) });
        let (id, good) = (bad.id(), executor.spawn(async { 1 }));
        let error = executor.block_on(bad).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("task {id} panicked with message \"bad 7\"")
        );
        assert_eq!(
            error.into_panic().downcast_ref::<String>().unwrap(),
            "bad 7"
        );
        assert_eq!(executor.block_on(good).unwrap(), 1);
    }
}

#[test]
fn future_and_output_are_dropped_once_however_the_task_ends() {
    for executor in every_kind() {
        for case in 0..400 {
            let [yields, panics, aborts, detaches] = [1, 2, 4, 8].map(|bit| case & bit != 0);
            let (futures, made, outputs) = (Count::default(), Count::default(), Count::default());
            let (guard, made_here, output) = (futures.on_drop(), made.clone(), outputs.clone());
            let handle = executor.spawn(async move {
                let _guard = guard;
                if yields {
                    yield_now().await;
                }
                if panics {
                    std::panic::resume_unwind(Box::new(()));
                }
                made_here.add();
                output.on_drop()
            });
            let watcher = handle.abort_handle();
            if aborts {
                watcher.abort();
            }
            let handle = (!detaches).then_some(handle);
            executor.block_on(async {
                if let Some(Err(error)) = futures::future::OptionFuture::from(handle).await {
                    assert!(error.is_panic() && panics || error.is_cancelled() && aborts);
                }
                while !watcher.is_finished() || outputs.get() < made.get() {
                    yield_now().await;
                }
            });
            assert_eq!((futures.get(), outputs.get()), (1, made.get()));
        }
    }
}

#[test]
fn abort_drops_an_idle_task() {
    for executor in every_kind() {
        let (started, has_started) = futures::channel::oneshot::channel();
        let handle = executor.spawn(async move {
            started.send(()).unwrap();
            pending::<()>().await;
        });
        executor.block_on(has_started).unwrap();
        handle.abort();
        assert!(executor.block_on(handle).unwrap_err().is_cancelled());
    }
}

#[test]
fn each_wake_from_a_plain_thread_causes_one_poll() {
    for executor in every_kind() {
        let (wakers, inbox) = mpsc::channel::<Waker>();
        let waking = std::thread::spawn(move || inbox.iter().map(Waker::wake).count());
        let mut polls = 0;
        let task = executor.spawn(poll_fn(move |cx| {
            polls += 1;
            if polls > 2_000 {
                return Poll::Ready(());
            }
            wakers.send(cx.waker().clone()).unwrap();
            Poll::Pending
        }));
        executor.block_on(task).unwrap();
        assert_eq!(waking.join().unwrap(), 2_000);
    }
}

#[test]
fn ids_are_unique_across_threads_and_seen_from_inside() {
    let executor = with_procs(2);
    let spawn_many = || {
        (0..5_000)
            .map(|_| executor.spawn(async { task::id() }))
            .collect::<Vec<_>>()
    };
    let handles = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(spawn_many))
            .map(|thread| thread.join().unwrap())
    });
    let mut ids = HashSet::new();
    for handle in handles.into_iter().flatten() {
        let id = handle.id();
        assert_eq!(executor.block_on(handle).unwrap(), id);
        assert!(ids.insert(id));
    }
    assert_eq!(task::try_id(), None);
}

#[test]
fn it_is_a_futures_spawner_until_shutdown() {
    let executor = with_procs(1);
    let handle = executor.handle().clone();
    assert_eq!(
        executor.block_on(executor.spawn_with_handle(async { 5 }).unwrap()),
        5
    );
    drop(executor);
    assert!(
        SpawnExt::spawn(&handle, async {})
            .unwrap_err()
            .is_shutdown()
    );
}

#[test]
fn spawning_outside_an_executor_says_so() {
    assert!(Handle::try_current().unwrap_err().is_missing_context());
    let panic = std::panic::catch_unwind(|| spawn(async {})).unwrap_err();
    assert!(
        panic
            .downcast_ref::<String>()
            .unwrap()
            .contains("no reactor running")
    );
}

#[test]
fn resizing_loses_no_task_or_timer() {
    let executor = with_procs(2);
    let work = || async {
        for step in 0..50 {
            unstall::time::sleep(std::time::Duration::from_micros(step * 10)).await;
            yield_now().await;
        }
    };
    let tasks: Vec<_> = (0..200).map(|_| executor.spawn(work())).collect();
    for (task, procs) in tasks.into_iter().zip([8, 1, 64, 3, 1].into_iter().cycle()) {
        executor.set_procs(procs).unwrap();
        assert_eq!(executor.metrics().num_workers(), procs);
        executor.block_on(task).unwrap();
    }
}

#[test]
fn added_ps_run_tasks_in_parallel() {
    let executor = unstall::Executor::builder()
        .procs(1)
        .handoff(false)
        .build()
        .unwrap();
    let inside = Count::default();
    for _ in 0..3 {
        let inside = inside.clone();
        executor.spawn(async move { (inside.add(), inside.wait_for(3)) });
    }
    inside.wait_for(1);
    executor.set_procs(3).unwrap();
    inside.wait_for(3);
}
