//! An executor's settings, once checked.

use std::sync::Arc;
use std::time::Duration;
use std::{error, fmt, io};

use unstall_netpoll::ClockMode;

use crate::handle::RuntimeFlavor;
use crate::{diagnostics, settings, upkeep};

pub(crate) const MAX_PROCS: usize = 1024;
pub(crate) const THREAD_NAME: &str = "unstall-worker";

pub(crate) type Hook = Arc<dyn Fn() + Send + Sync>;

/// The builder documents each field.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) name: Option<String>,
    pub(crate) procs: usize,
    pub(crate) handoff: bool,
    pub(crate) max_blocked_threads: usize,
    pub(crate) max_blocking_threads: usize,
    pub(crate) keep_alive: Duration,
    pub(crate) stack_size: Option<usize>,
    pub(crate) thread_name: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    pub(crate) on_start: Option<Hook>,
    pub(crate) on_stop: Option<Hook>,
    pub(crate) on_park: Option<Hook>,
    pub(crate) on_unpark: Option<Hook>,
    pub(crate) global_queue_interval: u32,
    /// Whether slow polls shorten that interval. They leave alone one that the user chose.
    pub(crate) paces_global_queue: bool,
    pub(crate) event_interval: u32,
    pub(crate) events_per_wait: usize,
    pub(crate) events_per_busy_poll: Option<usize>,
    pub(crate) io: bool,
    pub(crate) time: bool,
    pub(crate) clock: ClockMode,
    pub(crate) chaos: Option<u64>,
    pub(crate) diagnostics: diagnostics::Options,
    pub(crate) upkeep: upkeep::Options,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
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
            global_queue_interval: 61,
            paces_global_queue: false,
            event_interval: 61,
            events_per_wait: 1024,
            events_per_busy_poll: None,
            io: true,
            time: true,
            clock: ClockMode::Real,
            chaos: None,
            diagnostics: diagnostics::Options::default(),
            upkeep: upkeep::Options::default(),
        }
    }
}

impl Config {
    pub(crate) fn events_per_poll(&self, waits: bool) -> usize {
        let busy = self.events_per_busy_poll.filter(|_| !waits);
        busy.unwrap_or(usize::MAX).min(self.events_per_wait)
    }
}

/// About how many CPUs the process may use. It is safe in any sandbox.
pub(crate) fn cpus() -> usize {
    unstall_os::estimate_cpus().min(MAX_PROCS)
}

/// The CPUs by affinity and cgroup quota. It reads files, as tokio does for its default.
pub(crate) fn default_procs() -> usize {
    unstall_os::count_cpus().min(MAX_PROCS)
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
    pub(crate) fn setting(name: &str, value: impl ToString, expected: impl ToString) -> Self {
        Self::Setting {
            name: name.into(),
            value: value.to_string(),
            expected: expected.to_string(),
        }
    }

    pub(crate) fn os(doing: &str) -> impl FnOnce(io::Error) -> Self {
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

pub(crate) fn check_procs(
    name: &str,
    procs: usize,
    flavor: RuntimeFlavor,
) -> Result<usize, BuildError> {
    match flavor {
        RuntimeFlavor::CurrentThread if procs != 1 => Err(BuildError::setting(
            name,
            procs,
            "1 for a current-thread executor",
        )),
        _ if (1..=MAX_PROCS).contains(&procs) => Ok(procs),
        _ => Err(BuildError::setting(name, procs, settings::PROC_COUNT)),
    }
}
