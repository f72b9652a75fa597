//! `rt` for unstall's own API.

pub use unstall::*;

#[cfg(feature = "hyper")]
pub use unstall_hyper::UnstallIo as HyperIo;

/// Starts an executor that lasts as long as the process.
pub fn start(params: harness::Params) -> &'static Executor {
    let executor = Executor::builder().procs(params.procs).build();
    Box::leak(Box::new(executor.expect("cannot start unstall")))
}

include!("../../run.rs");
