//! What the runner asks of Linux: the machine's description, and how busy others keep it.

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::{SysconfVar, sysconf};
use std::fs::read_to_string;
use std::time::Instant;

/// The CPUs and the kernel.
pub fn machine() -> Result<String> {
    let cpuinfo = read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo
        .lines()
        .find_map(|line| line.strip_prefix("model name"));
    let model = model
        .unwrap_or("unknown")
        .trim_start_matches([':', ' ', '\t']);
    let cpus = std::thread::available_parallelism()?;
    let kernel = read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{cpus} CPUs ({model}), Linux {}", kernel.trim()))
}

/// CPU time so far that the runner and its finished children used or that nobody did.
pub struct Accounted {
    at: Instant,
    seconds: f64,
    cpus: usize,
}

impl Accounted {
    pub fn now() -> Result<Self> {
        let stat = read_to_string("/proc/stat")?;
        let at = Instant::now();
        let ticks_per_second = sysconf(SysconfVar::CLK_TCK)?.context("no clock tick")? as f64;
        let mut seconds = 0.0;
        // The first line is: cpu user nice system idle iowait ...
        for idle in stat.split_whitespace().skip(4).take(2) {
            seconds += idle.parse::<f64>()? / ticks_per_second;
        }
        for who in [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN] {
            let usage = getrusage(who)?;
            seconds += (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
        }
        let cpus = stat.lines().filter(|line| line.starts_with("cpu")).count() - 1;
        Ok(Self { at, seconds, cpus })
    }

    /// How many CPUs, on average, other processes or the hypervisor have taken since.
    pub fn cpus_taken_since(&self) -> Result<f64> {
        let now = Self::now()?;
        Ok(now.cpus as f64 - (now.seconds - self.seconds) / (now.at - self.at).as_secs_f64())
    }
}
