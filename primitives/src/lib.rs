//! Locks, cells, lists and wakers that unstall's crates share.
//!
//! Concurrent code imports its atomics, locks and cells from here. Building with
//! `--cfg unstall_loom` swaps them for loom's, so the models check the code that ships.

mod cell;
pub mod list;
mod lock;
mod mailbox;
#[cfg(unstall_loom)]
#[path = "../models/kit.rs"]
pub mod model;
mod rng;
mod scoped;
pub mod spin;
pub mod unwind;
pub mod waker;
mod word_lock;

pub use cell::UnsafeCell;
pub use lock::{Condvar, Mutex, MutexGuard};
pub use mailbox::Mailbox;
pub use rng::Rng;
pub use scoped::{Scoped, with_local};
pub use waker::wake_all;
pub use word_lock::{WordGuard, WordLock, nap};

#[cfg(unstall_loom)]
use loom as backend;
#[cfg(not(unstall_loom))]
use std as backend;

pub use backend::sync::{Arc, RwLock, RwLockReadGuard, atomic};
pub use backend::{hint, thread};
