//! `!Send` tasks and the current-thread executor.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use unstall::Executor;
use unstall::task::{LocalSet, spawn_local, yield_now};

use crate::support::*;

/// Counts a drop, if it happens on the thread that made it.
fn stays_here(drops: &Rc<Cell<usize>>) -> impl Sized + use<> {
    let (home, drops) = (thread::current().id(), Rc::clone(drops));
    OnDrop(move || drops.set(drops.get() + usize::from(thread::current().id() == home)))
}

#[test]
fn field_16_a_local_task_aborted_from_afar_is_dropped_at_home() {
    for executor in every_kind() {
        for drop_the_set in [false, true] {
            let (set, drops) = (LocalSet::new(), Rc::default());
            let guard = stays_here(&drops);
            let task = set.spawn_local(async move { (pending::<()>().await, guard).0 });
            set.block_on(&executor, yield_now());
            let remote = task.abort_handle();
            let aborting = thread::spawn(move || remote.abort());
            if drop_the_set {
                drop(set);
            } else {
                executor.block_on(set);
            }
            assert_eq!(drops.get(), 1);
            assert!(executor.block_on(task).unwrap_err().is_cancelled());
            aborting.join().unwrap();
        }
    }
}

#[test]
fn field_16_a_local_task_that_blocks_stays_on_its_thread() {
    let executor = with_procs(1);
    let home = thread::current().id();
    LocalSet::new().block_on(&executor, async {
        let task = spawn_local(async move {
            let ran = Count::default();
            let other = ran.clone();
            unstall::spawn(async move { other.add() });
            ran.wait_for(1);
            thread::sleep(Duration::from_millis(15));
            unstall::time::sleep(Duration::from_millis(1)).await;
            thread::current().id()
        });
        assert_eq!(task.await.unwrap(), home);
    });
}

#[test]
fn a_local_executor_needs_no_set_and_refuses_other_threads() {
    let executor = Executor::builder().build_local().unwrap();
    let drops = Rc::default();
    let guard = stays_here(&drops);
    executor.spawn_local(async move { (pending::<()>().await, guard).0 });
    let output = executor.block_on(async { spawn_local(async { Rc::new(3) }).await });
    assert_eq!(*output.unwrap(), 3);
    let handle = executor.handle().clone();
    let elsewhere = thread::spawn(move || handle.block_on(async { drop(spawn_local(async {})) }));
    assert!(elsewhere.join().is_err());
    drop(executor);
    assert_eq!(drops.get(), 1);
}

#[test]
fn threads_take_turns_to_drive_a_current_thread_executor() {
    let executor = current_thread();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for number in 0..200 {
                    assert_eq!(
                        executor
                            .block_on(executor.spawn(async move { number }))
                            .unwrap(),
                        number
                    );
                }
            });
        }
    });
}

#[test]
fn a_task_dropped_with_its_set_may_block() {
    let (tx, mut rx) = unstall::sync::mpsc::channel(1);
    let guard = OnDrop(move || tx.blocking_send(1).unwrap());
    let set = LocalSet::new();
    set.spawn_local(async move { (pending::<()>().await, guard).0 });
    set.block_on(&current_thread(), yield_now());
    drop(set);
    assert_eq!(rx.try_recv(), Ok(1));
}

#[test]
fn exit_from_a_task_ends_a_process_whose_scheduler_is_a_thread_local() {
    const NAME: &str = "local::exit_from_a_task_ends_a_process_whose_scheduler_is_a_thread_local";
    thread_local! {
        static SET: LocalSet = LocalSet::new();
        static EXECUTOR: Executor = current_thread();
    }
    async fn exit() {
        yield_now().await;
        std::process::exit(42)
    }
    match std::env::var("EXIT_FROM").as_deref() {
        Ok("set") => SET.with(|set| {
            set.block_on(&current_thread(), set.spawn_local(exit()))
                .unwrap()
        }),
        Ok("task") => EXECUTOR.with(|executor| executor.block_on(executor.spawn(exit())).unwrap()),
        Ok(_) => EXECUTOR.with(|executor| {
            executor.spawn(async {
                loop {
                    yield_now().await
                }
            });
            executor.block_on(exit());
        }),
        Err(_) => {}
    }
    for place in ["set", "task", "main"] {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child
            .args(["--exact", NAME])
            .env("EXIT_FROM", place)
            .output();
        assert_eq!(output.unwrap().status.code(), Some(42), "{place}");
    }
}
