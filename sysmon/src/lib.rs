//! The scheduling policy of the unstall runtime, as pure functions of counters and time.
//!
//! | Type | Decides |
//! |---|---|
//! | [`Policy`] | Which polls have stalled, and how long the monitor thread sleeps |
//! | [`History`], [`TypeRecord`] | Which polls are expected to stall |
//! | [`Lane`] | How many stalled polls get a thread of their own |
//! | [`Load`], [`StealBackOff`], [`YieldOrder`] | Which task a worker runs next, and whose |
//!
//! [`tuning`] has every number that they use.

mod balance;
mod history;
mod lane;
mod observation;
mod pace;
mod policy;
mod stall;
pub mod tuning;
mod width;

pub use balance::{Intake, Load, Progress, StealBackOff, YieldOrder, rests_for_long_polls};
pub use history::{History, TypeRecord, stall_from_bits, stall_to_bits};
pub use lane::{Demand, Lane, Limit};
pub use observation::{Intent, Observation, PollId, ProcView};
pub use pace::Rest;
pub use policy::{Policy, Scheduler};
pub use stall::{Stall, Usage};
