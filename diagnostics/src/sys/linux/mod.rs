//! Stacks and signals on Linux.

mod dump_signal;
mod handler;
mod sample;
mod unwind;

pub(crate) use dump_signal::SignalFlag;
pub(crate) use sample::{Sampler, Stack};
