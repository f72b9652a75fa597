//! What an observer may ask of an executor, besides its metrics and dumps.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use unstall_task::Id;

use super::Handle;
use crate::scheduler::{multi, single, wait};

/// Whether a blocking job, a timer or a socket may still wake a task. It visits every socket.
pub fn expects_events(handle: &Handle) -> bool {
    let shared = handle.shared();
    shared.blocking.is_busy() || shared.driver.is_awaited()
}

/// Makes shutdown wait for no thread.
pub fn abandon_threads(handle: &Handle) {
    handle.shared().threads.limit_wait(Duration::ZERO);
}

/// Calls the user's start hook, for a thread that is to run user code.
pub fn run_start_hook(handle: &Handle) {
    (handle.shared().config.on_start.iter()).for_each(|hook| hook());
}

/// Calls the user's stop hook.
pub fn run_stop_hook(handle: &Handle) {
    (handle.shared().config.on_stop.iter()).for_each(|hook| hook());
}

/// The index of the P that the calling thread holds.
pub fn held_proc() -> Option<usize> {
    let driving = single::is_driving().then_some(0);
    driving.or_else(|| multi::with_worker(|worker| worker?.held_proc()))
}

/// Whether the calling thread runs tasks that no other thread can.
pub fn is_pinned() -> bool {
    wait::is_pinned()
}

/// A path without the folders that Cargo or the compiler chose.
pub fn brief(path: &str) -> &str {
    let after = |root| Some(path.split_once(root)?.1.split_once('/')?.1);
    let checkout = || Some(path.split_once("/git/checkouts/")?.1);
    let known = after("/registry/src/").or_else(|| after("/rustc/"));
    known.or_else(checkout).unwrap_or(path)
}

/// A spawn location as reports give it.
pub fn site(location: &Location<'_>) -> String {
    format!("{}:{}", brief(location.file()), location.line())
}

/// A task as reports call it. The name is quoted, so that it cannot break a line.
#[derive(Debug)]
pub struct TaskLabel<'a>(pub Option<Id>, pub Option<&'a str>);

impl fmt::Display for TaskLabel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(None, _) => f.write_str("block_on"),
            Self(Some(id), None) => write!(f, "task {id}"),
            Self(Some(id), Some(name)) => write!(f, "task {id} {name:?}"),
        }
    }
}
