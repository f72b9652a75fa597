//! `spawn_blocking` and `block_in_place`.

use std::sync::Arc;

use futures::future::join_all;
use unstall::diagnostics::Limit;
use unstall::task::block_in_place;
use unstall::{Executor, spawn};

use crate::support::*;

#[test]
fn jobs_past_the_limit_queue_and_all_run() {
    let executor = Executor::builder()
        .procs(1)
        .max_blocking_threads(3)
        .build()
        .unwrap();
    let (peak, started) = (Arc::new(Peak::default()), Count::default());
    let jobs = (0..100).map(|number| {
        let (peak, started) = (Arc::clone(&peak), started.clone());
        executor.spawn_blocking(move || {
            peak.during(|| (started.add(), started.wait_for(3)).0);
            number
        })
    });
    assert!(
        executor
            .block_on(join_all(jobs))
            .into_iter()
            .map(Result::unwrap)
            .eq(0..100)
    );
    assert_eq!(peak.get(), 3);
}

#[test]
fn a_queued_job_can_be_aborted_and_a_panic_spares_the_thread() {
    let executor = Executor::builder()
        .procs(1)
        .max_blocking_threads(1)
        .build()
        .unwrap();
    let release = Count::default();
    let released = release.clone();
    let first = executor.spawn_blocking(move || {
        released.wait_for(1);
        panic!("job")
    });
    let [second, third] = [2, 3].map(|number| executor.spawn_blocking(move || number));
    second.abort();
    release.add();
    assert!(
        executor
            .block_on(first)
            .is_err_and(|error| error.is_panic())
    );
    assert!(executor.block_on(second).unwrap_err().is_cancelled());
    assert_eq!(executor.block_on(third).unwrap(), 3);
}

#[test]
fn block_in_place_frees_the_p_even_with_handoff_off() {
    for handoff in [true, false] {
        let executor = Executor::builder()
            .procs(1)
            .handoff(handoff)
            .build()
            .unwrap();
        let task = executor.spawn(async {
            let ran = Count::default();
            for round in 1..=5 {
                let other = ran.clone();
                spawn(async move { other.add() });
                block_in_place(|| ran.wait_for(round));
                unstall::task::yield_now().await;
            }
        });
        executor.block_on(task).unwrap();
    }
}

#[test]
fn block_in_place_just_runs_where_there_is_no_p() {
    assert_eq!(block_in_place(|| 1), 1);
    assert_eq!(with_procs(1).block_on(async { block_in_place(|| 2) }), 2);
}

#[test]
#[should_panic(expected = "no other thread can run their tasks")]
fn block_in_place_refuses_on_a_current_thread_executor() {
    current_thread().block_on(async { block_in_place(|| {}) });
}

#[test]
fn block_in_place_may_use_every_blocking_thread() {
    let mut builder = Executor::builder();
    let executor = builder.procs(2).max_blocking_threads(1000).build().unwrap();
    let inside = Count::default();
    let tasks = (0..600).map(|_| {
        let inside = inside.clone();
        executor.spawn(async move { block_in_place(|| (inside.add(), inside.wait_for(600))) })
    });
    assert!(executor.block_on(join_all(tasks)).iter().all(Result::is_ok));
}

/// How many of 50 polls get into a blocking call, with two Ps and four blocking threads of which
/// `jobs` are taken.
fn polls_that_block(jobs: usize, handoff: bool, block: fn(&dyn Fn())) -> usize {
    let mut builder = Executor::builder();
    builder.procs(2).handoff(handoff).max_blocking_threads(4);
    let executor = builder.build().unwrap();
    let (inside, release) = (Count::default(), Count::default());
    let blocker = || {
        let (inside, release) = (inside.clone(), release.clone());
        move || (inside.add(), release.wait_for(1)).0
    };
    (0..jobs).for_each(|_| drop(executor.spawn_blocking(blocker())));
    inside.wait_for(jobs);
    for wait in (0..50).map(|_| blocker()) {
        executor.spawn(async move { block(&wait) });
    }
    eventually(|| {
        let now = executor.metrics().snapshot();
        // The others wait behind the workers, or for a thread of their own.
        let are_held = now.cap_hits >= 2 || now.queued_to_stall + inside.get() == 50 + jobs;
        are_held && now.last_limit == Some(Limit::Threads) && inside.get() >= 4
    });
    inside.wait_for(if handoff { 4 } else { 6 });
    let polls = inside.get() - jobs;
    release.add();
    polls
}

#[test]
fn block_in_place_shares_the_limit_on_blocking_threads() {
    for jobs in [0, 3] {
        assert_eq!(
            polls_that_block(jobs, false, |wait| block_in_place(wait)),
            6 - jobs
        );
    }
}

#[test]
fn the_limit_on_blocking_threads_is_the_default_for_blocked_polls() {
    // On a busy machine a poll may be taken for a long one, which has its own allowance.
    assert!((4..=8).contains(&polls_that_block(0, true, |wait| wait())));
}

#[test]
fn jobs_accepted_just_before_shutdown_each_get_a_thread() {
    // More than sysmon starts between two looks.
    const JOBS: usize = 40;
    let (executor, running) = (with_procs(1), Count::default());
    for _ in 0..JOBS {
        let running = running.clone();
        executor.spawn_blocking(move || (running.add(), running.wait_for(JOBS)));
    }
    executor.shutdown_background();
    running.wait_for(JOBS);
}
