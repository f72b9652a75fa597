//! Stall reports, deadlock checks and timelines for the unstall runtime. Programs use it through
//! `unstall`. It sees an executor through its [`Hooks`](unstall_executor::hooks::Hooks).
//!
//! With nothing turned on, [`attach`] gives an executor no hooks. Otherwise it has an `Observer`, and:
//!
//! - each polling thread has a `Recorder`, with which it times its own polls;
//! - the `watchdog` thread looks at polls that have not returned;
//! - the `reporter` thread does all that may be slow: symbols, callbacks, stderr and files.
//!
//! Sysmon only leaves a note of what it did, so none of this can delay a handoff.

mod frames;
mod hooks;
mod ledger;
mod observer;
mod options;
mod recorder;
mod reporter;
mod stall;
mod strict;
#[cfg_attr(
    all(target_os = "linux", not(unstall_fallback)),
    path = "sys/linux/mod.rs"
)]
#[cfg_attr(
    any(not(target_os = "linux"), unstall_fallback),
    path = "sys/fallback.rs"
)]
mod sys;
mod timeline;
mod watchdog;

pub use frames::Frame;
pub use hooks::attach;
pub use options::{DumpSignal, Options};
pub use stall::{Response, Stall, StallKind};
