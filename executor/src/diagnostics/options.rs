//! The settings of diagnostics, and the builder methods that set them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::ledger::Sink;
use super::{DumpSignal, Stall, TaskDump};
use crate::Builder;
use crate::config::BuildError;
use crate::settings::{self, Environment};

type Callback<T> = Arc<dyn Fn(&T) + Send + Sync>;

/// `None` leaves a setting to the environment, and then to its default.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(super) stderr: Option<bool>,
    tracing: Option<bool>,
    lines: Option<bool>,
    pub(super) on_stall: Option<Callback<Stall>>,
    threshold: Option<Duration>,
    pub(super) strict: Option<Duration>,
    pub(super) schedtrace: Option<Duration>,
    pub(super) timeline: Option<PathBuf>,
    timeline_polls: Option<usize>,
    pub(super) dump_signal: Option<DumpSignal>,
    deadlocks: Option<bool>,
    pub(super) on_deadlock: Option<Callback<TaskDump>>,
}

impl Options {
    /// Fills in from the environment what the builder left open, and checks the result.
    pub(crate) fn resolve(&mut self, env: &Environment) -> Result<(), BuildError> {
        let stalls = env.read(&settings::STALLS)?;
        self.stderr = self.stderr.or(stalls.map(|stalls| stalls.stderr));
        self.tracing = self.tracing.or(stalls.map(|stalls| stalls.tracing));
        self.lines = self.lines.or(stalls.map(|stalls| stalls.lines));
        env.fill(&mut self.threshold, &settings::STALL_THRESHOLD)?;
        env.fill(&mut self.strict, &settings::STRICT)?;
        env.fill(&mut self.schedtrace, &settings::SCHEDTRACE)?;
        env.fill(&mut self.timeline, &settings::TIMELINE)?;
        env.fill(&mut self.timeline_polls, &settings::TIMELINE_POLLS)?;
        env.fill(&mut self.dump_signal, &settings::DUMP)?;
        env.fill(&mut self.deadlocks, &settings::DEADLOCKS)?;
        settings::check_period("stall_threshold", self.threshold)?;
        settings::check_period("strict", self.strict)?;
        settings::check_period("schedtrace", self.schedtrace)?;
        if self.timeline_polls == Some(0) {
            return Err(BuildError::setting("timeline_polls", 0, "at least 1"));
        }
        Ok(())
    }

    /// Strict mode prints, since a stuck current-thread executor never gets to panic.
    pub(super) fn sinks(&self) -> Vec<Sink> {
        let stderr = self.stderr.unwrap_or(self.strict.is_some());
        let sinks = [
            (Sink::Stderr, stderr),
            #[cfg(feature = "tracing")]
            (Sink::Tracing, self.tracing == Some(true)),
        ];
        let wanted = sinks.into_iter().filter(|(_, wanted)| *wanted);
        wanted.map(|(sink, _)| sink).collect()
    }

    /// The shortest stall that is recorded, or `None` if nobody wants them.
    pub(super) fn threshold(&self) -> Option<Duration> {
        let asked = [self.stderr, self.tracing].contains(&Some(true)) || self.on_stall.is_some();
        let default = Duration::from_millis(1);
        let reported = asked.then(|| self.threshold.unwrap_or(default));
        reported.into_iter().chain(self.strict).min()
    }

    pub(super) fn lines(&self) -> bool {
        self.lines == Some(true) && self.threshold().is_some()
    }

    pub(super) fn timeline_polls(&self) -> usize {
        self.timeline_polls.unwrap_or(20_000)
    }

    pub(super) fn prints_deadlocks(&self) -> bool {
        self.deadlocks == Some(true)
    }

    pub(super) fn checks_deadlocks(&self) -> bool {
        self.prints_deadlocks() || self.on_deadlock.is_some()
    }

    /// Whether threads must keep a record of what they are polling.
    pub(super) fn needs_recorders(&self) -> bool {
        let wanted = [
            self.threshold().is_some(),
            self.timeline.is_some(),
            self.dump_signal.is_some(),
        ];
        wanted.contains(&true) || self.checks_deadlocks()
    }
}

