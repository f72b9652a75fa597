//! The parker, the current-thread scheduler, `LocalSet` and the blocking pool.

use std::future::pending;
use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::Duration;

use crate::Handle;
use crate::config::Config;
use crate::scheduler::Scheduler;
use crate::scheduler::Shared;
use crate::scheduler::single::Single;
use crate::{Executor, LocalSet, wait};
use unstall_primitives::model::{Drops, Flag, Gate, check, race, spawn, until};

pub(super) fn current_thread(config: Config) -> Executor {
    let scheduler = Shared::build(config, 1, |shared| Single::new(shared, None));
    Executor(Handle(Scheduler::Single(scheduler.unwrap())))
}

/// Waits for `flag`, which another thread sets and wakes from the first poll on.
async fn woken_from_elsewhere(flag: Flag) {
    let mut waiting = pin!(flag.wait());
    let mut thread = None;
    std::future::poll_fn(|cx| {
        let poll = waiting.as_mut().poll(cx);
        let flag = flag.clone();
        thread.get_or_insert_with(|| spawn(move || flag.set().wake()));
        poll
    })
    .await;
}

#[test]
fn a_parked_thread_is_woken() {
    check(|| race(|| wait(woken_from_elsewhere(Flag::default()))));
}

#[test]
fn a_driver_in_the_poller_is_woken_for_its_main_future() {
    check(|| {
        let executor = current_thread(crate::models::config());
        race(|| executor.block_on(woken_from_elsewhere(Flag::default())));
    });
}

#[test]
fn a_driver_in_the_poller_is_woken_for_a_task() {
    check(|| {
        let executor = current_thread(crate::models::config());
        let (handle, flag) = (executor.handle().clone(), Flag::default());
        let waiting = executor.handle().spawn(flag.wait());
        executor
            .block_on(executor.handle().spawn(async {}))
            .unwrap();
        race(|| {
            let spawner = spawn(move || drop(handle.spawn(async move { flag.set().wake() })));
            executor.block_on(waiting).unwrap();
            spawner.join().unwrap();
        });
    });
}

#[test]
fn the_seat_passes_to_a_second_driver() {
    check(|| {
        let executor = std::sync::Arc::new(current_thread(crate::models::config()));
        let shared = executor.clone();
        race(|| {
            let other = spawn(move || shared.block_on(async {}));
            executor
                .block_on(executor.handle().spawn(async {}))
                .unwrap();
            other.join().unwrap();
        });
    });
}

#[test]
fn a_current_thread_shutdown_meets_a_spawn() {
    check(|| {
        let (executor, drops) = (current_thread(crate::models::config()), Drops::default());
        let (handle, task) = (
            executor.handle().clone(),
            drops.token().held_through(pending::<()>()),
        );
        let task = race(|| {
            let spawner = spawn(move || (handle.spawn(task), handle));
            drop(executor);
            spawner.join().unwrap()
        });
        assert!(task.0.is_finished());
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_local_set_is_woken_from_another_thread() {
    check(|| {
        let (set, drops) = (LocalSet::new(), Drops::default());
        let task = woken_from_elsewhere(Flag::default());
        set.spawn_local(drops.local_token().held_through(task));
        race(|| wait(set));
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn dropping_a_local_set_meets_a_remote_wake_and_abort() {
    check(|| {
        let (mut set, flag, drops) = (LocalSet::new(), Flag::default(), Drops::default());
        let task = set.spawn_local(drops.local_token().held_through(flag.wait()));
        let _ = Pin::new(&mut set).poll(&mut Context::from_waker(Waker::noop()));
        let (waker, abort) = (flag.waker(), task.abort_handle());
        race(|| {
            let threads = [spawn(move || waker.wake()), spawn(move || abort.abort())];
            drop(set);
            assert_eq!(drops.count(), 1);
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
        });
    });
}

fn pool(threads: usize, keep_alive: Duration) -> Executor {
    current_thread(Config {
        max_blocking_threads: threads,
        keep_alive,
        ..crate::models::config()
    })
}

#[test]
fn a_job_meets_a_thread_that_goes_to_sleep_or_retires() {
    for keep_alive in [Duration::MAX, Duration::ZERO] {
        check(move || {
            let executor = pool(1, keep_alive);
            race(|| (0..2).for_each(|_| wait(executor.handle().spawn_blocking(|| {})).unwrap()));
        });
    }
}

#[test]
fn a_job_that_waits_for_another_gets_a_second_thread() {
    check(|| {
        let (executor, gate) = (pool(2, Duration::MAX), Gate::default());
        let opener = gate.clone();
        race(|| {
            let first = executor.handle().spawn_blocking(move || gate.pass());
            executor.handle().spawn_blocking(move || opener.open());
            wait(first).unwrap();
        });
    });
}

#[test]
fn a_called_thread_calls_the_next() {
    check(|| {
        let executor = pool(2, Duration::MAX);
        let two_that_need_each_other = || {
            let gate = Gate::default();
            let opener = gate.clone();
            let first = executor.handle().spawn_blocking(move || gate.pass());
            executor.handle().spawn_blocking(move || opener.open());
            wait(first).unwrap();
        };
        two_that_need_each_other();
        until(|| executor.handle().shared().blocking.stats().idle == 2);
        race(two_that_need_each_other);
    });
}

#[test]
fn shutdown_runs_a_mandatory_job_and_joins_its_thread() {
    check(|| {
        let (executor, drops) = (pool(1, Duration::MAX), Drops::default());
        let (handle, token) = (executor.handle().clone(), drops.token());
        let (optional, mandatory) = race(|| {
            let jobs = (
                handle.spawn_job(move || drop(token), false),
                handle.spawn_job(|| {}, true),
            );
            drop(executor);
            jobs
        });
        assert!(optional.is_finished() && mandatory.is_finished());
        assert_eq!(drops.count(), 1);
        wait(mandatory).unwrap();
    });
}

#[test]
fn closing_the_pool_meets_a_job() {
    check(|| {
        let executor = pool(1, Duration::MAX);
        let handle = executor.handle().clone();
        wait(executor.handle().spawn_blocking(|| {})).unwrap();
        until(|| !handle.shared().blocking.is_busy());
        race(|| {
            let submitter = spawn(move || drop(wait(handle.spawn_blocking(|| {}))));
            drop(executor);
            submitter.join().unwrap();
        });
    });
}
