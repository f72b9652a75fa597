//! Stall reports, dumps, traces and upkeep, through the public API and the environment.

mod dump;
mod environment;
mod lines;
mod memory;
mod sandbox;
mod stalls;
mod strict;
mod support;
mod threads;
mod timeline;
mod upkeep;

#[allow(dead_code, reason = "each test binary uses a part")]
#[path = "../executor/support.rs"]
mod common;
