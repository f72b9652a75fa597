//! The executor, through its public API. Tests prove progress by rendezvous, and a hang fails them.

mod blocking;
mod budget;
mod fairness;
mod handoff;
mod local;
mod reentry;
mod settings;
mod shutdown;
mod support;
mod tasks;
