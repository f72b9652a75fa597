//! What a runtime holds on to: memory for parked tasks, memory after a burst, and idle wake-ups.

#[path = "shared/tasks.rs"]
mod tasks;

use harness::sys::{resident_bytes, switches_of_other_threads};
use harness::{Gates, Kind, Latch, Params, Target, Workload};
use std::hint::black_box;
use std::thread::sleep;
use std::time::Duration;

fn main() {
    let after_burst = |name, busy| {
        Workload::new(name, move |params| burst(params, busy))
            .sizes(&[200_000], "tasks")
            .kind(Kind::Patient)
            .millis(35_000)
            .metric("% still resident", &[Target::AtMost(15.0)])
    };
    harness::main([
        Workload::new("footprint/parked", parked)
            .sizes(&[50_000], "tasks")
            .metric("bytes/task", &[Target::Tokio(1.5)]),
        after_burst("footprint/burst-then-idle", false),
        after_burst("footprint/burst-then-light-load", true),
        Workload::new("footprint/idle", idle)
            .kind(Kind::Patient)
            .millis(35_000)
            .metric("switches a second", &[Target::AtMost(2.0)])
            .metric("switches after upkeep", &[Target::AtMost(0.0)]),
    ]);
}

/// Detached tasks that hold only what they need to wait.
fn parked(params: Params) -> f64 {
    let gates = Gates::leak(params.size);
    rt::run(params, async move {
        let before = resident_bytes();
        for index in 0..params.size {
            rt::spawn(gates.pass(index));
        }
        gates.all_reached().await;
        (resident_bytes() - before) / params.size as f64
    })
}

/// Tasks that hold 2 KB each are all alive at once. Then all but one in a thousand end.
fn burst(params: Params, lightly_loaded: bool) -> f64 {
    let gates = Gates::leak(params.size);
    let ending = (0..params.size).filter(|index| index % 1000 != 999);
    let ended = Latch::leak(ending.clone().count());
    let (before, peak) = rt::run(params, async move {
        let before = resident_bytes();
        for index in 0..params.size {
            rt::spawn(async move {
                let held = black_box(vec![1_u8; 2048]);
                gates.pass(index).await;
                drop(held);
                ended.count_down();
            });
        }
        gates.all_reached().await;
        let peak = resident_bytes();
        ending.for_each(|index| gates.open(index));
        ended.wait().await;
        if lightly_loaded {
            rt::spawn(light_load());
        }
        (before, peak)
    });
    sleep(params.duration);
    (resident_bytes() - before) / (peak - before) * 100.0
}

async fn light_load() {
    loop {
        rt::time::sleep(Duration::from_millis(10)).await;
        rt::spawn(async { drop(black_box(vec![1_u8; 2048])) });
    }
}

/// Does a little work, then counts context switches: over the first six sevenths of the wait
/// (30 s, the time that upkeep may take), and in the last.
fn idle(params: Params) -> [f64; 2] {
    rt::run(
        params,
        tasks::spawn_and_join(1000, |_| rt::task::yield_now()),
    );
    sleep(Duration::from_millis(100));
    let switches_during = |time| {
        let before = switches_of_other_threads();
        sleep(time);
        (switches_of_other_threads() - before) as f64
    };
    let (upkeep, rest) = (params.duration * 6 / 7, params.duration / 7);
    [
        switches_during(upkeep) / upkeep.as_secs_f64(),
        switches_during(rest),
    ]
}
