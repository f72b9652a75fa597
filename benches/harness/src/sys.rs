//! What the benchmarks ask of Linux: identity, limits and accounting.

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use nix::sys::prctl;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::signal::{Signal, raise};
use nix::sys::time::TimeValLike;
use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

/// The user and group `nobody`.
const NOBODY: u32 = 65534;

/// Gives up root, so that no contender gains from a privilege that its users would lack.
pub(crate) fn prepare_contender() -> nix::Result<()> {
    raise_descriptor_limit()?;
    if Uid::effective().is_root() {
        setgroups(&[])?;
        setgid(Gid::from_raw(NOBODY))?;
        setuid(Uid::from_raw(NOBODY))?;
        // Changing user hands the process's procfs files to root. This takes them back.
        prctl::set_dumpable(true)?;
    }
    // Leave nothing running if the runner is killed. Changing user would clear this.
    prctl::set_pdeathsig(Signal::SIGKILL)
}

/// Allows as many descriptors as the hard limit does.
pub fn raise_descriptor_limit() -> nix::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
}

/// Sends `SIGUSR1` to the calling thread.
pub fn raise_user_signal() {
    raise(Signal::SIGUSR1).expect("raise");
}

/// The CPU time of the whole process, and the part of it spent in user mode.
pub fn cpu_and_user_time() -> (Duration, Duration) {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("getrusage");
    let [user, system] = [usage.user_time(), usage.system_time()]
        .map(|time| Duration::from_micros(time.num_microseconds() as u64));
    (user + system, user)
}

/// Context switches so far of every thread but the caller.
pub fn switches_of_other_threads() -> i64 {
    let switches = |who| {
        let usage = getrusage(who).expect("getrusage");
        usage.voluntary_context_switches() + usage.involuntary_context_switches()
    };
    loop {
        let own = switches(UsageWho::RUSAGE_THREAD);
        let all = switches(UsageWho::RUSAGE_SELF);
        if own == switches(UsageWho::RUSAGE_THREAD) {
            return all - own;
        }
    }
}

/// Resident bytes of heap and stack, counted page by page.
pub fn resident_bytes() -> f64 {
    bytes_in("/proc/self/smaps_rollup", "Anonymous:")
}

/// The most that the process has had resident, in MB.
pub fn peak_megabytes() -> f64 {
    bytes_in("/proc/self/status", "VmHWM:") / 1e6
}

fn bytes_in(path: &str, key: &str) -> f64 {
    let text = std::fs::read_to_string(path).expect("procfs");
    let line = text.lines().find_map(|l| l.strip_prefix(key));
    let kib = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<f64>().ok());
    kib.unwrap_or_else(|| panic!("no {key} in {path}")) * 1024.0
}

/// The reading and writing ends of a blocking pipe.
pub fn pipe() -> (File, File) {
    let (reader, writer) = nix::unistd::pipe().expect("pipe");
    (reader.into(), writer.into())
}

/// Opens `file` again, even if it has been removed. The two handles' locks exclude each other.
pub fn reopen(file: &File) -> File {
    File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).expect("cannot open the file again")
}

/// Locks `file` until the guard is dropped, or gives it back if another handle has the lock.
pub fn try_lock(file: File) -> Result<Flock<File>, File> {
    Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|(file, error)| {
        assert_eq!(error, Errno::EWOULDBLOCK);
        file
    })
}
