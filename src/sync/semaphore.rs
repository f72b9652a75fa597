//! A fair counting semaphore.

use std::fmt;
use std::sync::Arc;

use super::raw::{HasPermits, HeldPermits, PermitSource, Permits};
use crate::bridge::wait;

/// A stock of permits that tasks borrow, to limit how many of them do something at once.
///
/// Requests are served strictly in order, so a large one at the front holds up smaller ones behind
/// it. Cancelling a request loses its place and nothing else.
///
/// Whatever a task did before it released a permit, or closed the semaphore, is visible to any task
/// that acquires one, or finds it closed, afterwards.
///
/// ```
/// use std::time::Duration;
/// use unstall::sync::Semaphore;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let downloads = Semaphore::new(2);
///     let download = async || {
///         let _permit = downloads.acquire().await.unwrap();
///         time::sleep(Duration::from_secs(10)).await;
///     };
///
///     let start = Instant::now();
///     unstall::join!(download(), download(), download());
///     assert_eq!(start.elapsed(), Duration::from_secs(20));
/// }
/// ```
pub struct Semaphore {
    permits: Permits,
}

/// Permits borrowed from a [`Semaphore`]. Dropping this returns them.
///
/// Bind it to a name such as `_permit`: `let _ = ...` drops it at once.
///
/// ```
/// use unstall::sync::Semaphore;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let megabytes = Semaphore::new(100);
/// let mut reserved = megabytes.acquire_many(60).await?;
///
/// // Gives back the part that was not needed.
/// drop(reserved.split(20));
/// assert_eq!(megabytes.available_permits(), 60);
/// # Ok(()) }
/// ```
#[must_use]
#[clippy::has_significant_drop]
pub struct SemaphorePermit<'a>(HeldPermits<&'a Semaphore>);

/// Like [`SemaphorePermit`], but keeps its semaphore alive through an [`Arc`].
///
/// Acquire it before you spawn, so that the limit also bounds the number of tasks.
///
/// ```
/// use std::sync::Arc;
/// use unstall::sync::Semaphore;
/// use unstall::task::JoinSet;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let slots = Arc::new(Semaphore::new(2));
/// let mut tasks = JoinSet::new();
/// for job in 0..10 {
///     let permit = slots.clone().acquire_owned().await?;
///     tasks.spawn(async move {
///         let _permit = permit;
///         job
///     });
/// }
/// assert_eq!(tasks.join_all().await.len(), 10);
/// assert_eq!(slots.available_permits(), 2);
/// # Ok(()) }
/// ```
#[must_use]
#[clippy::has_significant_drop]
pub struct OwnedSemaphorePermit(HeldPermits<Arc<Semaphore>>);

/// The semaphore was closed.
#[derive(Debug)]
pub struct AcquireError(pub(super) ());

error_message!(AcquireError, "semaphore closed");

/// Why permits could not be had at once.
#[derive(Debug, PartialEq, Eq)]
pub enum TryAcquireError {
    /// The semaphore was closed.
    Closed,
    /// Too few permits are free.
    NoPermits,
}

impl fmt::Display for TryAcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "semaphore closed",
            Self::NoPermits => "no permits available",
        })
    }
}

impl std::error::Error for TryAcquireError {}

impl Semaphore {
    /// The most permits that a semaphore can hold.
    pub const MAX_PERMITS: usize = Permits::MAX;

    /// Makes a semaphore with `permits` free permits.
    ///
    /// # Panics
    ///
    /// If that is more than [`Self::MAX_PERMITS`].
    #[track_caller]
    #[inline]
    pub fn new(permits: usize) -> Self {
        Self::const_new(permits)
    }

    const_fn! {
        /// [`Self::new`] for a `static`.
        #[track_caller]
        pub fn const_new(permits: usize) -> Self {
            Self { permits: Permits::new(permits) }
        }
    }

    /// How many permits are free.
    #[inline]
    pub fn available_permits(&self) -> usize {
        self.permits.available()
    }

    /// Creates `n` more permits.
    ///
    /// # Panics
    ///
    /// If more than [`Self::MAX_PERMITS`] would be free.
    #[inline]
    pub fn add_permits(&self, n: usize) {
        self.permits.give_back(n);
    }

    /// Destroys up to `n` free permits, and returns how many that was.
    #[inline]
    pub fn forget_permits(&self, n: usize) -> usize {
        self.permits.forget(n)
    }

