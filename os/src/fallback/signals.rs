//! Signal masks, which are left as each thread inherits them.

/// The signals that a thread blocks.
#[derive(Clone, Copy, Debug)]
pub struct Mask(());

impl Mask {
    /// The calling thread's.
    pub fn current() -> Self {
        Self(())
    }

    /// Does nothing.
    pub fn apply(&self) {}
}

/// Runs `f`.
pub fn with_all_blocked<R>(f: impl FnOnce() -> R) -> R {
    f()
}
