//! Runs the [`Mix`] of one seed until its last request has finished.

use crate::meters::{millis_since, scratch, sleep_until};
use harness::mix::{Arrival, Class, Mix, Shape};
use harness::stats::percentile;
use harness::work::{self, compute_micros};
use harness::{Params, sys};
use rt::sync::{mpsc, oneshot};
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Acquire};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The work for each stage of a pipeline, and whom to tell at its end.
type Item = (u64, oneshot::Sender<()>);

/// What the requests of one class share.
struct Service {
    class: Class,
    std_lock: Mutex<()>,
    async_lock: rt::sync::Mutex<()>,
    pipelines: Vec<mpsc::Sender<Item>>,
}

struct Run {
    origin: Instant,
    arrivals: Vec<Arrival>,
    services: Vec<Service>,
    /// For each arrival, milliseconds from when it was due until it finished.
    latencies: Vec<OnceLock<f64>>,
    unfinished: AtomicUsize,
    main: Thread,
}

/// Requests a second, their p99 and peak memory.
pub fn run(params: Params) -> [f64; 3] {
    work::steps_per_milli();
    let mix = Mix::new(params.size, params.procs, params.duration);
    let (runtime, count) = (rt::start(params), mix.arrivals.len());
    let start = |&class: &Class| Service::start(class, params.procs);
    let run: &Run = Box::leak(Box::new(Run {
        services: runtime.block_on(async { mix.classes.iter().map(start).collect() }),
        arrivals: mix.arrivals,
        latencies: vec![OnceLock::new(); count],
        unfinished: AtomicUsize::new(count),
        main: thread::current(),
        // The runtime's threads have started by then.
        origin: Instant::now() + Duration::from_millis(5),
    }));
    let (acceptor, mut accepted) = mpsc::unbounded_channel();
    runtime.spawn(async move {
        while let Some(index) = accepted.recv().await {
            rt::spawn(run.request(index));
        }
    });
    for (index, arrival) in run.arrivals.iter().enumerate() {
        sleep_until(run.origin + arrival.at);
        match mix.spawned_by_task {
            true => acceptor.send(index).unwrap(),
            false => drop(runtime.spawn(run.request(index))),
        }
    }
    while run.unfinished.load(Acquire) > 0 {
        thread::park();
    }
    let rate = count as f64 / run.origin.elapsed().as_secs_f64();
    let peak = sys::peak_megabytes();
    let latencies: Vec<f64> = run.latencies.iter().map(|ms| *ms.get().unwrap()).collect();
    [rate, percentile(&latencies, 99), peak]
}

impl Run {
    /// Every class has this one type of future, as a server's handlers do.
    async fn request(&self, index: usize) {
        let Arrival { at, class, micros } = self.arrivals[index];
        let service = &self.services[class];
        let buffer = scratch(service.class.bytes);
        service.handle(index, micros).await;
        drop(buffer);
        self.latencies[index]
            .set(millis_since(self.origin + at))
            .unwrap();
        // Pairs with the load in `run`, which then sees every latency.
        if self.unfinished.fetch_sub(1, AcqRel) == 1 {
            self.main.unpark();
        }
    }
}

impl Service {
    fn start(class: Class, procs: usize) -> Self {
        let pipelines = match class.shape {
            // Enough of them to use every P.
            Shape::Pipeline { stages, capacity } => (0..procs.div_ceil(stages as usize))
                .map(|_| start_pipeline(stages, capacity))
                .collect(),
            _ => Vec::new(),
        };
        Self {
            class,
            std_lock: Mutex::new(()),
            async_lock: rt::sync::Mutex::new(()),
            pipelines,
        }
    }

    async fn handle(&self, index: usize, micros: u64) {
        match self.class.shape {
            Shape::Compute => compute_micros(micros),
            Shape::FanOut { tasks } => {
                let child = |_| rt::spawn(async move { compute_micros(micros / tasks) });
                compute_micros(micros % tasks);
                for child in (0..tasks).map(child).collect::<Vec<_>>() {
                    child.await.unwrap();
                }
            }
            Shape::Pipeline { stages, .. } => {
                let (finished, end) = oneshot::channel();
                let pipeline = &self.pipelines[index % self.pipelines.len()];
                compute_micros(micros % stages);
                pipeline.send((micros / stages, finished)).await.unwrap();
                end.await.unwrap();
            }
            Shape::AsyncLock { percent } => {
                let locked = micros * percent / 100;
                compute_micros(micros - locked);
                let _held = self.async_lock.lock().await;
                compute_micros(locked);
            }
            Shape::StdLock { percent } => {
                let locked = micros * percent / 100;
                compute_micros(micros - locked);
                let _held = self.std_lock.lock().unwrap();
                compute_micros(locked);
            }
            Shape::Yield { slices } => {
                compute_micros(micros / slices + micros % slices);
                for _ in 1..slices {
                    rt::task::yield_now().await;
                    compute_micros(micros / slices);
                }
            }
            Shape::Timer { millis } => {
                compute_micros(micros / 2);
                rt::time::sleep(Duration::from_millis(millis)).await;
                compute_micros(micros.div_ceil(2));
            }
            Shape::Block { micros: blocked } => {
                compute_micros(micros / 2);
                thread::sleep(Duration::from_micros(blocked));
                compute_micros(micros.div_ceil(2));
            }
            Shape::Pool => {
                let job = rt::task::spawn_blocking(move || compute_micros(micros));
                job.await.unwrap();
            }
        }
    }
}

/// Spawns the stages from last to first, and returns the way in.
fn start_pipeline(stages: u64, capacity: usize) -> mpsc::Sender<Item> {
    let add_stage = |next: Option<mpsc::Sender<Item>>, _| {
        let (sender, mut items) = mpsc::channel::<Item>(capacity);
        rt::spawn(async move {
            while let Some((micros, finished)) = items.recv().await {
                compute_micros(micros);
                match &next {
                    Some(next) => next.send((micros, finished)).await.unwrap(),
                    None => finished.send(()).unwrap(),
                }
            }
        });
        Some(sender)
    };
    (0..stages).fold(None, add_stage).expect("a stage")
}
