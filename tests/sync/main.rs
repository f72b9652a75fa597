//! Tests of the channels and locks. They need no executor.

#![cfg(feature = "sync")]

mod deserted;
mod guards;
mod hostile;
mod oracle;
mod probe;
mod threads;
