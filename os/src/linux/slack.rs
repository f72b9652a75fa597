//! Timer slack: how late the kernel may end a timed wait.

use std::sync::OnceLock;

use nix::libc;
use nix::sys::prctl;

use super::{Thread, sandbox};

/// Makes the calling thread's timed waits end within 1 µs. The default of 50 µs would more than
/// triple the monitor's shortest tick.
///
/// A filter that is installed meanwhile may kill these calls, and programs install theirs right
/// after they build a runtime. So a thread that starts with its runtime puts this off, and leaves
/// [`Thread::shorten_slice`] to the builder.
pub fn tighten_timer_slack() {
    if !sandbox::is_harmless() {
        return;
    }
    if let Ok(slack) = prctl::get_timerslack() {
        USUAL_SLACK.get_or_init(|| slack as libc::c_ulong);
        let _ = prctl::set_timerslack(1_000);
    }
}

/// The timer slack that the process had before any thread tightened its own.
static USUAL_SLACK: OnceLock<libc::c_ulong> = OnceLock::new();

/// Undoes the slice and timer slack that a new thread inherits when the monitor starts it.
/// Other threads should not call it, for the reason given at [`tighten_timer_slack`].
pub fn become_ordinary() {
    Thread::current().restore_slice();
    if let Some(&slack) = USUAL_SLACK.get().filter(|_| sandbox::is_harmless()) {
        let _ = prctl::set_timerslack(slack);
    }
}
