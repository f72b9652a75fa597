//! Child processes and signals.
#![cfg(all(feature = "process", feature = "time"))]

mod children;
#[path = "../common/descriptors.rs"]
mod descriptors;
mod reaping;
mod signals;
mod support;