    /// Waits for a permit.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed first.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses only the place in the queue.
    pub async fn acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.permits.take(1).await?;
        Ok(SemaphorePermit(HeldPermits {
            owner: self,
            count: 1,
        }))
    }

    /// Waits for `n` permits. Fails if the semaphore is closed first.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`Self::MAX_PERMITS`], which only a 32-bit target allows.
    pub async fn acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, AcquireError> {
        let count = checked_request(n);
        self.permits.take(count).await?;
        Ok(SemaphorePermit(HeldPermits { owner: self, count }))
    }

    /// [`Self::acquire`] with a permit that borrows nothing.
    pub async fn acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.permits.take(1).await?;
        Ok(OwnedSemaphorePermit(HeldPermits {
            owner: self,
            count: 1,
        }))
    }

    /// [`Self::acquire_many`] with a permit that borrows nothing.
    pub async fn acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        let count = checked_request(n);
        self.permits.take(count).await?;
        Ok(OwnedSemaphorePermit(HeldPermits { owner: self, count }))
    }

    /// Takes a permit if one is free.
    ///
    /// Use it to refuse work under load, instead of queueing it.
    ///
    /// ```
    /// use unstall::sync::{Semaphore, TryAcquireError};
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let slots = Semaphore::new(1);
    /// let _busy = slots.try_acquire()?;
    /// assert_eq!(slots.try_acquire().unwrap_err(), TryAcquireError::NoPermits);
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn try_acquire(&self) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        self.try_acquire_many(1)
    }

    /// Takes `n` permits if that many are free.
    #[inline]
    pub fn try_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        HeldPermits::try_new(self, checked_request(n)).map(SemaphorePermit)
    }

    /// [`Self::try_acquire`] with a permit that borrows nothing.
    #[inline]
    pub fn try_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        self.try_acquire_many_owned(1)
    }

    /// [`Self::try_acquire_many`] with a permit that borrows nothing.
    #[inline]
    pub fn try_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        HeldPermits::try_new(self, checked_request(n)).map(OwnedSemaphorePermit)
    }

    /// [`Self::acquire`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        wait(self.acquire())
    }

    /// [`Self::acquire_many`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, AcquireError> {
        wait(self.acquire_many(n))
    }

    /// [`Self::acquire_owned`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        wait(self.acquire_owned())
    }

    /// [`Self::acquire_many_owned`] for synchronous code.
    ///
    /// # Panics
    ///
    /// On a thread that is driving a current-thread executor or a `LocalSet`.
    #[track_caller]
    pub fn blocking_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        wait(self.acquire_many_owned(n))
    }

    /// Fails every request, waiting or future. Permits already held stay valid.
    ///
    /// ```
    /// use unstall::sync::Semaphore;
    ///
    /// # #[unstall::main]
    /// # async fn main() {
    /// let slots = Semaphore::new(0);
    /// let (request, ()) = unstall::join!(slots.acquire(), async { slots.close() });
    /// assert!(request.is_err());
    /// # }
    /// ```
    pub fn close(&self) {
        self.permits.close();
    }

    /// Whether [`Self::close`] has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.permits.is_closed()
    }
}

#[inline]
fn checked_request(n: u32) -> usize {
    let count = n as usize;
    assert!(
        count <= Permits::MAX,
        "a semaphore may not have more than MAX_PERMITS permits"
    );
    count
}

impl HasPermits for Semaphore {
    #[inline]
    fn permits(&self) -> &Permits {
        &self.permits
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore")
            .field("permits", &self.available_permits())
            .finish()
    }
}

/// Implements what the borrowed and the owned permit have in common.
macro_rules! permit_methods {
    ($name:ident $(<$lifetime:lifetime>)?) => {
        impl $name$(<$lifetime>)? {
            /// Destroys the permits instead of returning them.
            #[inline]
            pub fn forget(mut self) {
                self.0.count = 0;
            }

            /// Takes over the permits of `other`.
            ///
            /// # Panics
            ///
            /// If they come from another semaphore, or the sum overflows.
            #[track_caller]
            pub fn merge(&mut self, other: Self) {
                assert!(
                    std::ptr::eq(self.0.owner.permits(), other.0.owner.permits()),
                    "merging permits from different semaphore instances"
                );
                let sum = self.0.count.checked_add(other.0.count);
                self.0.count = sum.expect("number of permits overflowed");
                other.forget();
            }

            /// Moves `n` of the permits into a new value, if there are that many.
            pub fn split(&mut self, n: usize) -> Option<Self> {
                self.0.count = self.0.count.checked_sub(n)?;
                Some(Self(HeldPermits { owner: Clone::clone(&self.0.owner), count: n }))
            }

            /// How many permits this holds.
            #[inline]
            pub fn num_permits(&self) -> usize {
                self.0.count
            }
        }

        impl fmt::Debug for $name$(<$lifetime>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("sem", &self.0.owner)
                    .field("permits", &self.0.count)
                    .finish()
            }
        }
    };
}

permit_methods!(SemaphorePermit<'_>);
permit_methods!(OwnedSemaphorePermit);

impl SemaphorePermit<'_> {
    /// The semaphore that the permits came from.
    pub fn semaphore(&self) -> &Semaphore {
        self.0.owner
    }
}

impl OwnedSemaphorePermit {
    /// The semaphore that the permits came from.
    pub fn semaphore(&self) -> &Arc<Semaphore> {
        &self.0.owner
    }
}
