//! Tasks that contend for a lock.

use harness::{Params, Target, Workload};
use rt::sync::{Mutex, RwLock, Semaphore};
use std::hint::black_box;
use std::sync::Arc;

/// Acquisitions in a lap.
const TURNS: usize = 32_000;

fn main() {
    let case = |name, run: fn(Params) -> f64| {
        let workload = Workload::new(name, run).sizes(&[4, 64], "tasks");
        workload.metric("ns/lock", &[Target::Tokio(2.0)])
    };
    harness::main([
        case("locks/mutex", mutex),
        case("locks/rwlock", rwlock),
        case("locks/semaphore", semaphore),
    ]);
}

/// Runs `task(lock, turns)` on `params.size` tasks that share one lock.
fn contend<L, F>(params: Params, lock: L, task: fn(Arc<L>, usize) -> F) -> f64
where
    L: Send + Sync + 'static,
    F: Future<Output = ()> + Send + 'static,
{
    rt::run(params, async move {
        let (lock, each) = (Arc::new(lock), TURNS.div_ceil(params.size));
        let mut watch = params.stopwatch();
        while watch.lap() {
            let spawn = |_| rt::spawn(task(lock.clone(), each));
            for task in (0..params.size).map(spawn).collect::<Vec<_>>() {
                task.await.unwrap();
            }
        }
        watch.nanos_per(params.size * each)
    })
}

/// Now and then a holder waits for something, as it would in a program that needs an async lock.
/// That also keeps the tasks contending on a runtime that could run them one after another.
async fn work(turn: usize) {
    if turn % 64 == 0 {
        rt::task::yield_now().await;
    }
}

fn mutex(params: Params) -> f64 {
    contend(params, Mutex::new(0_u64), |mutex, turns| async move {
        for turn in 0..turns {
            let mut count = mutex.lock().await;
            *count += 1;
            work(turn).await;
        }
    })
}

/// One turn in eight writes.
fn rwlock(params: Params) -> f64 {
    contend(params, RwLock::new(0_u64), |lock, turns| async move {
        for turn in 0..turns {
            if turn % 8 == 0 {
                let mut count = lock.write().await;
                *count += 1;
                work(turn).await;
            } else {
                black_box(*lock.read().await);
            }
        }
    })
}

/// Two permits.
fn semaphore(params: Params) -> f64 {
    contend(params, Semaphore::new(2), |semaphore, turns| async move {
        for turn in 0..turns {
            let _permit = semaphore.acquire().await.unwrap();
            work(turn).await;
        }
    })
}
