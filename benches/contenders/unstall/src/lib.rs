//! `rt` for unstall's own API.

pub use unstall::*;

#[cfg(feature = "hyper")]
pub use unstall_hyper::UnstallIo as HyperIo;

/// Builds an executor with Ps.
pub fn build(params: harness::Params) -> Executor {
    let executor = Executor::builder().procs(params.procs).build();
    executor.expect("cannot start unstall")
}

/// Builds an executor that runs on the calling thread.
pub fn build_current_thread() -> Executor {
    let executor = Executor::builder().current_thread().build();
    executor.expect("cannot start unstall")
}

/// Starts an executor that lasts as long as the process.
pub fn start(params: harness::Params) -> &'static Executor {
    Box::leak(Box::new(build(params)))
}

include!("../../run.rs");