/// Diagnostics. All are off by default.
impl Builder {
    /// Prints stalls on stderr, with repeats grouped, and ranks the worst at the end. The default
    /// is `UNSTALL_STALLS`.
    pub fn report_stalls(&mut self, on: bool) -> &mut Self {
        self.config.diagnostics.stderr = Some(on);
        self
    }

    /// As [`report_stalls`](Self::report_stalls), as `tracing` warnings with the target `unstall`.
    #[cfg(feature = "tracing")]
    pub fn trace_stalls(&mut self, on: bool) -> &mut Self {
        self.config.diagnostics.tracing = Some(on);
        self
    }

    /// Calls `f` with every stall, on a thread of its own that calls the thread hooks. If it falls
    /// 4,096 records behind, newer ones are dropped and counted in
    /// [`Snapshot::stalls_dropped`](super::Snapshot::stalls_dropped).
    pub fn on_stall(&mut self, f: impl Fn(&Stall) + Send + Sync + 'static) -> &mut Self {
        self.config.diagnostics.on_stall = Some(Arc::new(f));
        self
    }

    /// Adds the stalled line and its callers to each record, by sending `SIGURG` to the thread.
    /// That can fail a system call with `EINTR`. The default is `lines` in `UNSTALL_STALLS`.
    pub fn stall_lines(&mut self, on: bool) -> &mut Self {
        self.config.diagnostics.lines = Some(on);
        self
    }

    /// How long a poll must block or compute to be recorded. The default is
    /// `UNSTALL_STALL_THRESHOLD`, then 1 ms.
    pub fn stall_threshold(&mut self, threshold: Duration) -> &mut Self {
        self.config.diagnostics.threshold = Some(threshold);
        self
    }

    /// For tests: once a poll has blocked or computed for `limit`, `block_on` panics, or failing
    /// that the executor's drop. The default is `UNSTALL_STRICT`.
    pub fn strict(&mut self, limit: Duration) -> &mut Self {
        self.config.diagnostics.strict = Some(limit);
        self
    }

    /// Prints a line about the scheduler on stderr every `period`. The default is
    /// `UNSTALL_SCHEDTRACE`.
    pub fn schedtrace(&mut self, period: Duration) -> &mut Self {
        self.config.diagnostics.schedtrace = Some(period);
        self
    }

    /// Keeps the latest polls and handoffs in a file that Perfetto opens. Executors of one process
    /// may share a file. The default is `UNSTALL_TIMELINE`.
    pub fn timeline(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.config.diagnostics.timeline = Some(path.into());
        self
    }

    /// How many polls the timeline keeps. It also keeps a tenth as many older ones that were slow
    /// or handed off. The default is `UNSTALL_TIMELINE_POLLS`, then 20,000.
    pub fn timeline_polls(&mut self, polls: usize) -> &mut Self {
        self.config.diagnostics.timeline_polls = Some(polls);
        self
    }

    /// Prints a [`TaskDump`] on stderr within a second of `signal`, which no longer ends the
    /// process. The default is `UNSTALL_DUMP`.
    pub fn dump_on_signal(&mut self, signal: DumpSignal) -> &mut Self {
        self.config.diagnostics.dump_signal = Some(signal);
        self
    }

    /// Prints a [`TaskDump`] on stderr when `block_on` has waited for a second with nothing in the
    /// executor that could wake it. The default is `UNSTALL_DEADLOCKS`.
    pub fn report_deadlocks(&mut self, on: bool) -> &mut Self {
        self.config.diagnostics.deadlocks = Some(on);
        self
    }

    /// Calls `f` where [`report_deadlocks`](Self::report_deadlocks) would print.
    pub fn on_deadlock(&mut self, f: impl Fn(&TaskDump) + Send + Sync + 'static) -> &mut Self {
        self.config.diagnostics.on_deadlock = Some(Arc::new(f));
        self
    }
}
