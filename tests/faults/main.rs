//! The executor on a machine that refuses, interrupts and throttles it. Each fault is real, and is
//! confined to a child process. Nothing may hang, spin or lose work.

mod deployed;
#[path = "../common/descriptors.rs"]
mod descriptors;
mod leaks;
mod neighbours;
mod quota;
mod sandbox;
mod shutdown;
mod support;
mod syscalls;
mod threads;

#[path = "../executor/support.rs"]
#[allow(dead_code, reason = "shared with the executor's tests")]
mod common;
