//! The policy against a modelled executor, on a simulated clock.

mod balance;
mod monitor;
mod overload;
mod world;
