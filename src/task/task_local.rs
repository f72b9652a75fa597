//! Values that follow a future from thread to thread.
//!
//! A key is a thread-local slot. A scope swaps its value in for the length of each poll.

use std::cell::RefCell;
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem, thread};

/// Declares keys for task-local values, each a static [`LocalKey`](crate::task::LocalKey).
///
/// A task can move to another thread at any `.await`, so a thread-local cannot carry context such
/// as a request's id. A task-local goes with the future.
///
/// ```
/// # #[unstall::main]
/// # async fn main() {
/// unstall::task_local! {
///     static REQUEST_ID: u64;
/// }
///
/// async fn log_line(message: &str) -> String {
///     format!("[{}] {message}", REQUEST_ID.get())
/// }
///
/// assert_eq!(REQUEST_ID.scope(7, log_line("started")).await, "[7] started");
/// # }
/// ```
#[macro_export]
macro_rules! task_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty);+ $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::task::LocalKey<$type> = {
            ::std::thread_local! {
                static __TASK_LOCAL: ::core::cell::RefCell<::core::option::Option<$type>> =
                    const { ::core::cell::RefCell::new(::core::option::Option::None) };
            }
            $crate::task::LocalKey::__new(__TASK_LOCAL)
        };
    )+};
    () => {};
}

/// The key to a task-local value, declared with [`task_local!`].
///
/// It has a value only inside a [`scope`](Self::scope). Tasks spawned there do not inherit it.
///
/// ```
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// unstall::task_local! {
///     static USER: &'static str;
/// }
///
/// let request = async {
///     assert!(unstall::spawn(async { USER.try_get() }).await?.is_err());
///     // Pass it on with a new scope.
///     unstall::spawn(USER.scope(USER.get(), async { USER.get() })).await
/// };
/// assert_eq!(USER.scope("ada", request).await?, "ada");
/// # Ok(()) }
/// ```
pub struct LocalKey<T: 'static>(thread::LocalKey<RefCell<Option<T>>>);

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn __new(slot: thread::LocalKey<RefCell<Option<T>>>) -> Self {
        Self(slot)
    }

    /// Wraps `f` so that the key holds `value` whenever `f` is polled, and when it is dropped.
    ///
    /// # Panics
    ///
    /// The result panics if it is polled from inside [`with`](Self::with) on the same key.
    pub fn scope<F: Future>(&'static self, value: T, f: F) -> TaskLocalFuture<T, F> {
        TaskLocalFuture {
            key: self,
            value: Some(value),
            future: Some(f),
        }
    }

    /// Calls `f` while the key holds `value`.
    ///
    /// # Panics
    ///
    /// If called from inside [`with`](Self::with) on the same key.
    #[track_caller]
    pub fn sync_scope<F: FnOnce() -> R, R>(&'static self, value: T, f: F) -> R {
        let mut value = Some(value);
        let _scope = self.enter(&mut value);
        f()
    }

    /// Lends the value to `f`.
    ///
    /// # Panics
    ///
    /// Outside a scope.
    #[track_caller]
    pub fn with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> R {
        let Ok(result) = self.try_with(f) else {
            panic!("cannot access a task-local storage value without setting it first");
        };
        result
    }

    /// Lends the value to `f`, or fails outside a scope.
    pub fn try_with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> Result<R, AccessError> {
        let result = self.0.try_with(|slot| slot.borrow().as_ref().map(f));
        result.ok().flatten().ok_or(AccessError(()))
    }

    #[inline]
    #[track_caller]
    fn enter<'a>(&'static self, value: &'a mut Option<T>) -> Scope<'a, T> {
        match self.try_enter(value) {
            Ok(scope) => scope,
            Err(when) => panic!("cannot enter a task-local scope {when}"),
        }
    }

    /// Swaps `value` into the slot. The error ends a sentence that says why not.
    #[inline]
    fn try_enter<'a>(
        &'static self,
        value: &'a mut Option<T>,
    ) -> Result<Scope<'a, T>, &'static str> {
        let swap = |slot: &RefCell<_>| {
            slot.try_borrow_mut()
                .map(|mut current| mem::swap(&mut *current, value))
        };
        match self.0.try_with(swap) {
            Ok(Ok(())) => Ok(Scope {
                key: self,
                outer: value,
            }),
            Ok(Err(_)) => Err("while the task-local storage is borrowed"),
            Err(_) => Err("during or after destruction of the underlying thread-local"),
        }
    }
}

impl<T: Clone + 'static> LocalKey<T> {
    /// Clones the value.
    ///
    /// # Panics
    ///
    /// Outside a scope.
    #[track_caller]
    pub fn get(&'static self) -> T {
        self.with(T::clone)
    }

    /// Clones the value, or fails outside a scope.
    pub fn try_get(&'static self) -> Result<T, AccessError> {
        self.try_with(T::clone)
    }
}

impl<T: 'static> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("LocalKey { .. }")
    }
}

/// Puts the enclosing scope's value back, even after a panic.
struct Scope<'a, T: 'static> {
    key: &'static LocalKey<T>,
    outer: &'a mut Option<T>,
}

impl<T> Drop for Scope<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.key
            .0
            .with_borrow_mut(|current| mem::swap(current, self.outer));
    }
}

pin_project_lite::pin_project! {
    /// A future with a task-local value, from [`LocalKey::scope`].
    #[project(!Unpin)]
    pub struct TaskLocalFuture<T, F>
    where
        T: 'static,
    {
        key: &'static LocalKey<T>,
        value: Option<T>,
        #[pin]
        future: Option<F>,
    }

    impl<T: 'static, F> PinnedDrop for TaskLocalFuture<T, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if mem::needs_drop::<F>() && this.future.is_some() {
                // If the scope cannot be entered, the future is dropped outside it.
                let _scope = this.key.try_enter(this.value);
                this.future.set(None);
            }
        }
    }
}

impl<T: 'static, F> TaskLocalFuture<T, F> {
    /// Takes the value out, usually once the future has finished. If it is polled after this,
    /// the key has no value.
    pub fn take_value(self: Pin<&mut Self>) -> Option<T> {
        self.project().value.take()
    }
}

impl<T: 'static, F: Future> Future for TaskLocalFuture<T, F> {
    type Output = F::Output;

    #[inline]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        let _scope = this.key.enter(this.value);
        let Some(future) = this.future.as_mut().as_pin_mut() else {
            panic!("`TaskLocalFuture` polled after completion");
        };
        let polled = future.poll(cx);
        if polled.is_ready() {
            this.future.set(None);
        }
        polled
    }
}

impl<T: fmt::Debug + 'static, F> fmt::Debug for TaskLocalFuture<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("TaskLocalFuture");
        match &self.value {
            Some(value) => out.field("value", value),
            None => out.field("value", &format_args!("<missing>")),
        };
        out.finish()
    }
}

/// A task-local key was read outside any scope.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct AccessError(());

impl fmt::Debug for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessError")
    }
}

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("task-local value not set")
    }
}

impl Error for AccessError {}
