//! The scheduler alone: spawning in several shapes, and yielding.

use harness::{Latch, Params, Target, Workload, padded};
use std::hint::black_box;

fn main() {
    let spawning = |workload: Workload, sizes: &[usize], times: f64| {
        let workload = workload.sizes(sizes, "tasks").padded();
        workload.metric("ns/task", &[Target::Tokio(times)])
    };
    harness::main([
        spawning(
            Workload::new("spawn/fan-out", padded!(fan_out)),
            &[500, 30_000],
            3.0,
        ),
        spawning(Workload::new("spawn/chain", padded!(chain)), &[10_000], 3.0),
        spawning(
            Workload::new("spawn/tree", padded!(tree)),
            &[500, 30_000],
            3.0,
        ),
        spawning(
            Workload::new("spawn/outside", padded!(outside)),
            &[10_000],
            2.0,
        ),
        Workload::new("spawn/yield", yielding)
            .sizes(&[16, 2_000], "tasks")
            .metric("ns/yield", &[Target::Tokio(3.0)]),
    ]);
}

/// A future that owns `PADDING` bytes and returns `value`.
fn leaf<const PADDING: usize>(value: usize) -> impl Future<Output = usize> + Send {
    let padding = [0_u8; PADDING];
    async move {
        black_box(&padding);
        value
    }
}

async fn join_in_order(handles: &mut Vec<rt::task::JoinHandle<usize>>) {
    for (index, handle) in handles.drain(..).enumerate() {
        assert_eq!(handle.await.unwrap(), index);
    }
}

/// One task spawns all the others, then joins each.
fn fan_out<const PADDING: usize>(params: Params) -> f64 {
    rt::run(params, async move {
        let mut handles = Vec::with_capacity(params.size);
        let mut watch = params.stopwatch();
        while watch.lap() {
            handles.extend((0..params.size).map(|index| rt::spawn(leaf::<PADDING>(index))));
            join_in_order(&mut handles).await;
        }
        watch.nanos_per(params.size)
    })
}

/// The same from a thread that is not a worker.
fn outside<const PADDING: usize>(params: Params) -> f64 {
    let runtime = rt::start(params);
    let mut handles = Vec::with_capacity(params.size);
    let mut watch = params.stopwatch();
    while watch.lap() {
        handles.extend((0..params.size).map(|index| runtime.spawn(leaf::<PADDING>(index))));
        runtime.block_on(join_in_order(&mut handles));
    }
    watch.nanos_per(params.size)
}

/// Each task spawns the next and ends.
fn chain<const PADDING: usize>(params: Params) -> f64 {
    fn link<const PADDING: usize>(left: usize, end: &'static Latch) {
        let padding = [0_u8; PADDING];
        rt::spawn(async move {
            black_box(&padding);
            match left {
                1 => end.count_down(),
                _ => link::<PADDING>(left - 1, end),
            }
        });
    }
    rt::run(params, async move {
        let mut watch = params.stopwatch();
        while watch.lap() {
            let end = Latch::leak(1);
            link::<PADDING>(params.size, end);
            end.wait().await;
        }
        watch.nanos_per(params.size)
    })
}

/// Each task spawns two children and joins them.
fn tree<const PADDING: usize>(params: Params) -> f64 {
    /// Spawns a tree of `tasks`, whose root returns how many ran.
    fn node<const PADDING: usize>(tasks: usize) -> Option<rt::task::JoinHandle<usize>> {
        let padding = [0_u8; PADDING];
        let future = async move {
            black_box(&padding);
            let (left, right) = (node::<PADDING>(tasks / 2), node::<PADDING>((tasks - 1) / 2));
            1 + count(left).await + count(right).await
        };
        (tasks > 0).then(|| rt::spawn(future))
    }
    async fn count(child: Option<rt::task::JoinHandle<usize>>) -> usize {
        match child {
            Some(child) => child.await.unwrap(),
            None => 0,
        }
    }
    rt::run(params, async move {
        let mut watch = params.stopwatch();
        while watch.lap() {
            assert_eq!(count(node::<PADDING>(params.size)).await, params.size);
        }
        watch.nanos_per(params.size)
    })
}

fn yielding(params: Params) -> f64 {
    let yields = (50_000 / params.size).max(100);
    let yielder = move |index| async move {
        for _ in 0..yields {
            rt::task::yield_now().await;
        }
        index
    };
    rt::run(params, async move {
        let mut handles = Vec::with_capacity(params.size);
        let mut watch = params.stopwatch();
        while watch.lap() {
            handles.extend((0..params.size).map(|index| rt::spawn(yielder(index))));
            join_in_order(&mut handles).await;
        }
        watch.nanos_per(params.size * yields)
    })
}
