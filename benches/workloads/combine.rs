//! Running several futures at once: the macros, task-local scopes and `JoinSet`.

#[path = "shared/laps.rs"]
mod laps;

use std::future::{pending, poll_fn};
use std::hint::black_box;
use std::task::Poll;

use harness::{Params, Target, Workload};
use laps::time_laps;
use rt::task::JoinSet;

fn main() {
    let workload = |name, run: fn(Params) -> f64, size, what: &str, target| {
        Workload::new(name, run)
            .sizes(&[size], &format!("{what}s"))
            .metric(&format!("ns/{what}"), &[Target::Tokio(target)])
    };
    harness::main([
        workload("combine/select", select, 10_000, "call", 1.0),
        workload("combine/join", join, 10_000, "call", 1.0),
        workload("combine/task-local", task_local, 10_000, "scope", 1.0),
        workload("combine/join-set", fan_out, 5_000, "task", 3.0),
        workload("combine/join-set-of-4", fan_out, 4, "task", 3.0),
        workload("combine/join-set-window", window, 5_000, "task", 3.0),
    ]);
}

/// Ready at once, though the optimizer cannot tell.
fn opaque() -> impl Future<Output = usize> {
    poll_fn(|_| black_box(Poll::Ready(1)))
}

fn select(params: Params) -> f64 {
    time_laps!(params, {
        for _ in 0..params.size {
            black_box(rt::select! {
                value = opaque() => value,
                () = pending() => 0,
                value = opaque() => value + 1,
            });
        }
    })
}

fn join(params: Params) -> f64 {
    time_laps!(params, {
        for _ in 0..params.size {
            let (a, b, c) = rt::join!(opaque(), opaque(), opaque());
            black_box(a + b + c);
        }
    })
}

fn task_local(params: Params) -> f64 {
    rt::task_local! {
        static KEY: usize;
    }
    time_laps!(params, {
        for value in 0..params.size {
            let read = async { opaque().await + KEY.get() };
            black_box(KEY.scope(value, read).await);
        }
    })
}

fn fan_out(params: Params) -> f64 {
    time_laps!(params, {
        let set: JoinSet<_> = (0..params.size).map(|_| opaque()).collect();
        assert_eq!(set.join_all().await.len(), params.size);
    })
}

/// At most 64 tasks at a time.
fn window(params: Params) -> f64 {
    time_laps!(params, {
        let mut set = JoinSet::new();
        for _ in 0..params.size {
            if set.len() == 64 {
                set.join_next().await.unwrap().unwrap();
            }
            set.spawn(opaque());
        }
        set.join_all().await;
    })
}
