//! Whether the cost of one task, timer or connection grows with their number.

#[path = "shared/tcp.rs"]
mod tcp;

use harness::{Gates, Kind, Load, MESSAGE_BYTES, Params, Target, Uses, Workload, metrics};
use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

fn main() {
    let echo = Load::Echo {
        bytes: MESSAGE_BYTES,
    };
    harness::main([
        Workload::new("scale/tasks", tasks)
            .sizes(&[100_000, 1_000_000], "live")
            .kind(Kind::Long)
            .metric("ns/task", &[Target::Flat]),
        Workload::new("scale/timers", timers)
            .sizes(&[100_000, 1_000_000], "live")
            .kind(Kind::Long)
            .uses(Uses::Timers)
            .metric("ns/timer", &[Target::Flat]),
        Workload::server("scale/connections", echo, tcp::small_echo)
            .sizes(&[900, 9_000], "live")
            .millis(500)
            .metric(metrics::CPU_TIME, &[Target::Flat]),
    ]);
}

/// Spawns them all, waits until all are parked, then wakes and joins them. One cold pass.
fn tasks(params: Params) -> f64 {
    let gates = Gates::leak(params.size);
    rt::run(params, async move {
        let started = Instant::now();
        let spawn = |index| rt::spawn(gates.pass(index));
        let handles: Vec<_> = (0..params.size).map(spawn).collect();
        gates.all_reached().await;
        (0..params.size).for_each(|index| gates.open(index));
        for handle in handles {
            handle.await.unwrap();
        }
        started.elapsed().as_nanos() as f64 / params.size as f64
    })
}

/// Arms them all, with deadlines scattered over an hour, then cancels them. One cold pass.
fn timers(params: Params) -> f64 {
    let delay = |index: usize| Duration::from_millis(60_000 + index as u64 * 7_919 % 3_600_000);
    rt::run(params, async move {
        let started = Instant::now();
        let mut armed = Vec::with_capacity(params.size);
        for index in 0..params.size {
            let mut timer = Box::pin(rt::time::sleep(delay(index)));
            assert!(poll_fn(|cx| Poll::Ready(timer.as_mut().poll(cx).is_pending())).await);
            armed.push(timer);
            // A poll that has spent its budget would leave the rest unarmed.
            if index % 64 == 63 {
                rt::task::yield_now().await;
            }
        }
        drop(armed);
        started.elapsed().as_nanos() as f64 / params.size as f64
    })
}
