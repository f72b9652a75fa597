//! Decides who is sampled when, and shows progress.

use crate::binaries::Build;
use crate::contenders::Role;
use crate::options::Options;
use crate::results::{Case, Entry, Results};
use crate::sample::{self, Sample};
use crate::sys;
use anyhow::Result;
use harness::{Kind, Target};
use indicatif::{ProgressBar, ProgressStyle};
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

/// Lets each patient sample finish its busy start before the next begins.
const STAGGER: Duration = Duration::from_millis(300);

/// The share of one CPU that others may take before a case is marked as disturbed.
pub const DISTURBANCE: f64 = 0.15;

pub fn run(options: &Options, mut cases: Vec<Case>, log: &Path) -> Result<Results> {
    let log = File::create(log)?;
    let started = Instant::now();
    harness::sys::raise_descriptor_limit()?;
    // Measured now, while nothing else runs.
    harness::work::steps_per_milli();
    let total = cases.len();
    let style = ProgressStyle::with_template("{elapsed_precise} {bar:24} {pos}/{len} {wide_msg}")?;
    let progress = ProgressBar::new(total as u64).with_style(style);
    let announce = |what: String| {
        progress.inc(1);
        if progress.is_hidden() {
            let (seconds, done) = (started.elapsed().as_secs(), progress.position());
            eprintln!("{seconds:4} s {done:3}/{total} {what}");
        }
        progress.set_message(what);
    };
    let (mut patient, brisk): (Vec<_>, Vec<_>) = cases
        .iter_mut()
        .partition(|case| case.spec.kind == Kind::Patient);
    for case in brisk {
        announce(case.label());
        let before = sys::Accounted::now()?;
        interleave(options, case, &log)?;
        case.disturbed = before.cpus_taken_since()? > DISTURBANCE;
    }
    patient.iter().for_each(|case| announce(case.label()));
    for _ in 0..options.rounds.unwrap_or(1) {
        side_by_side(options, &mut patient, &log);
    }
    progress.finish_and_clear();
    Ok(Results {
        conditions: conditions(started.elapsed())?,
        cases,
    })
}

/// Each round samples every contender once, starting with a different one each time.
fn interleave(options: &Options, case: &mut Case, log: &File) -> Result<()> {
    let _spinners = case
        .spec
        .keep_cpus_awake
        .then(load::Spinners::start)
        .transpose()?;
    let rounds = options.rounds.unwrap_or(match case.spec.kind {
        _ if case.spec.timeline => 1,
        Kind::Micro => 15,
        Kind::Long | Kind::Patient => 3,
    });
    let everyone_repeats = options.rounds.is_some() || case.spec.kind == Kind::Micro;
    for round in 0..rounds {
        let count = case.entries.len();
        for index in (0..count).map(|turn| (turn + round) % count) {
            let entry = &case.entries[index];
            if entry.failure.is_none()
                && (round == 0 || everyone_repeats || is_compared(case, index))
            {
                let sample = sample::take(options, case, &entry.contender, log);
                record(&mut case.entries[index], sample);
            }
        }
    }
    Ok(())
}

/// Whether the first subject's verdicts, or the cost of a variant, rest on this entry's figures.
fn is_compared(case: &Case, index: usize) -> bool {
    let contender = &case.entries[index].contender;
    let mut metrics = case.spec.metrics.iter().enumerate();
    let varied = |entry: &Entry| entry.contender.role == Role::VariantOf(contender.build);
    let needed_by_target = metrics.any(|(number, metric)| {
        let best_tokio = case
            .best_tokio(number)
            .is_some_and(|(best, _)| best == index);
        metric.targets.iter().any(|target| match target {
            Target::Tokio(_) => best_tokio,
            Target::AboveEpoll(_) => best_tokio || contender.build == Build::Epoll,
            Target::Go(_) => contender.build == Build::Go,
            Target::AtMost(_) | Target::Flat => false,
        })
    });
    index == 0 || needed_by_target || case.entries.iter().any(varied)
}

fn side_by_side(options: &Options, cases: &mut [&mut Case], log: &File) {
    let samples: Vec<Result<Sample>> = thread::scope(|scope| {
        let mut threads = Vec::new();
        for case in cases.iter() {
            for entry in &case.entries {
                threads.push(scope.spawn(|| sample::take(options, case, &entry.contender, log)));
                thread::sleep(STAGGER);
            }
        }
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a sampler panicked"))
            .collect()
    });
    let entries = cases.iter_mut().flat_map(|case| &mut case.entries);
    entries
        .zip(samples)
        .for_each(|(entry, sample)| record(entry, sample));
}

pub fn record(entry: &mut Entry, sample: Result<Sample>) {
    match sample {
        Ok(Sample { figures, timeline }) => {
            entry.samples.push(figures);
            entry.timeline = timeline;
        }
        Err(error) => entry.failure = Some(format!("{error:#}")),
    }
}

pub fn conditions(took: Duration) -> Result<String> {
    let mut setting = sys::machine()?;
    for (program, args) in [("rustc", &["--version"][..]), ("go", &["env", "GOVERSION"])] {
        if let Ok(version) = Command::new(program).args(args).output() {
            setting += &format!(", {}", String::from_utf8_lossy(&version.stdout).trim());
        }
    }
    // The first three are this program and the `--root` that the script adds.
    let args: String = std::env::args()
        .skip(3)
        .map(|arg| format!(" {arg}"))
        .collect();
    Ok(format!(
        "`benches/run{args}` took {} s on {setting}.",
        took.as_secs()
    ))
}
