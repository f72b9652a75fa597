//! `rt` for tokio. The facade's package compiles this same file against the patched crate.

pub use tokio::*;

#[cfg(feature = "hyper")]
pub use hyper_util::rt::TokioIo as HyperIo;

/// Builds a runtime with worker threads.
pub fn build(params: harness::Params) -> runtime::Runtime {
    let mut builder = runtime::Builder::new_multi_thread();
    builder.worker_threads(params.procs).enable_all();
    #[cfg(tokio_unstable)]
    match std::env::var("BENCH_TOKIO_SETTING").as_deref() {
        Ok("eager") => builder.enable_eager_driver_handoff(),
        Ok("alt-timer") => builder.enable_alt_timer(),
        Ok("sharded") => builder.enable_sharded_blocking_queue(),
        _ => panic!("set BENCH_TOKIO_SETTING to eager, alt-timer or sharded"),
    };
    builder.build().expect("cannot start tokio")
}

/// Builds a runtime that runs on the calling thread.
pub fn build_current_thread() -> runtime::Runtime {
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("cannot start tokio")
}

/// Starts a runtime that lasts as long as the process.
pub fn start(params: harness::Params) -> &'static runtime::Runtime {
    Box::leak(Box::new(build(params)))
}

include!("../../run.rs");
