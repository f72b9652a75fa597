//! The builder's settings for diagnostics, and the forms of their variables.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use unstall_diagnostics::{DumpSignal, Options, Stall};
use unstall_executor::{BuildError, TaskDump};

use super::Builder;
use super::settings::{self, Environment};

/// Diagnostics. All are off by default.
impl Builder {
    /// Prints stalls on stderr, with repeats grouped, and ranks the worst at the end. The default
    /// is `UNSTALL_STALLS`.
    pub fn report_stalls(&mut self, on: bool) -> &mut Self {
        self.diagnostics.stderr = Some(on);
        self
    }

    /// As [`report_stalls`](Self::report_stalls), as `tracing` warnings with the target `unstall`.
    #[cfg(feature = "tracing")]
    pub fn trace_stalls(&mut self, on: bool) -> &mut Self {
        self.diagnostics.tracing = Some(on);
        self
    }

    /// Calls `f` with every stall, on a thread of its own that calls the thread hooks. If it falls
    /// 4,096 records behind, newer ones are dropped and counted in
    /// [`Snapshot::stalls_dropped`](crate::diagnostics::Snapshot::stalls_dropped).
    pub fn on_stall(&mut self, f: impl Fn(&Stall) + Send + Sync + 'static) -> &mut Self {
        self.diagnostics.on_stall = Some(Arc::new(f));
        self
    }

    /// Adds the stalled line and its callers to each record, by sending `SIGURG` to the thread.
    /// That can fail a system call with `EINTR`. The default is `lines` in `UNSTALL_STALLS`.
    pub fn stall_lines(&mut self, on: bool) -> &mut Self {
        self.diagnostics.lines = Some(on);
        self
    }

    /// How long a poll must block or compute to be recorded. The default is
    /// `UNSTALL_STALL_THRESHOLD`, then 1 ms.
    pub fn stall_threshold(&mut self, threshold: Duration) -> &mut Self {
        self.diagnostics.threshold = Some(threshold);
        self
    }

    /// For tests: once a poll has blocked or computed for `limit`, `block_on` panics, or failing
    /// that the executor's drop. The default is `UNSTALL_STRICT`.
    pub fn strict(&mut self, limit: Duration) -> &mut Self {
        self.diagnostics.strict = Some(limit);
        self
    }

    /// Prints a line about the scheduler on stderr every `period`. The default is
    /// `UNSTALL_SCHEDTRACE`.
    pub fn schedtrace(&mut self, period: Duration) -> &mut Self {
        self.diagnostics.schedtrace = Some(period);
        self
    }

    /// Keeps the latest polls and handoffs in a file that Perfetto opens. Executors of one process
    /// may share a file. The default is `UNSTALL_TIMELINE`.
    pub fn timeline(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.diagnostics.timeline = Some(path.into());
        self
    }

    /// How many polls the timeline keeps. It also keeps a tenth as many older ones that were slow
    /// or handed off. The default is `UNSTALL_TIMELINE_POLLS`, then 20,000.
    pub fn timeline_polls(&mut self, polls: usize) -> &mut Self {
        self.diagnostics.timeline_polls = Some(polls);
        self
    }

    /// Prints a [`TaskDump`] on stderr within a second of `signal`, which no longer ends the
    /// process. The default is `UNSTALL_DUMP`.
    pub fn dump_on_signal(&mut self, signal: DumpSignal) -> &mut Self {
        self.diagnostics.dump_signal = Some(signal);
        self
    }

    /// Prints a [`TaskDump`] on stderr when `block_on` has waited for a second with nothing in the
    /// executor that could wake it. The default is `UNSTALL_DEADLOCKS`.
    pub fn report_deadlocks(&mut self, on: bool) -> &mut Self {
        self.diagnostics.deadlocks = Some(on);
        self
    }

    /// Calls `f` where [`report_deadlocks`](Self::report_deadlocks) would print.
    pub fn on_deadlock(&mut self, f: impl Fn(&TaskDump) + Send + Sync + 'static) -> &mut Self {
        self.diagnostics.on_deadlock = Some(Arc::new(f));
        self
    }

    /// Fills in from the environment what the builder left open, and checks the result.
    pub(super) fn resolve_diagnostics(&self, env: &Environment) -> Result<Options, BuildError> {
        let mut options = self.diagnostics.clone();
        let stalls = env.read(&settings::STALLS)?;
        options.stderr = options.stderr.or(stalls.map(|stalls| stalls.stderr));
        options.tracing = options.tracing.or(stalls.map(|stalls| stalls.tracing));
        options.lines = options.lines.or(stalls.map(|stalls| stalls.lines));
        options.threshold = env.or(options.threshold, &settings::STALL_THRESHOLD)?;
        options.strict = env.or(options.strict, &settings::STRICT)?;
        options.schedtrace = env.or(options.schedtrace, &settings::SCHEDTRACE)?;
        options.timeline = env.or(options.timeline, &settings::TIMELINE)?;
        options.timeline_polls = env.or(options.timeline_polls, &settings::TIMELINE_POLLS)?;
        options.dump_signal = env.or(options.dump_signal, &settings::DUMP)?;
        options.deadlocks = env.or(options.deadlocks, &settings::DEADLOCKS)?;
        settings::check_period("stall_threshold", options.threshold)?;
        settings::check_period("strict", options.strict)?;
        settings::check_period("schedtrace", options.schedtrace)?;
        if options.timeline_polls == Some(0) {
            return Err(BuildError::setting("timeline_polls", 0, "at least 1"));
        }
        Ok(options)
    }
}

pub(super) fn signal(text: &str) -> Option<DumpSignal> {
    match text.to_ascii_uppercase().trim_start_matches("SIG") {
        "QUIT" => Some(DumpSignal::Quit),
        "USR1" => Some(DumpSignal::User1),
        "USR2" => Some(DumpSignal::User2),
        _ => None,
    }
}

pub(super) const STALL_FORMS: &str = if cfg!(feature = "tracing") {
    "off, on, lines, tracing, or several of the last three with commas between"
} else {
    "off, on or lines (tracing needs the Cargo feature of that name)"
};

#[derive(Clone, Copy, Default)]
pub(super) struct Stalls {
    stderr: bool,
    tracing: bool,
    lines: bool,
}

pub(super) fn stalls(text: &str) -> Option<Stalls> {
    let mut stalls = Stalls::default();
    if settings::switch(text) == Some(false) {
        return Some(stalls);
    }
    for word in text.to_ascii_lowercase().split(',').map(str::trim) {
        match word {
            "lines" => stalls.lines = true,
            "tracing" if cfg!(feature = "tracing") => stalls.tracing = true,
            _ => stalls.stderr = settings::switch(word).filter(|on| *on)?,
        }
    }
    stalls.stderr |= !stalls.tracing;
    Some(stalls)
}
