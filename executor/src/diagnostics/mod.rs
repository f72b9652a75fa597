//! Finding stalls and seeing the scheduler.
//!
//! [`Builder`](crate::Builder) and the `UNSTALL_*` variables turn reports on. A [`Snapshot`] and a
//! [`TaskDump`] need no setting.

// With nothing turned on, an executor has only a sampled histogram and a list of its threads.
// Otherwise it has an `Observer`, and:
//
// - each polling thread has a `Recorder`, with which it times its own polls;
// - the `watchdog` thread looks at polls that have not returned;
// - the `reporter` thread does all that may be slow: symbols, callbacks, stderr and files.
//
// Both block every signal. The reporter calls the thread start hook before its first callback or
// `tracing` event, and the stop hook at its end.
//
// Sysmon only leaves a note of what it did, so none of this can delay a handoff.

mod dump;
mod frames;
mod histogram;
mod ledger;
pub(crate) mod names;
mod observer;
mod options;
mod recorder;
mod reporter;
mod snapshot;
mod stall;
mod strict;
mod timeline;
mod watchdog;

pub use dump::{TaskDump, TaskInfo, TaskState};
pub use frames::Frame;
pub use histogram::Histogram;
pub use snapshot::Snapshot;
pub use stall::{Response, Stall, StallKind};
pub use unstall_os::DumpSignal;

pub(crate) use dump::Watched;
pub(crate) use histogram::{Buckets, Stamp};
pub(crate) use observer::{Diagnostics, block_on, exempt, observed};
pub(crate) use options::Options;
pub(crate) use recorder::{Activity, Recorder};

/// Takes diagnostics out of the path of a poll, as the baseline of `benches/diagnostics`.
pub(crate) const COMPILED_OUT: bool = option_env!("UNSTALL_TEST_BASELINE").is_some();
