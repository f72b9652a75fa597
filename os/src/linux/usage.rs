//! Where a thread's time goes.

use std::time::Duration;

use nix::libc;
use nix::sys::resource::{UsageWho, getrusage};

use super::{Thread, procfs, sandbox};

impl Thread {
    /// How long it has spent wanting a CPU and not getting one. `None` without procfs.
    pub fn time_queued(&self) -> Option<Duration> {
        let [_, queued] = procfs::read_numbers(self.open("schedstat")?)?;
        Some(Duration::from_nanos(queued))
    }

    /// Whether it is asleep in a futex wait that has no timeout: on a lock, a condition variable,
    /// a channel or a join. Allocates nothing.
    ///
    /// False if that cannot be known. Only root may read the file in a process that is not
    /// dumpable, such as one that has changed its user.
    pub fn waits_for_lock(&self) -> bool {
        let mut line = [0; 128];
        let call = (self.open("syscall")).and_then(|file| procfs::read_text(file, &mut line));
        call.and_then(is_untimed_futex_wait) == Some(true)
    }
}

/// `call` is "running", or the call's number in decimal and then its arguments in hexadecimal. The
/// number is -1 for a thread that sleeps outside any call (proc_pid_syscall(5)).
fn is_untimed_futex_wait(call: &str) -> Option<bool> {
    /// `futex_time64`, which has this number on 32-bit systems and is unassigned on the others.
    const FUTEX_TIME64: libc::c_long = 422;
    const WAITS: [libc::c_int; 4] = [
        libc::FUTEX_WAIT,
        libc::FUTEX_WAIT_BITSET,
        libc::FUTEX_LOCK_PI,
        libc::FUTEX_LOCK_PI2,
    ];
    let mut words = call.split_ascii_whitespace();
    let is_futex = [libc::SYS_futex, FUTEX_TIME64].contains(&words.next()?.parse().ok()?);
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let [_address, operation, _value, timeout] =
        [argument()?, argument()?, argument()?, argument()?];
    let command = operation as libc::c_int & libc::FUTEX_CMD_MASK;
    Some(is_futex && WAITS.contains(&command) && timeout == 0)
}

/// How often the calling thread has gone to sleep. Zero if the kernel will not say.
///
/// It asks even under an inherited filter. Container runtimes allow the call, and the user has asked
/// for reports that need it.
pub fn sleeps_for_reports() -> i64 {
    let usage = sandbox::may_read_files().then(|| getrusage(UsageWho::RUSAGE_THREAD).ok());
    (usage.flatten()).map_or(0, |usage| usage.voluntary_context_switches() as _)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_futex_wait_without_a_timeout_counts() {
        let counts = |number, rest| is_untimed_futex_wait(&format!("{number} 0x7f00 {rest}\n"));
        assert_eq!(counts(libc::SYS_futex, "0x80 0x2 0x0"), Some(true));
        assert_eq!(counts(libc::SYS_futex, "0x189 0x2 0x0"), Some(true));
        assert_eq!(counts(libc::SYS_futex, "0x89 0x2 0x7ffc"), Some(false));
        assert_eq!(counts(libc::SYS_futex, "0x81 0x1 0x0"), Some(false));
        assert_eq!(counts(libc::SYS_read, "0x80 0x2 0x0"), Some(false));
        assert_eq!(counts(-1, "0x5500"), None);
        assert_eq!(is_untimed_futex_wait("running\n"), None);
    }
}
