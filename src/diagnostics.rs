//! Finding stalls and seeing the scheduler.
//!
//! [`Builder`](crate::Builder) and the `UNSTALL_*` variables turn reports on. They need the Cargo
//! feature `diagnostics`, which is on by default. A [`Snapshot`] and a [`TaskDump`] need neither.
//!
//! ```
//! # #[cfg(feature = "diagnostics")] {
//! use std::time::Duration;
//!
//! let (sender, stalls) = std::sync::mpsc::channel();
//! let executor = unstall::Executor::builder()
//!     .on_stall(move |stall| _ = sender.send(stall.task))
//!     .build()?;
//! let task = executor.spawn(async { std::thread::sleep(Duration::from_millis(20)) });
//! assert_eq!(stalls.recv()?, Some(task.id()));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "diagnostics")]
pub use unstall_diagnostics::{DumpSignal, Frame, Response, Stall, StallKind};
pub use unstall_executor::{Histogram, Limit, Snapshot, TaskDump, TaskInfo, TaskState};
