//! Task ids. Threads reserve them in blocks, so a spawn writes no shared counter.

use std::cell::Cell;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::context;

/// Names a task. No two tasks of a process share one, and their order means nothing.
///
/// ```
/// use unstall::task;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let task = task::spawn(async { task::id() });
/// assert_eq!(task.id(), task.await?);
/// assert_eq!(task::try_id(), None);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(NonZeroU64);

impl Id {
    #[inline]
    pub(crate) fn next() -> Self {
        const BLOCK: u64 = 1024;
        std::thread_local! {
            /// The last id given out. A multiple of `BLOCK` means that the block is used up.
            static LAST: Cell<u64> = const { Cell::new(0) };
        }
        #[cold]
        fn reserve() -> u64 {
            static RESERVED: AtomicU64 = AtomicU64::new(0);
            RESERVED.fetch_add(BLOCK, Relaxed)
        }
        let last = Some(LAST.get())
            .filter(|last| last % BLOCK != 0)
            .unwrap_or_else(reserve);
        LAST.set(last + 1);
        Self(NonZeroU64::MIN.saturating_add(last))
    }

    #[doc(hidden)]
    pub fn from_number(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }

    #[doc(hidden)]
    #[inline]
    pub fn get(self) -> u64 {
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
