//! A thread-local slot that lends out a reference for the length of a call.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::thread::LocalKey;
use crate::unwind::OnDrop;

/// Holds a reference while a call runs.
#[derive(Debug)]
pub struct Scoped<T: ?Sized>(Cell<Option<NonNull<T>>>);

impl<T: ?Sized> Scoped<T> {
    /// An empty slot.
    #[allow(clippy::new_without_default, reason = "thread-locals need a const fn")]
    pub const fn new() -> Self {
        Self(Cell::new(None))
    }

    /// Makes `value` visible to [`with`](Self::with) while `f` runs.
    pub fn set<R>(&self, value: &T, f: impl FnOnce() -> R) -> R {
        let outer = self.0.replace(Some(NonNull::from(value)));
        let _restore = OnDrop(|| self.0.set(outer));
        f()
    }

    /// Lends `f` the value of the innermost `set`.
    #[inline(always)]
    pub fn with<R>(&self, f: impl FnOnce(Option<&T>) -> R) -> R {
        // SAFETY: the slot is `!Sync` and holds the pointer only during `set`, so this call is
        // nested in the one that borrowed the value. The reference cannot outlive `f`.
        f(self.0.get().map(|value| unsafe { value.as_ref() }))
    }
}

/// Declares thread-locals with a constant start, which loom's threads do not share.
#[cfg(not(unstall_loom))]
#[macro_export]
macro_rules! per_thread {
    ($($(#[$doc:meta])* $vis:vis static $name:ident: $type:ty = $value:expr;)*) => {
        std::thread_local!($($(#[$doc])* $vis static $name: $type = const { $value };)*);
    };
}

/// Declares thread-locals with a constant start, which loom's threads do not share.
#[cfg(unstall_loom)]
#[macro_export]
macro_rules! per_thread {
    ($($(#[$doc:meta])* $vis:vis static $name:ident: $type:ty = $value:expr;)*) => {
        loom::thread_local!($($vis static $name: $type = $value;)*);
    };
}

/// Lends `f` a thread-local from [`per_thread`]. [`LocalKey::with`] does the same, but is not inlined
/// around a large closure, and then finds the key by a call.
#[inline(always)]
pub fn with_local<T, R>(key: &'static LocalKey<T>, f: impl FnOnce(&T) -> R) -> R {
    const { assert!(cfg!(unstall_loom) || !std::mem::needs_drop::<T>()) };
    let value = key.with(std::ptr::from_ref);
    // SAFETY: a thread-local with no destructor lives as long as its thread, and the reference
    // cannot outlive `f`.
    f(unsafe { &*value })
}
