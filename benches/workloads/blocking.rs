//! Work that occupies a thread: on the blocking pool, and carelessly inside tasks.

#[path = "shared/tasks.rs"]
mod tasks;

use harness::{Kind, Params, Target, Uses, Workload, work};
use std::time::Instant;
use tasks::spawn_and_join;

fn main() {
    harness::main([
        Workload::new("blocking/round-trip", round_trip)
            .sizes(&[1, 16], "callers")
            .uses(Uses::BlockingPool)
            .metric("ns/call", &[Target::Tokio(2.0)]),
        Workload::new("blocking/sleep-100ms", sleepers)
            .sizes(&[32], "tasks")
            .kind(Kind::Long)
            .keep_cpus_awake()
            .metric("ms", &[Target::AtMost(130.0)]),
        Workload::new("blocking/cpu-batch", cpu_batch)
            .sizes(&[100, 20_000], "µs a task")
            .kind(Kind::Long)
            .millis(200)
            .metric("ms", &[Target::Tokio(1.0 / 1.05)]),
    ]);
}

/// Each caller waits for one empty `spawn_blocking` job after another.
fn round_trip(params: Params) -> f64 {
    let calls = (512 / params.size).max(32);
    let caller = move |_| async move {
        for call in 0..calls {
            assert_eq!(rt::task::spawn_blocking(move || call).await.unwrap(), call);
        }
    };
    rt::run(params, async move {
        let mut watch = params.stopwatch();
        while watch.lap() {
            spawn_and_join(params.size, caller).await;
        }
        watch.nanos_per(params.size * calls)
    })
}

/// Milliseconds for a fresh runtime to finish `count` tasks that each call `job`.
fn time_batch(params: Params, count: usize, job: impl Fn() + Copy + Send + 'static) -> f64 {
    rt::run(params, async move {
        let started = Instant::now();
        spawn_and_join(count, move |_| async move { job() }).await;
        started.elapsed().as_secs_f64() * 1e3
    })
}

fn sleepers(params: Params) -> f64 {
    time_batch(params, params.size, || work::block(100))
}

/// Enough computing to keep every P busy for the sample's duration.
fn cpu_batch(params: Params) -> f64 {
    work::steps_per_milli();
    let count = params.procs * (params.duration.as_micros() as usize).div_ceil(params.size);
    time_batch(params, count, move || {
        work::compute_micros(params.size as u64)
    })
}
