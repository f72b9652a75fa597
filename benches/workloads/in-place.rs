//! `block_in_place` around a call that turns out to be short.

#[path = "shared/tasks.rs"]
mod tasks;

use harness::{Params, Target, Uses, Workload};
use std::hint::black_box;

fn main() {
    harness::main([Workload::new("in-place/short-call", short_call)
        .sizes(&[1, 16], "callers")
        .uses(Uses::BlockingPool)
        .metric("ns/call", &[Target::Tokio(10.0)])]);
}

/// Callers yield between calls, as a handler would. Without that, tokio's worker is given away
/// once and the rest of the poll's calls have nothing to do.
fn short_call(params: Params) -> f64 {
    let calls = (1024 / params.size).max(32);
    let caller = move |_| async move {
        for _ in 0..calls {
            black_box(rt::task::block_in_place(std::process::id));
            rt::task::yield_now().await;
        }
    };
    rt::run(params, async move {
        let mut watch = params.stopwatch();
        while watch.lap() {
            tasks::spawn_and_join(params.size, caller).await;
        }
        watch.nanos_per(params.size * calls)
    })
}
