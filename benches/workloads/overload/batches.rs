//! A fixed number of tasks, all spawned at once.

use crate::flows::compute_and_yield;
use crate::meters::{DONE, IN_FLIGHT, millis_since, scratch};
use harness::stats::{mean, percentile};
use harness::{Params, sys, work};
use rt::sync::mpsc;
use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

/// Runs `job` in each of `count` tasks, and returns the results in the order of spawning.
async fn batch<T: Send + 'static>(
    count: usize,
    job: impl Fn() -> T + Copy + Send + 'static,
) -> Vec<T> {
    let tasks: Vec<_> = (0..count)
        .map(|_| rt::spawn(async move { job() }))
        .collect();
    let mut results = Vec::with_capacity(count);
    for task in tasks {
        results.push(task.await.unwrap());
    }
    results
}

/// How many jobs of `micros` keep every P busy for the sample's duration.
fn jobs_to_fill(params: Params, micros: usize) -> usize {
    params.procs * (params.duration.as_micros() as usize).div_ceil(micros)
}

/// Tasks that each compute over a buffer, which is 8 MB for 20 ms of work.
pub fn cpu(params: Params) -> [f64; 5] {
    let (runtime, micros) = (rt::start(params), params.size);
    let started = Instant::now();
    let ends = runtime.block_on(batch(jobs_to_fill(params, micros), move || {
        IN_FLIGHT.raise();
        let buffer = scratch(400 * micros);
        work::compute_micros(micros as u64);
        drop(buffer);
        IN_FLIGHT.lower();
        (DONE.add(), millis_since(started))
    }));
    let (places, times): (Vec<usize>, Vec<f64>) = ends.into_iter().unzip();
    let late = places
        .iter()
        .enumerate()
        .map(|(spawned, place)| place.saturating_sub(spawned));
    [
        percentile(&times, 100),
        mean(&times),
        late.max().unwrap_or(0) as f64,
        IN_FLIGHT.take_peak() / params.procs as f64,
        sys::peak_megabytes(),
    ]
}

/// Tasks that are always ready.
#[derive(Clone, Copy)]
pub enum Busy {
    /// Two that wake each other through channels.
    Pair,
    /// One that computes for this many microseconds between yields.
    Yield(u64),
}

/// Tasks of 100 µs, spawned by a task while `size` busy ones already run.
pub fn beside(params: Params, busy: Busy) -> [f64; 2] {
    const MICROS: usize = 100;
    let runtime = rt::start(params);
    for _ in 0..params.size {
        match busy {
            Busy::Yield(micros) => drop(runtime.spawn(compute_and_yield(micros))),
            Busy::Pair => {
                let [(ping, pinged), (pong, ponged)] = [(); 2].map(|()| mpsc::channel(1));
                ping.try_send(()).unwrap();
                runtime.spawn(relay(pinged, pong));
                runtime.spawn(relay(ponged, ping));
            }
        }
    }
    thread::sleep(Duration::from_millis(30));
    let (started, count) = (Instant::now(), jobs_to_fill(params, MICROS));
    let jobs = runtime.spawn(batch(count, || {
        work::compute_micros(MICROS as u64);
        thread::current().id()
    }));
    let threads = runtime.block_on(jobs).unwrap();
    let millis = millis_since(started);
    let mut shares = HashMap::new();
    for thread in threads {
        *shares.entry(thread).or_insert(0.0) += 100.0 / count as f64;
    }
    [millis, shares.into_values().fold(0.0, f64::max)]
}

async fn relay(mut from: mpsc::Receiver<()>, to: mpsc::Sender<()>) {
    while from.recv().await.is_some() {
        to.send(()).await.unwrap();
    }
}

/// Milliseconds for tasks that each block for the sample's duration.
pub fn sleepers(params: Params) -> f64 {
    rt::run(params, async move {
        let started = Instant::now();
        batch(params.size, move || thread::sleep(params.duration)).await;
        millis_since(started)
    })
}
