//! Which optional system calls are safe. No filter is known, so all are.

use std::fs::File;

pub use crate::filters::Filters;

impl Filters {
    /// Always [`Filters::Harmless`].
    pub fn now() -> Self {
        Self::Harmless
    }
}

/// Does nothing.
pub fn trust() {}

/// Always true.
pub fn is_harmless() -> bool {
    true
}

/// Always true.
pub fn may_read_files() -> bool {
    true
}

/// Opens a file for reading.
pub fn open(path: impl AsRef<std::path::Path>) -> Option<File> {
    File::open(path).ok()
}
