//! Channels and locks for asynchronous code.
//!
//! | To | Use |
//! |---|---|
//! | Deliver one value | [`oneshot`] |
//! | Deliver many values to one consumer | [`mpsc`] |
//! | Deliver every value to every consumer | [`broadcast`] |
//! | Publish the latest value | [`watch`] |
//! | Guard data across an `.await` | [`Mutex`], [`RwLock`] |
//! | Limit concurrency | [`Semaphore`] |
//! | Signal without data | [`Notify`], [`Barrier`] |
//! | Initialise once | [`OnceCell`], [`SetOnce`] |
//!
//! All of them work under any executor and between executors, and the `blocking_*` methods serve
//! plain threads. Waiters are served in the order in which they began to wait.

#[macro_use]
mod macros;

pub mod broadcast;
pub mod mpsc;
pub mod oneshot;
pub mod watch;

mod barrier;
#[cfg(doctest)]
mod guard_lifetimes;
#[cfg(all(test, unstall_loom))]
mod loom_models;
mod mutex;
mod notify;
mod once_cell;
mod raw;
mod rwlock;
mod semaphore;
mod set_once;

pub use barrier::{Barrier, BarrierWaitResult};
pub use mutex::{
    MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard, TryLockError,
};
pub use notify::Notify;
pub use once_cell::{OnceCell, SetError};
pub use rwlock::{
    OwnedRwLockMappedWriteGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock,
    RwLockMappedWriteGuard, RwLockReadGuard, RwLockWriteGuard,
};
pub use semaphore::{
    AcquireError, OwnedSemaphorePermit, Semaphore, SemaphorePermit, TryAcquireError,
};
pub use set_once::{SetOnce, SetOnceError};

/// The futures of this module that have names.
pub mod futures {
    pub use super::notify::{Notified, OwnedNotified};
}
