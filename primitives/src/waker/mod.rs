//! Making wakers, storing them, and waking several at once.

mod arc;
mod parts;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::task::Waker;

pub use arc::{ArcVTable, ArcWake, lend};
pub use parts::{WakerCell, WakerParts};

/// Wakes them all even if some panic, and then lets the first panic go on.
#[inline]
pub fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    let mut first_panic = None;
    for waker in wakers {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| waker.wake())) {
            first_panic.get_or_insert(panic);
        }
    }
    if let Some(panic) = first_panic {
        resume_unwind(panic);
    }
}
