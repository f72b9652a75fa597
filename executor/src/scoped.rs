//! A thread-local slot that lends out a reference for the length of a call.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::unwind::OnDrop;

pub(crate) struct Scoped<T>(Cell<Option<NonNull<T>>>);

impl<T> Scoped<T> {
    pub(crate) const fn new() -> Self {
        Self(Cell::new(None))
    }

    /// Makes `value` visible to [`with`](Self::with) while `f` runs.
    pub(crate) fn set<R>(&self, value: &T, f: impl FnOnce() -> R) -> R {
        let outer = self.0.replace(Some(NonNull::from(value)));
        let _restore = OnDrop(|| self.0.set(outer));
        f()
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, f: impl FnOnce(Option<&T>) -> R) -> R {
        // SAFETY: the slot is `!Sync` and holds the pointer only during `set`, so this call is
        // nested in the one that borrowed the value. The reference cannot outlive `f`.
        f(self.0.get().map(|value| unsafe { value.as_ref() }))
    }
}
