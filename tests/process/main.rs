//! Child processes and signals.
#![cfg(all(feature = "process", feature = "time"))]

mod children;
mod reaping;
mod signals;
mod support;
