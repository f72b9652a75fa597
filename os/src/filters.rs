//! What each system's `sandbox` says about the filters on system calls.

/// The calling thread's filters at one moment. A call that worked under them is safe for as long as
/// [`Filters::now`] gives an equal value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filters {
    /// There are none, or the user vouches for them.
    Harmless,
    /// Only those that the program was loaded under.
    Inherited,
    /// The program has added its own. The total is known only if some were inherited.
    Added(Option<u32>),
}
