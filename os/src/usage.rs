//! Where a thread's time has gone.

use std::io::Read;
use std::time::Duration;

use super::{Thread, sandbox};

impl Thread {
    /// How long it has spent wanting a CPU and not getting one. `None` without procfs.
    pub fn time_queued(&self) -> Option<Duration> {
        let [_, queued] = read_numbers(&format!("/proc/self/task/{}/schedstat", self.id()))?;
        Some(Duration::from_nanos(queued))
    }
}

/// The first numbers of a one-line file in procfs.
pub(crate) fn read_numbers<const N: usize>(path: &str) -> Option<[u64; N]> {
    let mut line = [0; 128];
    let length = sandbox::open(path)?.read(&mut line).ok()?;
    let mut words = std::str::from_utf8(&line[..length]).ok()?.split(' ');
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = words.next()?.parse().ok()?;
    }
    Some(numbers)
}
