//! epoll readiness and timers for the unstall runtime.

mod poller;
mod ready;
mod slot;
mod source;
mod subscription;
mod sys;
mod table;
mod timer;

pub use poller::{Events, Poller, Signals, Standby};
pub use ready::{Interest, Ready};
pub use slot::{Direction, Readiness, ReadyEvent};
pub use source::{Source, is_shutdown_error, shutdown_error};
pub use sys::reserve_descriptors;
pub use timer::{
    ClockError, ClockMode, Timer, TimerQueue, Timers, TimersClosed, any_clock_was_paused,
};
