//! A cell that tasks can wait on. The value is written under the queue's lock, which then publishes
//! the flag, so whoever sees the flag may read.

use unstall_primitives::UnsafeCell;

use super::raw::{State, WaitQueue};

/// A value that is set once, and that any number of tasks can wait for.
///
/// Use it when one task produces the value. If any task can compute it, use
/// [`OnceCell`](super::OnceCell). Waiters are not told if the producer gives up.
///
/// ```
/// use unstall::sync::SetOnce;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// static PORT: SetOnce<u16> = SetOnce::const_new();
/// let client = unstall::spawn(async { *PORT.wait().await });
///
/// PORT.set(8080)?;
/// assert!(PORT.set(9090).is_err());
/// assert_eq!(client.await?, 8080);
/// # Ok(()) }
/// ```
pub struct SetOnce<T> {
    queue: WaitQueue,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: any thread may put a value in, and then all of them share it.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

/// The [`SetOnce`] already had a value. This holds the one that was refused.
#[derive(Debug, PartialEq, Eq)]
pub struct SetOnceError<T>(pub T);

error_message!(SetOnceError<T: std::fmt::Debug>, "SetOnceError");

impl<T> SetOnce<T> {
    /// Makes an empty cell.
    pub fn new() -> Self {
        Self::const_new()
    }

    /// Makes a cell that is full or empty, as `value` is.
    pub fn new_with(value: Option<T>) -> Self {
        Self::holding(value)
    }

    const_fn! {
        /// [`Self::new`] for a `static`.
        pub fn const_new() -> Self {
            Self::holding(None)
        }
    }

    const_fn! {
        /// Makes a full cell, for a `static`.
        pub fn const_new_with(value: T) -> Self {
            Self::holding(Some(value))
        }
    }

    const_fn! {
        fn holding(value: Option<T>) -> Self {
            Self { queue: WaitQueue::new(0, value.is_some(), ()), value: UnsafeCell::new(value) }
        }
    }

    /// Whether the value has been set.
    pub fn initialized(&self) -> bool {
        self.queue.state().flag()
    }

    /// Sets the value and wakes the waiting tasks, unless there is a value already.
    pub fn set(&self, value: T) -> Result<(), SetOnceError<T>> {
        let locked = (!self.initialized()).then(|| self.queue.lock());
        let Some(mut locked) = locked.filter(|locked| !locked.state().flag()) else {
            return Err(SetOnceError(value));
        };
        // SAFETY: the lock keeps other writers out, and nobody reads before the flag is set.
        self.value
            .with_mut(|slot| unsafe { slot.write(Some(value)) });
        locked.set(locked.state().with_flag(true));
        locked.wake_all();
        Ok(())
    }

    /// Waits for the value.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: waiting uses nothing up.
    pub async fn wait(&self) -> &T {
        loop {
            match self.get() {
                Some(value) => return value,
                None => self.queue.until(State::flag).await,
            }
        }
    }
}

write_once_cell!(SetOnce);
