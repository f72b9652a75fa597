//! A cell that one asynchronous initialiser fills.
//!
//! Only the holder of the semaphore's one permit may initialise. It writes the value and then
//! closes the semaphore, so whoever sees it closed may read.

use std::convert::Infallible;
use std::fmt;

use unstall_primitives::UnsafeCell;

use super::TryAcquireError;
use super::raw::{HeldPermits, Permits};

/// A value that is computed once, by whichever task needs it first.
///
/// It is [`std::sync::OnceLock`] for an initialiser that has to `.await`, such as one that opens a
/// connection.
///
/// ```
/// use unstall::sync::OnceCell;
///
/// # #[unstall::main]
/// # async fn main() {
/// static TOKEN: OnceCell<String> = OnceCell::const_new();
///
/// let first = TOKEN.get_or_init(async || "first".to_owned()).await;
/// let second = TOKEN.get_or_init(async || "second".to_owned()).await;
/// assert_eq!(first, second);
/// # }
/// ```
pub struct OnceCell<T> {
    gate: Permits,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: any thread may put a value in, and then all of them share it.
unsafe impl<T: Send + Sync> Sync for OnceCell<T> {}

/// Why [`OnceCell::set`] failed, with the value that it was given.
#[derive(Debug, PartialEq, Eq)]
pub enum SetError<T> {
    /// The cell has a value.
    AlreadyInitializedError(T),
    /// Another task is computing a value.
    InitializingError(T),
}

impl<T> OnceCell<T> {
    /// Makes an empty cell.
    pub fn new() -> Self {
        Self::const_new()
    }

    /// Makes a cell that is full or empty, as `value` is.
    pub fn new_with(value: Option<T>) -> Self {
        value.map_or_else(Self::new, Self::const_new_with)
    }

    const_fn! {
        /// [`Self::new`] for a `static`.
        pub fn const_new() -> Self {
            Self { gate: Permits::new(1), value: UnsafeCell::new(None) }
        }
    }

    const_fn! {
        /// Makes a full cell, for a `static`.
        pub fn const_new_with(value: T) -> Self {
            Self { gate: Permits::closed(), value: UnsafeCell::new(Some(value)) }
        }
    }

    /// Whether the cell has a value.
    pub fn initialized(&self) -> bool {
        self.gate.is_closed()
    }

    /// Fills the cell, unless it is full or being filled.
    pub fn set(&self, value: T) -> Result<(), SetError<T>> {
        match HeldPermits::try_new(&self.gate, 1) {
            Ok(right) => {
                self.fill(right, value);
                Ok(())
            }
            Err(TryAcquireError::Closed) => Err(SetError::AlreadyInitializedError(value)),
            Err(TryAcquireError::NoPermits) => Err(SetError::InitializingError(value)),
        }
    }

    /// Returns the value, computing it with `f` if the cell is empty.
    ///
    /// One initialiser runs at a time while the other callers wait. If it panics or is cancelled,
    /// the next caller runs its own. One that calls this on the same cell deadlocks.
    pub async fn get_or_init<F, Fut>(&self, f: F) -> &T
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = T>,
    {
        if let Some(value) = self.get() {
            return value;
        }
        let Ok(value) = self
            .get_or_try_init(|| async { Ok::<T, Infallible>(f().await) })
            .await;
        value
    }

    /// Like [`Self::get_or_init`], but an error leaves the cell empty for the next caller.
    ///
    /// ```
    /// use unstall::sync::OnceCell;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let port = OnceCell::<u16>::new();
    /// assert!(port.get_or_try_init(async || "eighty".parse()).await.is_err());
    /// assert_eq!(port.get_or_try_init(async || "80".parse()).await, Ok(&80));
    /// # }
    /// ```
    pub async fn get_or_try_init<E, F, Fut>(&self, f: F) -> Result<&T, E>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        if !self.initialized() && self.gate.take(1).await.is_ok() {
            let right = HeldPermits {
                owner: &self.gate,
                count: 1,
            };
            let value = f().await?;
            self.fill(right, value);
        }
        Ok(self.get().expect("the gate closes only on a value"))
    }

    /// Empties the cell and returns what it held.
    pub fn take(&mut self) -> Option<T> {
        std::mem::take(self).into_inner()
    }

    fn fill(&self, right: HeldPermits<&Permits>, value: T) {
        std::mem::forget(right);
        // SAFETY: we have the only permit, and nobody reads before the gate closes.
        self.value.with_mut(|slot| unsafe { *slot = Some(value) });
        self.gate.close();
    }
}

write_once_cell!(OnceCell);

impl<T> SetError<T> {
    /// Whether the cell had a value.
    pub fn is_already_init_err(&self) -> bool {
        matches!(self, Self::AlreadyInitializedError(_))
    }

    /// Whether another task was computing a value.
    pub fn is_initializing_err(&self) -> bool {
        matches!(self, Self::InitializingError(_))
    }
}

impl<T> fmt::Display for SetError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AlreadyInitializedError(_) => "AlreadyInitializedError",
            Self::InitializingError(_) => "InitializingError",
        })
    }
}

impl<T: fmt::Debug> std::error::Error for SetError<T> {}
