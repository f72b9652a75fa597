//! What the process holds, from procfs.

use std::{fmt, fs};

use crate::{fail, wait_until};

/// What caches and the allocator's arenas may add without a leak, in kilobytes.
const SLACK: usize = 32 << 10;
/// Memory is still warming up during this many cycles.
const WARM_UP: usize = 8;

pub struct Footprint {
    pub threads: usize,
    pub descriptors: usize,
    /// In kilobytes.
    pub resident: usize,
}

impl Footprint {
    pub fn now() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next()?.parse().ok()
        };
        Self {
            threads: field("Threads:").unwrap(),
            resident: field("VmRSS:").unwrap(),
            descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
        }
    }

    /// Waits for unneeded threads to retire, and for every socket to be closed.
    pub fn settled(threads: usize, descriptors: usize) -> Self {
        let mut seen = Self::now();
        wait_until(
            || {
                seen = Self::now();
                seen.threads <= threads && seen.descriptors <= descriptors
            },
            || format!("{} stay, past {threads} and {descriptors}", Self::now()),
        );
        seen
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (threads, descriptors, megabytes) =
            (self.threads, self.descriptors, self.resident >> 10);
        write!(
            f,
            "{threads} threads, {descriptors} descriptors, {megabytes} MB"
        )
    }
}

/// Compares the median resident memory of the first and last quarters of the run.
pub fn check_flat(samples: &[usize]) {
    let samples = samples.get(WARM_UP..).unwrap_or_default();
    let quarter = samples.len() / 4;
    if quarter == 0 {
        return println!("memory: too short a run to tell");
    }
    let [early, late] = [&samples[..quarter], &samples[samples.len() - quarter..]].map(|part| {
        let mut part = part.to_vec();
        *part.select_nth_unstable(quarter / 2).1
    });
    println!("memory: {} MB early, {} MB late", early >> 10, late >> 10);
    if late > early + SLACK {
        fail("memory grew");
    }
}
