//! The task cell of the unstall runtime: one allocation that holds a future, then its output.
//!
//! Four kinds of pointer lead to a cell. [`Runnable`] is the sole right to poll it. [`JoinHandle`]
//! has the right to its output. Wakers and [`AbortHandle`]s only keep it allocated. `state` says
//! who may touch what. All the `unsafe` code about tasks is in this crate.
//!
//! It knows no scheduler. A task that is woken goes to the [`Schedule`] of its [`TaskList`].

pub mod cache;
mod cell;
mod context;
pub mod coop;
mod error;
mod id;
mod join;
mod large;
mod list;
pub mod poll_clock;
mod runnable;
mod state;
mod waker;

pub use cell::{create, create_local};
pub use error::JoinError;
pub use id::{Id, id, try_id};
pub use join::{AbortHandle, JoinHandle};
pub use large::is_large;
pub use list::{Home, Schedule, TaskList};
pub use runnable::{Notes, Polled, Runnable};
pub use waker::{Wakeup, resolve, wake_contained};
