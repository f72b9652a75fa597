//! Starting, parking and joining threads, and seeing what they poll.

mod parker;
mod registry;
mod status;

pub(crate) use parker::{Parker, is_parker};
pub(crate) use registry::{Need, SYSMON_NAME, Threads};
pub(crate) use status::PollStatus;

use crate::config::Config;

/// The executor that a thread is started for.
pub(crate) trait Host: Clone + Send + 'static {
    fn config(&self) -> &Config;

    fn threads(&self) -> &Threads;

    /// Runs `f` with the executor as the thread's current one.
    fn run_entered(&self, f: impl FnOnce());
}
