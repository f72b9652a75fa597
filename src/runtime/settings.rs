//! Every environment variable: its name, the forms that it takes, and how it is read.

use std::ffi::OsString;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use unstall_executor::{BuildError, MAX_PROCS};

#[cfg(feature = "diagnostics")]
use super::diagnostics::{STALL_FORMS, Stalls, signal, stalls};

const PREFIX: &str = "UNSTALL_";
/// Left for test programs' own variables.
const FREE_PREFIX: &str = "UNSTALL_TEST_";

const PROC_COUNT: &str = "a whole number from 1 to 1024";
const NUMBER: &str = "a whole number";
const SWITCH: &str = "on or off (or 1 or 0, true or false, yes or no)";
const PERIOD: &str = "a duration from 100us to 24h, with its unit, such as 500us, 20ms or 2s";

pub(crate) struct Variable<T> {
    name: &'static str,
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
}

macro_rules! variables {
    ($($(#[$cfg:meta])? $name:ident: $type:ty = $parse:expr, $expected:expr;)*) => {
        $($(#[$cfg])? pub(crate) const $name: Variable<$type> = Variable {
            name: concat!("UNSTALL_", stringify!($name)),
            expected: $expected,
            parse: $parse,
        };)*
        const NAMES: &[&str] = &[$($(#[$cfg])? $name.name),*];
    };
}

variables! {
    PROCS: usize = procs, PROC_COUNT;
    HANDOFF: bool = switch, SWITCH;
    MAX_BLOCKED_THREADS: usize = number, NUMBER;
    TRUST_SECCOMP: bool = switch, SWITCH;
    CHAOS: u64 = number, NUMBER;
    #[cfg(feature = "diagnostics")]
    STALLS: Stalls = stalls, STALL_FORMS;
    #[cfg(feature = "diagnostics")]
    STALL_THRESHOLD: Duration = period, PERIOD;
    #[cfg(feature = "diagnostics")]
    STRICT: Duration = period, PERIOD;
    #[cfg(feature = "diagnostics")]
    SCHEDTRACE: Duration = period, PERIOD;
    #[cfg(feature = "diagnostics")]
    TIMELINE: std::path::PathBuf = |text| Some(text.into()), "the path of a file, in UTF-8";
    #[cfg(feature = "diagnostics")]
    TIMELINE_POLLS: usize = |text| number(text).filter(|polls| *polls > 0), "a whole number from 1";
    #[cfg(feature = "diagnostics")]
    DUMP: unstall_diagnostics::DumpSignal = signal, "SIGQUIT, SIGUSR1 or SIGUSR2";
    #[cfg(feature = "diagnostics")]
    DEADLOCKS: bool = switch, SWITCH;
    SCAVENGE: bool = switch, SWITCH;
    UPKEEP_INTERVAL: Duration = period, PERIOD;
}

pub(crate) const TOKIO_WORKER_THREADS: Variable<usize> = Variable {
    name: "TOKIO_WORKER_THREADS",
    ..PROCS
};

/// The variables that concern an executor, as they were when it was built.
pub(crate) struct Environment(Vec<(&'static str, OsString)>);

impl Environment {
    /// Warns of names that are not ours. They may be typing errors, but Kubernetes also makes such
    /// names for a service that is called `unstall`.
    pub(crate) fn capture() -> Self {
        let (mut values, mut unknown) = (Vec::new(), Vec::new());
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let mut known = NAMES.iter().chain([&TOKIO_WORKER_THREADS.name]);
            if let Some(known) = known.find(|known| **known == name) {
                values.push((*known, value));
            } else if name.starts_with(PREFIX)
                && !name.starts_with(FREE_PREFIX)
                && !value.is_empty()
            {
                unknown.push(name.into_owned());
            }
        }
        if !unknown.is_empty() {
            warn_once(&unknown);
        }
        Self(values)
    }

    /// Reads a variable, ignoring surrounding spaces. An empty one counts as unset.
    pub(crate) fn read<T>(&self, variable: &Variable<T>) -> Result<Option<T>, BuildError> {
        let Some((_, value)) = self.0.iter().find(|(name, _)| *name == variable.name) else {
            return Ok(None);
        };
        let parsed = match value.to_str().map(str::trim) {
            Some("") => return Ok(None),
            text => text.and_then(variable.parse),
        };
        let error =
            || BuildError::setting(variable.name, value.to_string_lossy(), variable.expected);
        parsed.map(Some).ok_or_else(error)
    }

    /// The builder's `setting`, or else the variable, which must be valid either way.
    pub(crate) fn or<T>(
        &self,
        setting: Option<T>,
        variable: &Variable<T>,
    ) -> Result<Option<T>, BuildError> {
        Ok(setting.or(self.read(variable)?))
    }
}

fn warn_once(unknown: &[String]) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        let (unknown, known) = (unknown.join(", "), NAMES.join(", "));
        let line = format!("unstall: ignoring unknown {unknown}. The settings are {known}\n");
        // `eprintln!` would panic if nobody reads stderr.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}

fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn procs(text: &str) -> Option<usize> {
    number(text).filter(|procs| (1..=MAX_PROCS).contains(procs))
}

pub(super) fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "1" | "true" | "yes" => Some(true),
        "off" | "0" | "false" | "no" => Some(false),
        _ => None,
    }
}

fn is_period(period: &Duration) -> bool {
    (Duration::from_micros(100)..=Duration::from_secs(24 * 3600)).contains(period)
}

/// One number with its unit, or a sum of them such as `1m 30s`.
fn period(mut text: &str) -> Option<Duration> {
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0.0;
    while !text.is_empty() {
        let (count, rest) = text.split_at(text.find(|c| !is_digit(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_digit).unwrap_or(rest.len()));
        let unit = match unit.trim() {
            "ns" | "nsec" | "nanos" => 1.0,
            "us" | "µs" | "usec" => 1e3,
            "ms" | "msec" | "millis" => 1e6,
            "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
            "m" | "min" | "mins" | "minute" | "minutes" => 60e9,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600e9,
            "d" | "day" | "days" => 86400e9,
            _ => return None,
        };
        (nanos, text) = (nanos + number::<f64>(count)? * unit, rest);
    }
    Some(Duration::from_nanos(nanos.round() as u64)).filter(is_period)
}

/// Checks a duration that was given to the builder method `name`.
pub(crate) fn check_period(name: &str, period: Option<Duration>) -> Result<(), BuildError> {
    match period.filter(|period| !is_period(period)) {
        Some(bad) => Err(BuildError::setting(
            name,
            format!("{bad:?}"),
            "from 100us to 24h",
        )),
        None => Ok(()),
    }
}

#[cfg(all(test, not(unstall_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_a_sum_of_numbers_with_units() {
        let good = [
            ("100us", 100),
            ("500µs", 500),
            ("0.3 ms", 300),
            ("1m 30s", 90_000_000),
            ("1s5ms", 1_005_000),
            ("24h", 86_400_000_000),
        ];
        for (text, micros) in good {
            assert_eq!(period(text), Some(Duration::from_micros(micros)), "{text}");
        }
        for text in [
            "5", "ms", "1s 5", "-1s", "1.2.3s", "1e3s", "1 2s", "99us", "25h", "1M",
        ] {
            assert_eq!(period(text), None, "{text}");
        }
    }
}
