//! Building and running an executor, under tokio's names.

mod builder;
mod owner;

pub use builder::{Builder, LocalOptions};
pub use owner::{LocalRuntime, Runtime};
pub use unstall::{
    EnterGuard, ExecutorId as Id, Handle, RuntimeFlavor, RuntimeMetrics, TryCurrentError,
    is_shutdown_error as is_rt_shutdown_err, worker_index,
};
