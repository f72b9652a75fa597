//! Timers: arming and cancelling, pushing back, firing in bulk, and how late they are.

use harness::{Kind, Latch, Params, Target, Uses, Workload};
use rt::time::{Duration, Instant, sleep, sleep_until, timeout};
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::task::Poll;

/// Operations in each lap, over all tasks.
const OPERATIONS: usize = 100_000;
const NEVER_REACHED: Duration = Duration::from_secs(30);

fn main() {
    let looping = |workload: Workload, times: f64| {
        let workload = workload.sizes(&[1, 64], "tasks");
        workload.metric("ns/timer", &[Target::Tokio(times)])
    };
    let workloads = [
        looping(Workload::new("timers/arm-cancel", arm_and_cancel), 3.0),
        looping(Workload::new("timers/not-needed", not_needed), 1.0),
        looping(Workload::new("timers/reset", reset), 1.0),
        Workload::new("timers/fire", fire)
            .kind(Kind::Long)
            .sizes(&[100_000], "timers")
            .metric("ns/timer", &[Target::Tokio(3.0)]),
        Workload::new("timers/lateness", lateness)
            .sizes(&[300], "µs")
            .millis(200)
            .keep_cpus_awake()
            .metric("µs late", &[Target::Tokio(8.0)]),
    ];
    harness::main(workloads.map(|workload| workload.uses(Uses::Timers)));
}

/// Runs `size` tasks at once, which share [`OPERATIONS`] between them.
fn in_tasks<F>(params: Params, task: fn(usize) -> F) -> f64
where
    F: Future<Output = ()> + Send + 'static,
{
    let each = OPERATIONS.div_ceil(params.size);
    rt::run(params, async move {
        let mut watch = params.stopwatch();
        while watch.lap() {
            for handle in Vec::from_iter((0..params.size).map(|_| rt::spawn(task(each)))) {
                handle.await.unwrap();
            }
        }
        watch.nanos_per(each * params.size)
    })
}

/// A timeout whose future has to wait, so that the timer is armed, and which then is dropped.
fn arm_and_cancel(params: Params) -> f64 {
    in_tasks(params, |count| async move {
        for _ in 0..count {
            let mut limited = pin!(timeout(NEVER_REACHED, std::future::pending::<()>()));
            assert!(poll_fn(|cx| Poll::Ready(limited.as_mut().poll(cx).is_pending())).await);
        }
    })
}

/// A timeout whose future is ready at once.
fn not_needed(params: Params) -> f64 {
    in_tasks(params, |count| async move {
        for index in 0..count {
            let limited = timeout(NEVER_REACHED, async { black_box(index) });
            assert_eq!(limited.await, Ok(index));
        }
    })
}

/// An idle timeout that is pushed back for every message.
fn reset(params: Params) -> f64 {
    in_tasks(params, |count| async move {
        let mut idle = pin!(sleep(NEVER_REACHED));
        for _ in 0..count {
            idle.as_mut().reset(Instant::now() + NEVER_REACHED);
            assert!(poll_fn(|cx| Poll::Ready(idle.as_mut().poll(cx).is_pending())).await);
        }
    })
}

/// The time from a deadline that `size` tasks share until the last of them has run.
fn fire(params: Params) -> f64 {
    rt::run(params, async move {
        let mut lead = Duration::from_micros(2 * params.size as u64);
        let mut rounds = Vec::new();
        while rounds.len() < 3 {
            let deadline = Instant::now() + lead;
            let (armed, fired) = (Latch::leak(params.size), Latch::leak(params.size));
            for _ in 0..params.size {
                rt::spawn(async move {
                    armed.count_down();
                    sleep_until(deadline).await;
                    fired.count_down();
                });
            }
            armed.wait().await;
            let in_time = Instant::now() < deadline;
            fired.wait().await;
            if in_time {
                rounds.push(deadline.elapsed().as_nanos() as f64 / params.size as f64);
            } else {
                lead *= 2;
            }
        }
        median(rounds)
    })
}

/// By how much a sleep of `size` microseconds overruns, on an otherwise idle runtime.
fn lateness(params: Params) -> f64 {
    let length = Duration::from_micros(params.size as u64);
    rt::run(params, async move {
        let mut overruns = Vec::new();
        let end = Instant::now() + params.duration;
        while Instant::now() < end {
            let start = Instant::now();
            sleep(length).await;
            overruns.push((start.elapsed() - length).as_secs_f64() * 1e6);
        }
        median(overruns)
    })
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
