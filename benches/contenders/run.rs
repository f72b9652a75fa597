// Included by every contender's `rt`, below its own `start`.

/// Starts a runtime and runs `root` as a task, so on a worker and not on the calling thread.
pub fn run<T: Send + 'static>(
    params: harness::Params,
    root: impl Future<Output = T> + Send + 'static,
) -> T {
    let runtime = start(params);
    let joined = runtime.block_on(runtime.spawn(root));
    joined.expect("the root task failed")
}
