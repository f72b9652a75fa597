//! Time slices, which `sched_setattr` sets for ordinary threads from Linux 6.12.
//!
//! A new thread or process inherits its parent's slice, unless the parent has the reset-on-fork
//! flag. That flag also keeps a real-time policy or a negative nice value from being inherited, and
//! clearing it takes `CAP_SYS_NICE` (sched(7)). So it is set only along with a long slice, under
//! which user code runs, and is cleared afterwards where that is allowed. Where it is not, the
//! thread's own `sched_setscheduler` calls fail with `EPERM` unless they keep the flag.
//!
//! Either of two threads may undo a change. What there is to undo is therefore kept in the kernel,
//! as the last digit of the slice. A refusal only costs latency, so it is not reported.

use nix::libc;

use super::{Thread, sandbox};

/// In nanoseconds. The kernel grants from 100 µs to 100 ms.
const SHORT: u64 = 100_001;
/// For a thread that had the flag already.
const LONG: u64 = 99_999_999;
/// For one that was given the flag with it.
const LONG_AND_FLAGGED: u64 = 99_999_998;
/// Stands for the kernel's default.
const USUAL: u64 = 0;

const RESET_ON_FORK: u64 = libc::SCHED_FLAG_RESET_ON_FORK as u64;

impl Thread {
    /// Lets threads that wake up run before this one, without lowering its share of the CPU.
    /// Has an effect from Linux 6.12, and none on a real-time thread or at a negative nice value.
    pub fn lengthen_slice(&self) {
        let Some(now) = self.scheduling().filter(|now| now.sched_nice >= 0) else {
            return;
        };
        let slice = match now.sched_flags & RESET_ON_FORK {
            0 => LONG_AND_FLAGGED,
            _ if now.sched_runtime == LONG_AND_FLAGGED => return,
            _ => LONG,
        };
        self.reschedule(now, slice, RESET_ON_FORK);
    }

    /// Lets it run soon after it wakes. A thread that it starts has to restore its own slice.
    pub fn shorten_slice(&self) {
        if let Some(now) = self.scheduling() {
            self.reschedule(now, SHORT, now.sched_flags);
        }
    }

    /// Undoes [`lengthen_slice`](Self::lengthen_slice). A slice that the user has set since stays.
    pub fn restore_slice(&self) {
        let Some(now) = self.scheduling() else { return };
        let restored = now.sched_runtime == LONG_AND_FLAGGED && self.reschedule(now, USUAL, 0);
        if !restored && [SHORT, LONG, LONG_AND_FLAGGED].contains(&now.sched_runtime) {
            self.reschedule(now, USUAL, now.sched_flags);
        }
    }

    /// `None` unless it has a slice that can be set. An older kernel reports none.
    fn scheduling(&self) -> Option<libc::sched_attr> {
        if !sandbox::is_harmless() {
            return None;
        }
        // SAFETY: `sched_attr` is plain integers.
        let mut attr: libc::sched_attr = unsafe { std::mem::zeroed() };
        let size = size_of::<libc::sched_attr>();
        // SAFETY: the kernel writes at most `size` bytes to `attr`.
        let read = unsafe { libc::syscall(libc::SYS_sched_getattr, self.id, &mut attr, size, 0) };
        let fair = [libc::SCHED_OTHER, libc::SCHED_BATCH].contains(&(attr.sched_policy as i32));
        (read == 0 && fair && attr.sched_runtime != 0).then_some(attr)
    }

    /// Keeps the policy and nice value in `attr`. False if refused.
    fn reschedule(&self, mut attr: libc::sched_attr, slice: u64, flags: u64) -> bool {
        (attr.sched_runtime, attr.sched_flags) = (slice, flags);
        // SAFETY: `attr` is initialised, and the kernel has filled in its size.
        sandbox::is_harmless()
            && unsafe { libc::syscall(libc::SYS_sched_setattr, self.id, &attr, 0) == 0 }
    }
}
