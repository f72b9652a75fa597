//! An executor's settings and identity.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{error, fmt, io};

use unstall_os::CpuCounter;

/// The most workers that an executor can have.
pub const MAX_PROCS: usize = 1024;
pub(crate) const THREAD_NAME: &str = "unstall-worker";

pub(crate) type Hook = Arc<dyn Fn() + Send + Sync>;

/// What an executor is built from.
#[derive(Clone)]
#[allow(missing_docs, reason = "`unstall::Builder` documents each field")]
pub struct Config {
    pub name: Option<String>,
    pub current_thread: bool,
    pub procs: usize,
    pub handoff: bool,
    pub max_blocked_threads: usize,
    pub max_blocking_threads: usize,
    pub keep_alive: Duration,
    pub stack_size: Option<usize>,
    pub thread_name: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    pub on_start: Option<Hook>,
    pub on_stop: Option<Hook>,
    pub on_park: Option<Hook>,
    pub on_unpark: Option<Hook>,
    /// Slow polls shorten the default, and leave alone an interval that the user chose.
    pub global_queue_interval: Option<u32>,
    pub event_interval: u32,
    pub events_per_wait: usize,
    pub events_per_busy_poll: Option<usize>,
    pub io: bool,
    pub time: bool,
    pub start_paused: bool,
    pub chaos: Option<u64>,
    pub upkeep: UpkeepConfig,
}

/// The part of a [`Config`] that concerns upkeep.
#[derive(Clone)]
#[allow(missing_docs, reason = "`unstall::Builder` documents each field")]
pub struct UpkeepConfig {
    pub scavenge: bool,
    pub interval: Duration,
    pub on_reclaim: Option<Hook>,
    /// Set if the number of workers follows the CPUs.
    pub cpus: Option<CpuCounter>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            current_thread: false,
            procs: 1,
            handoff: true,
            max_blocked_threads: 512,
            max_blocking_threads: 512,
            keep_alive: Duration::from_secs(10),
            stack_size: None,
            thread_name: None,
            on_start: None,
            on_stop: None,
            on_park: None,
            on_unpark: None,
            global_queue_interval: None,
            event_interval: 61,
            events_per_wait: 1024,
            events_per_busy_poll: None,
            io: true,
            time: true,
            start_paused: false,
            chaos: None,
            upkeep: UpkeepConfig {
                scavenge: true,
                interval: Duration::from_secs(5),
                on_reclaim: None,
                cpus: None,
            },
        }
    }
}

impl Config {
    /// Finds the first setting that has a value which it cannot take.
    pub(crate) fn check(&self) -> Result<(), BuildError> {
        self.check_procs(self.procs)?;
        if self.start_paused && !self.current_thread {
            let expected = "false unless the executor is current-thread";
            return Err(BuildError::setting("start_paused", true, expected));
        }
        let counts = [
            ("max_blocking_threads", self.max_blocking_threads),
            (
                "global_queue_interval",
                self.most_polls_between_global_turns() as usize,
            ),
            ("event_interval", self.event_interval as usize),
            ("max_io_events_per_tick", self.events_per_wait),
            ("max_io_events_per_busy_tick", self.events_per_poll(false)),
        ];
        match counts.iter().find(|(_, count)| *count == 0) {
            Some((name, _)) => Err(BuildError::setting(name, 0, "at least 1")),
            None => Ok(()),
        }
    }

    pub(crate) fn check_procs(&self, procs: usize) -> Result<(), BuildError> {
        let expected = match procs {
            1 => return Ok(()),
            _ if self.current_thread => "1 for a current-thread executor".into(),
            2..=MAX_PROCS => return Ok(()),
            _ => format!("a whole number from 1 to {MAX_PROCS}"),
        };
        Err(BuildError::setting("procs", procs, expected))
    }

    /// The defaults are tokio's.
    pub(crate) fn most_polls_between_global_turns(&self) -> u32 {
        let default = if self.current_thread { 31 } else { 61 };
        self.global_queue_interval.unwrap_or(default)
    }

    pub(crate) fn events_per_poll(&self, waits: bool) -> usize {
        let busy = self.events_per_busy_poll.filter(|_| !waits);
        busy.unwrap_or(usize::MAX).min(self.events_per_wait)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for UpkeepConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpkeepConfig").finish_non_exhaustive()
    }
}

/// How an executor runs its tasks.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuntimeFlavor {
    /// On the thread that is inside `block_on`.
    CurrentThread,
    /// On worker threads, with handoff.
    MultiThread,
}

/// Tells executors and `LocalSet`s apart.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct ExecutorId(NonZeroU64);

impl ExecutorId {
    #[doc(hidden)]
    pub fn next() -> Self {
        static USED: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(USED.fetch_add(1, Relaxed)))
    }

    #[doc(hidden)]
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

impl fmt::Display for ExecutorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Why an executor could not be built or changed.
#[derive(Debug)]
#[non_exhaustive]
pub enum BuildError {
    /// A setting has a value that it cannot take.
    Setting {
        /// The builder method or environment variable.
        name: String,
        /// The value as given.
        value: String,
        /// What it accepts.
        expected: String,
    },
    /// The OS refused something that the executor needs.
    Os {
        /// What was being done.
        doing: String,
        /// The OS's answer.
        source: io::Error,
    },
}

impl BuildError {
    #[doc(hidden)]
    pub fn setting(name: &str, value: impl ToString, expected: impl ToString) -> Self {
        Self::Setting {
            name: name.into(),
            value: value.to_string(),
            expected: expected.to_string(),
        }
    }

    #[doc(hidden)]
    pub fn os(doing: &str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Os {
            doing: doing.into(),
            source,
        }
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting {
                name,
                value,
                expected,
            } => {
                write!(f, "{name} is {value:?}, but must be {expected}")
            }
            Self::Os { doing, source } => write!(f, "could not {doing}: {source}"),
        }
    }
}

impl error::Error for BuildError {}

impl From<BuildError> for io::Error {
    fn from(error: BuildError) -> Self {
        let kind = match &error {
            BuildError::Setting { .. } => io::ErrorKind::InvalidInput,
            BuildError::Os { source, .. } => source.kind(),
        };
        // As text, so that `unwrap` prints the sentence.
        Self::new(kind, error.to_string())
    }
}
