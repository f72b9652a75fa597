//! The CPUs that the process may use, by its affinity and its cgroup's quota.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::sandbox::{self, Filters};

/// Where the quota is found, with either version of cgroups.
const SOURCES: [&str; 5] = [
    "/proc/self/cgroup",
    "/proc/self/mountinfo",
    "/sys/fs/cgroup/cgroup.controllers",
    "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
    "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us",
];

/// The last result of [`count_cpus`], or zero.
static COUNTED: AtomicUsize = AtomicUsize::new(0);

/// Counts the CPUs again and again. The standard library takes a quota that it cannot read for no
/// quota, which would be wrong after a `chroot` or while descriptors have run out.
#[derive(Clone, Copy, Debug)]
pub struct CpuCounter {
    /// Which of `SOURCES` could be opened at first.
    readable: [bool; SOURCES.len()],
}

impl CpuCounter {
    /// Notes what can be read. `None` if the program has added a seccomp filter.
    pub fn new() -> Option<Self> {
        sandbox::may_read_files().then(|| Self {
            readable: SOURCES.map(|path| File::open(path).is_ok()),
        })
    }

    /// `None` if something that could be read at first cannot be read any more.
    pub fn count(&self) -> Option<usize> {
        let is_intact = || {
            let mut sources = SOURCES.iter().zip(self.readable);
            sources.all(|(path, was_readable)| !was_readable || File::open(path).is_ok())
        };
        if !sandbox::may_read_files() || !is_intact() {
            return None;
        }
        let cpus = std::thread::available_parallelism().ok()?;
        is_intact().then_some(cpus.get())
    }
}

/// The number of CPUs. It reads the quota's files under any filter, as tokio does for its default
/// number of workers.
pub fn count_cpus() -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    COUNTED.store(cpus, Relaxed);
    cpus
}

/// As [`count_cpus`], but safe under any filter. There it gives the last count, or failing that
/// the affinity, which the standard library reads as a program starts.
pub fn estimate_cpus() -> usize {
    match (Filters::now(), COUNTED.load(Relaxed)) {
        (Filters::Harmless, _) => count_cpus(),
        (Filters::Inherited, 0) => cpus_by_affinity(),
        (_, counted) => counted.max(1),
    }
}

fn cpus_by_affinity() -> usize {
    let Ok(set) = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0)) else {
        return 1;
    };
    let cpus = (0..nix::sched::CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true));
    cpus.count().max(1)
}
