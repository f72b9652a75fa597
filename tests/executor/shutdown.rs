//! Every task is dropped once, and nothing is left behind.

use std::future::pending;
use std::time::Duration;

use unstall::task::yield_now;
use unstall::{Executor, spawn};

use crate::support::*;

#[test]
fn tasks_in_every_state_are_dropped_once() {
    for _ in 0..20 {
        for executor in every_kind() {
            let drops = Count::default();
            for number in 0..300 {
                let (guard, inner) = (drops.on_drop(), drops.on_drop());
                executor.spawn(async move {
                    let _guard = guard;
                    spawn(async move { (pending::<()>().await, inner).0 });
                    loop {
                        match number % 3 {
                            0 => yield_now().await,
                            1 => unstall::time::sleep(Duration::from_micros(50)).await,
                            _ => pending().await,
                        }
                    }
                });
                if number == 150 {
                    executor.block_on(yield_now());
                }
            }
            drop(executor);
            assert_eq!(drops.get(), 600);
        }
    }
}

#[test]
fn no_thread_or_descriptor_is_left_even_if_handles_are() {
    in_own_process(&[], || {
        let before = ["/proc/self/task", "/proc/self/fd"].map(entries);
        let handles = every_kind().map(|executor| {
            executor.block_on(executor.spawn_blocking(|| {})).unwrap();
            executor
                .block_on(executor.spawn(async { std::thread::sleep(Duration::from_millis(15)) }))
                .unwrap();
            (executor.handle().clone(), executor.spawn(pending::<()>()))
        });
        assert_eq!(entries("/proc/self/fd"), before[1]);
        // The kernel lists a joined thread for a moment longer.
        eventually(|| entries("/proc/self/task") == before[0]);
        for (handle, task) in handles {
            assert!(handle.block_on(task).unwrap_err().is_cancelled());
            assert!(
                handle
                    .block_on(handle.spawn(async {}))
                    .unwrap_err()
                    .is_cancelled()
            );
            assert!(
                handle
                    .block_on(handle.spawn_blocking(|| {}))
                    .unwrap_err()
                    .is_cancelled()
            );
        }
    });
}

#[test]
fn a_stuck_poll_is_released_by_the_drop_of_a_task_queued_behind_it() {
    let executor = Executor::builder().procs(1).handoff(false).build().unwrap();
    let (stuck, dropped) = (Count::default(), Count::default());
    let (now_stuck, guard) = (stuck.clone(), dropped.on_drop());
    executor.spawn(async move {
        spawn(async move { (pending::<()>().await, guard).0 });
        now_stuck.add();
        dropped.wait_for(1);
        now_stuck.add();
    });
    stuck.wait_for(1);
    drop(executor);
    assert_eq!(stuck.get(), 2);
}

#[test]
fn field_15_shutdown_timeout_outlasts_no_stuck_poll_job_or_destructor() {
    let executor = with_procs(2);
    let (stuck, release, ended) = (Count::default(), Count::default(), Count::default());
    let hang = || {
        let (stuck, release, ended) = (stuck.clone(), release.clone(), ended.clone());
        move || (stuck.add(), release.wait_for(1), ended.add()).0
    };
    let (in_poll, in_drop) = (hang(), OnDrop(hang()));
    executor.spawn(async move { in_poll() });
    executor.spawn_blocking(hang());
    executor.spawn(async move { (pending::<()>().await, in_drop).0 });
    stuck.wait_for(2);
    executor.shutdown_timeout(Duration::from_millis(10));
    assert_eq!(ended.get(), 0);
    release.add();
    ended.wait_for(3);
}

#[test]
fn queued_blocking_jobs_are_cancelled_and_running_ones_awaited() {
    let executor = Executor::builder()
        .procs(1)
        .max_blocking_threads(1)
        .build()
        .unwrap();
    let (started, dropped) = (Count::default(), Count::default());
    let (now_started, guard) = (started.clone(), dropped.on_drop());
    let running = executor.spawn_blocking(move || (now_started.add(), dropped.wait_for(1)).0);
    let queued = executor.spawn_blocking(move || drop(guard));
    started.wait_for(1);
    drop(executor);
    assert!(running.is_finished());
    assert!(
        futures::executor::block_on(queued)
            .unwrap_err()
            .is_cancelled()
    );
}
