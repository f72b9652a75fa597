//! Finding stalls and seeing the scheduler.

mod snapshot;

pub use snapshot::Snapshot;
