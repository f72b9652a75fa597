//! Why a task gave no output.

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use crate::Id;

type Payload = Box<dyn Any + Send + 'static>;

/// Why a task gave no output: it panicked, or it was cancelled by an abort or by shutdown.
///
/// ```
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let task = unstall::spawn(async { panic!("out of range") });
/// let error = task.await.unwrap_err();
/// assert!(error.is_panic());
/// assert_eq!(error.into_panic().downcast_ref(), Some(&"out of range"));
/// # Ok(()) }
/// ```
pub struct JoinError {
    id: Id,
    /// The mutex makes the error `Sync`, and the box keeps every task's output slot small.
    panic: Option<Box<Mutex<Payload>>>,
    /// A payload may have interior mutability that a panic left half changed.
    not_unwind_safe: std::marker::PhantomData<Box<dyn Any + Send + Sync>>,
}

impl JoinError {
    pub(crate) fn cancelled(id: Id) -> Self {
        Self {
            id,
            panic: None,
            not_unwind_safe: std::marker::PhantomData,
        }
    }

    #[cold]
    pub(crate) fn panicked(id: Id, payload: Payload) -> Self {
        Self {
            panic: Some(Box::new(Mutex::new(payload))),
            ..Self::cancelled(id)
        }
    }

    /// Whether the task was aborted, or dropped at shutdown.
    pub fn is_cancelled(&self) -> bool {
        self.panic.is_none()
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        self.panic.is_some()
    }

    /// The panic's payload, fit for [`std::panic::resume_unwind`].
    ///
    /// # Panics
    ///
    /// If the task was cancelled.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send + 'static> {
        self.try_into_panic()
            .expect("the task was cancelled, so there is no panic to take")
    }

    /// The panic's payload, or the error itself if the task was cancelled.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send + 'static>, JoinError> {
        match self.panic {
            Some(payload) => Ok(payload.into_inner().unwrap_or_else(PoisonError::into_inner)),
            None => Err(self),
        }
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        self.id
    }

    fn message(&self) -> Option<String> {
        let payload = self.panic.as_ref()?.lock().ok()?;
        let literal = payload
            .downcast_ref::<&str>()
            .map(|text| (*text).to_owned());
        literal.or_else(|| payload.downcast_ref::<String>().cloned())
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            Some(text) => write!(f, "task {} panicked with message {text:?}", self.id),
            None if self.is_panic() => write!(f, "task {} panicked", self.id),
            None => write!(f, "task {} was cancelled", self.id),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            Some(text) => write!(f, "JoinError::Panic({:?}, {text:?}, ...)", self.id),
            None if self.is_panic() => write!(f, "JoinError::Panic({:?}, ...)", self.id),
            None => write!(f, "JoinError::Cancelled({:?})", self.id),
        }
    }
}

impl std::error::Error for JoinError {}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        Self::other(if error.is_panic() {
            "task panicked"
        } else {
            "task was cancelled"
        })
    }
}
