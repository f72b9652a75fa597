//! The executor, through its public API. Tests prove progress by rendezvous, and a hang fails them.

mod blocking;
mod budget;
mod clean_up;
mod fairness;
mod handoff;
mod health;
mod hooks;
mod layers;
mod local;
mod metrics;
mod overload;
mod reentry;
mod settings;
mod shutdown;
mod support;
mod tasks;
mod threads;
