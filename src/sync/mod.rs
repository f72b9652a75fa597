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
//!
//! A task that owns some state and answers requests for it needs no lock:
//!
//! ```
//! use unstall::sync::{mpsc, oneshot};
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (requests, mut inbox) = mpsc::channel::<oneshot::Sender<u64>>(16);
//! unstall::spawn(async move {
//!     let mut next_id = 0;
//!     while let Some(reply) = inbox.recv().await {
//!         next_id += 1;
//!         // The caller may have given up.
//!         let _ = reply.send(next_id);
//!     }
//! });
//!
//! let (reply, id) = oneshot::channel();
//! requests.send(reply).await?;
//! assert_eq!(id.await?, 1);
//! # Ok(()) }
//! ```
//!
//! # Cancel safety
//!
//! Dropping a wait for a lock, a permit or room in a channel only loses its place in the queue. A
//! wait that is kept but no longer polled is different: when its turn comes it is given the lock,
//! permit or room, and keeps that from everyone else until it is polled or dropped.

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
///
/// Name one to keep it in a struct or return it from a function.
///
/// ```
/// use std::sync::Arc;
/// use unstall::sync::Notify;
/// use unstall::sync::futures::OwnedNotified;
///
/// # #[unstall::main]
/// # async fn main() {
/// let reload = Arc::new(Notify::new());
/// let next: OwnedNotified = reload.clone().notified_owned();
/// let task = unstall::spawn(next);
///
/// reload.notify_waiters();
/// assert!(task.await.is_ok());
/// # }
/// ```
pub mod futures {
    pub use super::notify::{Notified, OwnedNotified};
}
