//! tokio's stable API on the unstall runtime.
//!
//! A `[patch.crates-io]` entry for `tokio` that points here moves a program and all of its
//! dependencies to unstall's scheduler. Only [`runtime`] has code of its own: everything else is
//! unstall's, under the same name.

#[cfg(feature = "rt")]
pub mod runtime;

#[cfg(feature = "fs")]
pub use unstall::fs;
#[cfg(feature = "process")]
pub use unstall::process;
#[cfg(feature = "signal")]
pub use unstall::signal;
#[cfg(feature = "rt")]
pub use unstall::spawn;
#[cfg(feature = "sync")]
pub use unstall::sync;
#[cfg(feature = "rt")]
pub use unstall::task_local;
#[cfg(feature = "time")]
pub use unstall::time;
pub use unstall::{io, net, pin};
#[cfg(feature = "macros")]
pub use unstall::{join, select, try_join};

#[cfg(all(feature = "macros", feature = "rt-multi-thread"))]
pub use tokio_macros::{main, test};
#[cfg(all(feature = "macros", not(feature = "rt")))]
pub use tokio_macros::{main_fail as main, test_fail as test};
#[cfg(all(feature = "macros", feature = "rt", not(feature = "rt-multi-thread")))]
pub use tokio_macros::{main_rt as main, test_rt as test};

/// Tasks: spawning them, waiting for them, and their local state.
pub mod task {
    #[cfg(feature = "rt-multi-thread")]
    pub use unstall::task::block_in_place;
    #[cfg(feature = "rt")]
    pub use unstall::task::{
        AbortHandle, Id, JoinError, JoinHandle, JoinSet, LocalEnterGuard, LocalKey, LocalSet, coop,
        futures, id, spawn, spawn_blocking, spawn_local, try_id, yield_now,
    };

    // Their older paths, which programs still use.
    #[cfg(feature = "rt")]
    #[doc(hidden)]
    pub use coop::{Unconstrained, consume_budget, unconstrained};
}

/// Not API, but editors offer these paths of tokio's for the standard library's items, and programs
/// have imported them.
#[doc(hidden)]
pub mod macros {
    pub mod support {
        pub use std::future::{Future, IntoFuture, poll_fn};
        pub use std::pin::Pin;
        pub use std::result::Result;
        pub use std::task::{Context, Poll, ready};
    }
}

/// Empty, as in tokio: streams are in the `tokio-stream` crate.
pub mod stream {}
