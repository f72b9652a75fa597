//! Task ids. Threads reserve them in blocks, so a spawn writes no shared counter.

use std::cell::Cell;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::context;
use crate::diagnostics::Stamp;

/// Names a task. No two tasks of a process share one, and their order means nothing.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(NonZeroU64);

impl Id {
    /// A new id. The first of each block comes with the time, which samples the scheduling delay of
    /// spawns without another branch.
    #[inline]
    pub(crate) fn next() -> (Self, Stamp) {
        std::thread_local! {
            /// The last id given out, and the last that is reserved.
            static BLOCK: (Cell<u64>, Cell<u64>) = const { (Cell::new(0), Cell::new(0)) };
        }
        #[cold]
        fn reserve() -> Stamp {
            static RESERVED: AtomicU64 = AtomicU64::new(0);
            let length = u64::from(Stamp::ONE_IN);
            let start = RESERVED.fetch_add(length, Relaxed);
            BLOCK.with(|(last, end)| (last.set(start), end.set(start + length)));
            Stamp::now()
        }
        BLOCK.with(|(last, end)| {
            let stamp = if last == end {
                reserve()
            } else {
                Stamp::default()
            };
            let last = last.replace(last.get() + 1);
            (Self(NonZeroU64::MIN.saturating_add(last)), stamp)
        })
    }

    pub(crate) fn from_number(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }

    #[inline]
    pub(crate) fn get(self) -> u64 {
        self.0.get()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The id of the running task.
///
/// # Panics
///
/// Outside a task. The future given to `block_on` is not one.
#[track_caller]
pub fn id() -> Id {
    try_id().expect("Can't get a task id when not inside a task")
}

/// The id of the running task, or `None` outside a task.
pub fn try_id() -> Option<Id> {
    context::current_task()
}
