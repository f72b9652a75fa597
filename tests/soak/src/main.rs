//! A long mixed load that accounts for every task and byte.
//!
//! Executors of 1, 2, 8 and 64 Ps live for the whole run and take turns. A turn ends only when every
//! task of it has been dropped. After each cycle of turns, one more executor is shut down under
//! load, and the process is measured at rest. Any panic that was not planned fails the run.

mod footprint;
mod jobs;
mod ledger;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};
use std::{env, panic, process, thread};

use fastrand::Rng;
use unstall::Executor;

use footprint::Footprint;
use ledger::LEDGER;

const USAGE: &str = "usage: soak [--seconds N] [--seed N] [--no-chaos]";
const PROCS: [usize; 4] = [1, 2, 8, 64];
/// Jobs in progress at once.
const LANES: usize = 12;
const LONGEST_TURN: Duration = Duration::from_millis(500);
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// Only a hang takes this long.
const HANG: Duration = Duration::from_secs(120);

/// A job may then panic because its child was cancelled or its socket closed.
static SHUTTING_DOWN: AtomicBool = AtomicBool::new(false);

struct Options {
    duration: Duration,
    seed: u64,
    chaos: bool,
}

fn parse(mut arguments: impl Iterator<Item = String>) -> Option<Options> {
    let mut options = Options {
        duration: Duration::from_secs(60),
        seed: SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs(),
        chaos: true,
    };
    while let Some(argument) = arguments.next() {
        let mut number = || arguments.next()?.parse().ok();
        match argument.as_str() {
            "--seconds" => options.duration = Duration::from_secs(number()?),
            "--seed" => options.seed = number()?,
            "--no-chaos" => options.chaos = false,
            _ => return None,
        }
    }
    Some(options)
}

fn fail(why: impl std::fmt::Display) -> ! {
    eprintln!("FAILED: {why}");
    process::exit(1)
}

/// Blocks until `done`, or fails the run with what `state` says.
fn wait_until(mut done: impl FnMut() -> bool, state: impl FnOnce() -> String) {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > HANG {
            fail(state());
        }
        thread::sleep(Duration::from_millis(1));
    }
}

struct Soak {
    options: Options,
    random: Rng,
    tasks: u64,
    /// Of executors that are gone.
    handoffs: u64,
}

impl Soak {
    fn build(&mut self, procs: usize) -> Executor {
        let mut builder = Executor::builder();
        // Short, so that threads retire and start all the time.
        builder
            .procs(procs)
            .thread_keep_alive(Duration::from_millis(20));
        if self.options.chaos {
            builder.chaos(self.random.u64(..));
        }
        builder.build().unwrap()
    }

    fn load(&mut self, executor: &Executor, procs: usize, length: Duration) {
        let (_entered, end) = (executor.enter(), Instant::now() + length);
        for _ in 0..LANES {
            let mut random = self.random.fork();
            ledger::spawn(async move {
                while Instant::now() < end && LEDGER.has_room() {
                    jobs::any(random.fork(), procs).await;
                }
            });
        }
    }

    fn turn(&mut self, executor: &Executor, procs: usize) {
        self.load(
            executor,
            procs,
            LONGEST_TURN.min(self.options.duration / 16),
        );
        let metrics = executor.metrics();
        wait_until(
            || LEDGER.open() == 0 && metrics.num_alive_tasks() == 0,
            || {
                format!(
                    "{} tasks never ended: {:#?}",
                    LEDGER.open(),
                    metrics.snapshot()
                )
            },
        );
        self.tasks += LEDGER.close();
        executor.set_procs(procs).unwrap();
    }

    fn shut_down_under_load(&mut self) {
        let procs = self.random.choice(PROCS).unwrap();
        let executor = self.build(procs);
        let metrics = executor.metrics();
        self.load(&executor, procs, HANG);
        thread::sleep(Duration::from_micros(self.random.u64(..20_000)));
        SHUTTING_DOWN.store(true, Relaxed);
        let dropper = thread::spawn(|| drop(executor));
        wait_until(
            || dropper.is_finished(),
            || format!("shutdown never ended: {:#?}", metrics.snapshot()),
        );
        dropper.join().unwrap();
        SHUTTING_DOWN.store(false, Relaxed);
        self.tasks += LEDGER.close();
        self.handoffs += metrics.snapshot().handoffs();
    }

    fn report(&self, start: Instant, executors: &[Executor], at_rest: &Footprint) {
        let live = executors.iter().map(|e| e.metrics().snapshot().handoffs());
        println!(
            "{:5} s  {:11} tasks  {:9} handoffs  {:6} MB checked  at rest: {at_rest}",
            start.elapsed().as_secs(),
            self.tasks,
            self.handoffs + live.sum::<u64>(),
            jobs::BYTES_CHECKED.load(Relaxed) / 1_000_000,
        );
    }

    fn run(&mut self) {
        let before = Footprint::now();
        let executors = PROCS.map(|procs| self.build(procs));
        // Besides its Ps, each keeps sysmon, a spare and up to two threads in the poller.
        let most_threads = before.threads + PROCS.iter().map(|procs| procs + 4).sum::<usize>();
        let descriptors = Footprint::now().descriptors;
        let (start, mut samples) = (Instant::now(), Vec::new());
        let mut next_report = REPORT_EVERY;
        loop {
            for (executor, procs) in executors.iter().zip(PROCS) {
                self.turn(executor, procs);
            }
            self.shut_down_under_load();
            let at_rest = Footprint::settled(most_threads, descriptors);
            samples.push(at_rest.resident);
            let over = start.elapsed() >= self.options.duration;
            if over || start.elapsed() >= next_report {
                next_report += REPORT_EVERY;
                self.report(start, &executors, &at_rest);
            }
            if over {
                break;
            }
        }
        footprint::check_flat(&samples);
        drop(executors);
        Footprint::settled(before.threads, before.descriptors);
    }
}

fn main() {
    let Some(options) = parse(env::args().skip(1)) else {
        eprintln!("{USAGE}");
        process::exit(2);
    };
    let chaos = if options.chaos { "on" } else { "off" };
    println!("seed {}, chaos {chaos}", options.seed);
    let explain = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        // The executor's own code has no excuse.
        let ours = panic
            .location()
            .is_some_and(|at| at.file().contains("executor/"));
        if ours || !SHUTTING_DOWN.load(Relaxed) {
            explain(panic);
            fail("a panic that was not planned");
        }
    }));
    let mut soak = Soak {
        random: Rng::with_seed(options.seed),
        options,
        tasks: 0,
        handoffs: 0,
    };
    soak.run();
    println!("passed: no task lost, run twice or dropped twice, and no byte changed");
}
