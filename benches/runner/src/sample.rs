//! Takes one sample: starts a contender's process, loads it if it is a server, and reads its figures.

use crate::contenders::Contender;
use crate::options::Options;
use crate::plan::group_of;
use crate::results::Case;
use anyhow::{Context, Result, bail, ensure};
use harness::{Load, metrics, work};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// How much longer than it should a contender may take before it counts as hung.
const GRACE: Duration = Duration::from_secs(30);

pub struct Sample {
    /// One for each of the workload's metrics.
    pub figures: Vec<f64>,
    pub timeline: Vec<(f64, f64)>,
}

pub fn take(options: &Options, case: &Case, contender: &Contender, log: &File) -> Result<Sample> {
    let millis = options
        .millis
        .map_or(case.spec.millis, |millis| millis as u64);
    let duration = Duration::from_millis(millis);
    let binary = contender
        .build
        .binary(&options.root, group_of(&case.spec.name));
    let mut command = match &options.wrap {
        None => Command::new(binary),
        Some(wrapper) => {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("exec {wrapper} \"$@\""), "sh"])
                .arg(binary);
            shell
        }
    };
    command.arg(&case.spec.name).args([
        format!("procs={}", case.procs),
        format!("size={}", case.size),
        format!("padding={}", case.padding),
        format!("millis={millis}"),
        format!("steps={}", work::steps_per_milli()),
    ]);
    command.envs(contender.env.iter().cloned());
    if options.wrap.is_none() {
        command.stderr(log.try_clone()?);
    }
    let mut process = Process::start(command, duration + GRACE)?;
    let sample = match case.spec.load {
        Some(load) => load_server(&mut process, case, load, duration)?,
        None => Sample {
            figures: process.read("figures")?,
            timeline: Vec::new(),
        },
    };
    let one_each = sample.figures.len() == case.spec.metrics.len();
    let finite = sample.figures.iter().all(|figure| figure.is_finite());
    ensure!(
        one_each && finite,
        "{:?} is not a figure for each metric",
        sample.figures
    );
    process.finish()?;
    Ok(sample)
}

fn load_server(
    server: &mut Process,
    case: &Case,
    load: Load,
    duration: Duration,
) -> Result<Sample> {
    let [port] = server.read_array("listening")?;
    let input = server
        .child
        .stdin
        .as_mut()
        .context("no pipe to the server")?;
    let outcome = load::run(
        load,
        port as u16,
        case.procs,
        case.size,
        duration,
        &mut || input.write_all(b"\n"),
    )?;
    let (before, after): ([f64; 4], [f64; 4]) =
        (server.read_array("usage")?, server.read_array("usage")?);
    let [wall, cpu, user, offender_millis] =
        std::array::from_fn(|field| after[field] - before[field]);
    let mut known = outcome.figures;
    known.extend([
        (metrics::CPU_TIME, cpu / outcome.requests),
        (metrics::USER_TIME, user / outcome.requests),
        (metrics::OFFENDER_WORK, offender_millis / (wall / 1e9)),
    ]);
    let figures = case.spec.metrics.iter().map(|metric| {
        let found = known.iter().find(|(unit, _)| *unit == metric.unit);
        found
            .map(|found| found.1)
            .with_context(|| format!("{load:?} gives no {}", metric.unit))
    });
    Ok(Sample {
        figures: figures.collect::<Result<_>>()?,
        timeline: if case.spec.timeline {
            outcome.timeline
        } else {
            Vec::new()
        },
    })
}

/// A child that is killed on drop, and whose output can be awaited with a time limit.
struct Process {
    child: Child,
    lines: Receiver<String>,
    limit: Duration,
}

impl Process {
    fn start(mut command: Command, limit: Duration) -> Result<Self> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("no pipe from the contender")?);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Ok(Self {
            child,
            lines,
            limit,
        })
    }

    /// The next line, or nothing once the process has ended well.
    fn next_line(&mut self) -> Result<Option<String>> {
        match self.lines.recv_timeout(self.limit) {
            Ok(line) => Ok(Some(line)),
            Err(RecvTimeoutError::Timeout) => bail!("hung for {:?}", self.limit),
            Err(RecvTimeoutError::Disconnected) => {
                let status = self.child.wait()?;
                ensure!(status.success(), "{status}; see stderr.log");
                Ok(None)
            }
        }
    }

    /// The numbers on the next line that starts with `word`.
    fn read(&mut self, word: &str) -> Result<Vec<f64>> {
        while let Some(line) = self.next_line()? {
            if let Some(numbers) = line.strip_prefix(word) {
                return Ok(numbers
                    .split_whitespace()
                    .map(str::parse)
                    .collect::<Result<_, _>>()?);
            }
        }
        bail!("ended without printing `{word}`")
    }

    fn read_array<const N: usize>(&mut self, word: &str) -> Result<[f64; N]> {
        let numbers = self.read(word)?.try_into().ok();
        numbers.with_context(|| format!("`{word}` takes {N} numbers"))
    }

    fn finish(mut self) -> Result<()> {
        drop(self.child.stdin.take());
        while self.next_line()?.is_some() {}
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both do nothing if it has already been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
