//! Counts, in a valgrind trace of every store, the writes to cache lines that workers share.
//!
//! Such a line moves between cores on every write, which limits a runtime on a large machine.
//! Counting shows it on a small one too. Each argument is a build of `loops.rs`.

use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

const PROCS: usize = 8;
const LINE_BYTES: u64 = 64;
/// Counting starts when every worker has done this many operations.
const WARM_UP: u64 = 100;
/// It ends when every worker has done this many more.
const OPERATIONS: u64 = 1000;
/// A trace this long without an end means that the loops never spread over the workers.
const MOST_TRACE_LINES: usize = 100_000_000;

fn main() -> Result<()> {
    println!(
        "Writes per operation at {PROCS} Ps, by how many workers write the same cache line.\n"
    );
    println!(
        "| Operation | Runtime | Operations | All writes | Two or more workers | Every worker |"
    );
    println!("|---|---|---|---|---|---|");
    for program in std::env::args().skip(1) {
        let runtime = Path::new(&program)
            .file_name()
            .context("not a file")?
            .to_string_lossy();
        let list = Command::new(&program).arg("--list").output()?;
        for operation in String::from_utf8(list.stdout)?.lines() {
            let tally = trace(&program, operation)?;
            let [all, some, every] = [1, 2, PROCS as u32].map(|n| tally.per_operation(n));
            let count = tally.total_operations();
            println!("| {operation} | {runtime} | {count} | {all:.1} | {some:.4} | {every:.4} |");
        }
    }
    Ok(())
}

fn trace(program: &str, operation: &str) -> Result<Tally> {
    let mut valgrind = Command::new("valgrind")
        .args([
            "--tool=lackey",
            "--trace-mem=yes",
            "--basic-counts=no",
            "--log-fd=1",
        ])
        .args(["--trace-sched=yes", "--fair-sched=yes", "--vgdb=no"])
        .args([program, operation, &format!("procs={PROCS}")])
        // valgrind runs one thread at a time, so the others would all look blocked.
        .env("UNSTALL_HANDOFF", "off")
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run valgrind")?;
    let pipe = valgrind.stdout.take().context("no pipe from valgrind")?;
    let mut output = BufReader::with_capacity(64 << 10, Unhurried(pipe));
    let tally = read_trace(&mut output);
    valgrind.kill()?;
    valgrind.wait()?;
    tally
}

/// Lets the pipe fill between reads. valgrind writes a line at a time, and waking the reader for
/// each would cost more than the tracing does.
struct Unhurried(ChildStdout);

impl Read for Unhurried {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        std::thread::sleep(Duration::from_millis(1));
        self.0.read(buffer)
    }
}

fn read_trace(trace: &mut impl BufRead) -> Result<Tally> {
    let (mut marker, mut thread, mut warm) = (None, 0, false);
    let (mut tally, mut line) = (Tally::default(), String::new());
    for _ in 0..MOST_TRACE_LINES {
        line.clear();
        ensure!(trace.read_line(&mut line)? > 0, "the traced program ended");
        // " S address,size" is a store, and " M" a read-modify-write.
        if let Some(store) = line.strip_prefix(" S ").or(line.strip_prefix(" M ")) {
            let (address, size) = store.trim_end().split_once(',').context("no size")?;
            let address = u64::from_str_radix(address, 16)?;
            if Some(address) != marker {
                tally.write(thread, address, size.parse()?);
                continue;
            }
            *tally.operations.entry(thread).or_default() += 1;
            if warm && tally.every_worker_did(OPERATIONS) {
                return Ok(tally);
            } else if !warm && tally.every_worker_did(WARM_UP) {
                (tally, warm) = (Tally::default(), true);
            }
        } else if let Some(address) = line.strip_prefix("marker ") {
            marker = Some(u64::from_str_radix(address.trim_end(), 16)?);
        } else if line.starts_with("--") && line.contains("acquired lock") {
            // "--pid--   SCHED[thread]:  acquired lock" precedes all that the thread then does.
            thread = line
                .split(['[', ']'])
                .nth(1)
                .context("no thread")?
                .parse()?;
            ensure!(thread < u64::BITS, "too many threads");
        }
    }
    bail!("some workers stayed idle: {:?}", tally.operations)
}

#[derive(Default)]
struct Tally {
    /// By thread. A worker is a thread that did any.
    operations: BTreeMap<u32, u64>,
    lines: BTreeMap<u64, Line>,
}

#[derive(Default)]
struct Line {
    /// A bit for each thread.
    writers: u64,
    writes: u64,
}

impl Tally {
    fn write(&mut self, thread: u32, address: u64, size: u64) {
        for number in address / LINE_BYTES..(address + size).div_ceil(LINE_BYTES) {
            let line = self.lines.entry(number).or_default();
            line.writers |= 1 << thread;
            line.writes += 1;
        }
    }

    fn every_worker_did(&self, operations: u64) -> bool {
        self.operations
            .values()
            .filter(|&&done| done >= operations)
            .count()
            >= PROCS
    }

    fn total_operations(&self) -> u64 {
        self.operations.values().sum()
    }

    /// Writes per operation to lines that at least `least` workers write.
    fn per_operation(&self, least: u32) -> f64 {
        let workers = self
            .operations
            .keys()
            .fold(0, |bits, thread| bits | 1 << thread);
        let lines = self
            .lines
            .values()
            .filter(|line| (line.writers & workers).count_ones() >= least);
        lines.map(|line| line.writes).sum::<u64>() as f64 / self.total_operations() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_are_told_apart_by_how_many_workers_share_their_line() {
        let mut trace = String::from("marker 80\n S 9000,8\n");
        for _ in 0..WARM_UP + OPERATIONS {
            for thread in 1..=PROCS {
                let (own, pair, common) =
                    (thread << 16, 0x1000 + (thread - 1) * 32, 0x2000 + thread);
                trace +=
                    &format!("--7--   SCHED[{thread}]:  acquired lock (timeslice)\nI  4000,3\n");
                trace +=
                    &format!(" L 2000,8\n S {own:x},8\n S {pair:x},8\n M {common:x},1\n S 80,1\n");
            }
        }
        let tally = read_trace(&mut trace.as_bytes()).unwrap();
        assert_eq!(
            [1, 2, 8].map(|least| tally.per_operation(least)),
            [3.0, 2.0, 1.0]
        );
    }
}
