//! Building and entering a runtime, and the schedulers that have one thread.

#[path = "shared/laps.rs"]
mod laps;
#[path = "shared/tasks.rs"]
mod tasks;

use harness::{Params, Target, Workload};
use laps::time_laps;
use rt::task::{self, LocalSet};
use std::hint::black_box;
use tasks::spawn_and_join;

fn main() {
    let workload = |name: &str, run: fn(Params) -> f64, size, what: &str| {
        Workload::new(&format!("executors/{name}"), run)
            .sizes(&[size], &format!("{what}s"))
            .metric(&format!("ns/{what}"), &[Target::Tokio(1.0)])
    };
    harness::main([
        workload("build", build, 4, "runtime"),
        workload("block-on", block_on, 1_000, "call"),
        workload("block-on-task", block_on_task, 100, "call"),
        workload("abort", abort, 1_000, "task"),
        workload("one-thread-build", one_thread_build, 16, "runtime"),
        workload("one-thread-block-on", one_thread_block_on, 1_000, "call"),
        workload("one-thread-spawn", one_thread_spawn, 1_000, "task"),
        workload("one-thread-yield", one_thread_yield, 10_000, "yield"),
        workload("local-set-spawn", local_set_spawn, 1_000, "task"),
    ]);
}

/// Nanoseconds for each call of `operation`, outside any runtime.
fn time_calls(params: Params, operation: impl Fn()) -> f64 {
    let mut watch = params.stopwatch();
    while watch.lap() {
        (0..params.size).for_each(|_| operation());
    }
    watch.nanos_per(params.size)
}

/// Nanoseconds for each of the `params.size` operations in `lap`, on a current-thread runtime.
fn on_one_thread(params: Params, lap: impl AsyncFn()) -> f64 {
    rt::build_current_thread().block_on(async {
        let mut watch = params.stopwatch();
        while watch.lap() {
            lap().await;
        }
        watch.nanos_per(params.size)
    })
}

async fn one_task() {
    rt::spawn(async {}).await.unwrap();
}

/// A runtime's whole life, with one task.
fn build(params: Params) -> f64 {
    time_calls(params, || rt::build(params).block_on(one_task()))
}

fn one_thread_build(params: Params) -> f64 {
    time_calls(params, || rt::build_current_thread().block_on(one_task()))
}

fn block_on(params: Params) -> f64 {
    let runtime = rt::build(params);
    time_calls(params, || runtime.block_on(async { black_box(()) }))
}

fn one_thread_block_on(params: Params) -> f64 {
    let runtime = rt::build_current_thread();
    time_calls(params, || runtime.block_on(async { black_box(()) }))
}

/// From synchronous code to a worker and back.
fn block_on_task(params: Params) -> f64 {
    let runtime = rt::build(params);
    time_calls(params, || runtime.block_on(one_task()))
}

fn abort(params: Params) -> f64 {
    time_laps!(params, {
        let waiting = |_| rt::spawn(std::future::pending::<()>());
        let handles = Vec::from_iter((0..params.size).map(waiting));
        task::yield_now().await;
        handles.iter().for_each(|handle| handle.abort());
        for handle in handles {
            assert!(handle.await.unwrap_err().is_cancelled());
        }
    })
}

fn one_thread_spawn(params: Params) -> f64 {
    on_one_thread(params, async || {
        spawn_and_join(params.size, |_| async {}).await;
    })
}

fn one_thread_yield(params: Params) -> f64 {
    const TASKS: usize = 10;
    let yielder = move |_| async move {
        for _ in 0..params.size / TASKS {
            task::yield_now().await;
        }
    };
    on_one_thread(params, async || spawn_and_join(TASKS, yielder).await)
}

fn local_set_spawn(params: Params) -> f64 {
    let set = LocalSet::new();
    let fan_out = async || {
        for handle in Vec::from_iter((0..params.size).map(|_| task::spawn_local(async {}))) {
            handle.await.unwrap();
        }
    };
    on_one_thread(params, async || set.run_until(fan_out()).await)
}
