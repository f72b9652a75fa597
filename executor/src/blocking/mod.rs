//! The pool of threads, and the kinds of work that it takes.

mod pool;

use std::pin::Pin;
use std::task::{Context, Poll};

use unstall_task::Runnable;

use crate::driver::Driver;
use crate::upkeep;
pub(crate) use pool::Pool;

/// The executor that a pool belongs to.
pub(crate) trait Host: upkeep::Host {
    fn pool(&self) -> &Pool;

    fn driver(&self) -> &Driver;
}

/// A closure as a future that is ready at its first poll.
pub(crate) struct BlockingTask<F>(pub(crate) Option<F>);

impl<F> Unpin for BlockingTask<F> {}

impl<F: FnOnce() -> R, R> Future for BlockingTask<F> {
    type Output = R;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<R> {
        Poll::Ready(self.0.take().expect("polled once")())
    }
}

pub(crate) struct Job {
    pub(crate) task: Runnable,
    /// Runs even if shutdown finds it queued, as a file's buffered write must.
    pub(crate) mandatory: bool,
}

/// Work for the scheduler. It goes before jobs, and their limit does not apply to it.
pub(crate) type Duty = Box<dyn FnOnce() + Send>;
