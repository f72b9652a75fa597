//! The settings of diagnostics.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use unstall_executor::TaskDump;

use crate::Stall;
use crate::ledger::Sink;

type Callback<T> = Arc<dyn Fn(&T) + Send + Sync>;

/// What to report. `None` stands for the default.
#[derive(Clone, Default)]
#[allow(
    missing_docs,
    missing_debug_implementations,
    reason = "it is filled in by `unstall::Builder`"
)]
pub struct Options {
    pub stderr: Option<bool>,
    pub tracing: Option<bool>,
    pub lines: Option<bool>,
    pub on_stall: Option<Callback<Stall>>,
    pub threshold: Option<Duration>,
    pub strict: Option<Duration>,
    pub schedtrace: Option<Duration>,
    pub timeline: Option<PathBuf>,
    pub timeline_polls: Option<usize>,
    pub dump_signal: Option<DumpSignal>,
    pub deadlocks: Option<bool>,
    pub on_deadlock: Option<Callback<TaskDump>>,
}

impl Options {
    /// Strict mode prints, since a stuck current-thread executor never gets to panic.
    pub(crate) fn sinks(&self) -> Vec<Sink> {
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
    pub(crate) fn threshold(&self) -> Option<Duration> {
        let asked = [self.stderr, self.tracing].contains(&Some(true)) || self.on_stall.is_some();
        let default = Duration::from_millis(1);
        let reported = asked.then(|| self.threshold.unwrap_or(default));
        reported.into_iter().chain(self.strict).min()
    }

    pub(crate) fn lines(&self) -> bool {
        self.lines == Some(true) && self.threshold().is_some()
    }

    pub(crate) fn timeline_polls(&self) -> usize {
        self.timeline_polls.unwrap_or(20_000)
    }

    pub(crate) fn prints_deadlocks(&self) -> bool {
        self.deadlocks == Some(true)
    }

    pub(crate) fn checks_deadlocks(&self) -> bool {
        self.prints_deadlocks() || self.on_deadlock.is_some()
    }

    /// Whether threads must keep a record of what they are polling.
    pub(crate) fn needs_recorders(&self) -> bool {
        let wanted = [
            self.threshold().is_some(),
            self.timeline.is_some(),
            self.dump_signal.is_some(),
        ];
        wanted.contains(&true) || self.checks_deadlocks()
    }
}

/// A signal that a program can spare for asking questions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpSignal {
    /// `SIGQUIT`, which Ctrl-\ sends.
    Quit,
    /// `SIGUSR1`.
    User1,
    /// `SIGUSR2`.
    User2,
}
