//! Building and owning an executor.

mod builder;
#[cfg(feature = "diagnostics")]
mod diagnostics;
mod executor;
mod settings;

pub use builder::Builder;
pub use executor::Executor;
