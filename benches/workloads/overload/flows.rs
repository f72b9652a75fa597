//! Tasks that feed or wait for one another without end.

use crate::meters::{DONE, IN_FLIGHT};
use harness::{Params, sys, work};
use rt::sync::mpsc;
use rt::task::yield_now;
use std::thread;
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(50);

pub async fn compute_and_yield(micros: u64) {
    loop {
        work::compute_micros(micros);
        yield_now().await;
    }
}

/// The longest queue of one consumer, and how much that rose in the second half of the time.
pub fn backlog(params: Params, produce_micros: u64, consume_micros: u64) -> [f64; 2] {
    let runtime = rt::start(params);
    let (sender, mut items) = mpsc::unbounded_channel();
    runtime.spawn(async move {
        while items.recv().await.is_some() {
            work::compute_micros(consume_micros);
            IN_FLIGHT.lower();
        }
    });
    for sender in vec![sender; params.size] {
        runtime.spawn(async move {
            loop {
                work::compute_micros(produce_micros);
                IN_FLIGHT.raise();
                sender.send(()).unwrap();
                yield_now().await;
            }
        });
    }
    let [first, second] = [(); 2].map(|()| {
        thread::sleep(params.duration / 2);
        IN_FLIGHT.take_peak()
    });
    [first.max(second), (second - first).max(0.0)]
}

/// A stage of 100 µs for each P, joined by channels of `size`.
pub fn pipeline(params: Params) -> [f64; 2] {
    const MICROS: u64 = 100;
    let runtime = rt::start(params);
    let (sender, mut items) = mpsc::channel(params.size);
    runtime.spawn(async move {
        loop {
            work::compute_micros(MICROS);
            sender.send(()).await.unwrap();
        }
    });
    for _ in 2..params.procs {
        let (sender, next) = mpsc::channel(params.size);
        let mut items = std::mem::replace(&mut items, next);
        runtime.spawn(async move {
            while items.recv().await.is_some() {
                work::compute_micros(MICROS);
                sender.send(()).await.unwrap();
            }
        });
    }
    runtime.spawn(async move {
        while items.recv().await.is_some() {
            work::compute_micros(MICROS);
            DONE.add();
        }
    });
    thread::sleep(WARM_UP);
    let (started, before) = (Instant::now(), sys::cpu_and_user_time().0);
    let rate = DONE.rate_over(params.duration);
    let busy = (sys::cpu_and_user_time().0 - before).div_duration_f64(started.elapsed());
    [rate, (params.procs as f64 - busy).max(0.0)]
}

/// Synchronous code in `block_in_place` asks a task, and waits for its answer.
pub fn in_place(params: Params) -> f64 {
    let runtime = rt::start(params);
    let (ask, mut questions) = mpsc::unbounded_channel::<std::sync::mpsc::Sender<()>>();
    runtime.spawn(async move {
        while let Some(reply) = questions.recv().await {
            reply.send(()).unwrap();
        }
    });
    for ask in vec![ask; params.size] {
        runtime.spawn(async move {
            loop {
                rt::task::block_in_place(|| {
                    let (reply, answer) = std::sync::mpsc::channel();
                    ask.send(reply).unwrap();
                    answer.recv().unwrap();
                });
                DONE.add();
                yield_now().await;
            }
        });
    }
    thread::sleep(WARM_UP);
    DONE.rate_over(params.duration)
}

/// Jobs of 1 ms on the blocking pool, beside tasks that compute for 20 ms between yields.
pub fn spawn_blocking(params: Params) -> f64 {
    let runtime = rt::start(params);
    for _ in 0..params.size {
        runtime.spawn(compute_and_yield(20_000));
    }
    // The callers are threads, or the figure would only be how often a task gets a turn.
    for _ in 0..2 * params.procs {
        thread::spawn(move || {
            runtime.block_on(async {
                loop {
                    let job = rt::task::spawn_blocking(|| work::compute_micros(1000));
                    job.await.unwrap();
                    DONE.add();
                }
            })
        });
    }
    thread::sleep(4 * WARM_UP);
    DONE.rate_over(params.duration)
}
