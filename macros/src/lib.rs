//! `#[unstall::main]` and `#[unstall::test]`. Use them through the `unstall` crate, whose
//! documentation has the examples.

mod expand;
mod options;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

/// Which of the two attributes is being expanded.
#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Main,
    Test,
}

/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `flavor = "multi_thread"` | Tasks run on workers, and a stalled poll does not hold up the others. The default |
/// | `flavor = "current_thread"` | Tasks run on the calling thread, so one that blocks stops them all |
/// | `flavor = "local"` | The same, and `spawn_local` takes futures that are not `Send` |
/// | `procs = 4`, or `worker_threads = 4` | The number of workers. The default is that of `Builder::procs`. Only for `"multi_thread"` |
/// | `handoff = false` | A stalled poll keeps its worker. Only for `"multi_thread"` |
/// | `start_paused = true` | The clock stands still, and jumps to the next timer when all tasks wait. Not for `"multi_thread"` |
/// | `name = "api"` | The executor's name |
/// | `crate = "my_runtime"` | The path to `unstall`, if it was renamed or is re-exported |
///
/// For any other setting, build an `Executor` yourself.
///
/// # Panics
///
/// The function panics if the executor cannot be built, as when an `UNSTALL_*` variable is invalid,
/// and wherever `Executor::block_on` does.
#[proc_macro_attribute]
pub fn main(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::expand(Entry::Main, options.into(), item.into()).into()
}

/// # Options
///
/// Those of [`main`](macro@main), except that the default flavor is `"current_thread"`. Setting
/// `procs`, `worker_threads` or `handoff` makes it `"multi_thread"`.
///
/// # Panics
///
/// The test fails if the executor cannot be built. A panic in a spawned task fails it only if the
/// test checks that task's `JoinHandle`.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::expand(Entry::Test, options.into(), item.into()).into()
}
