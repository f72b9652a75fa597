//! Polling futures by hand, with wakers and values that run a closure.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}

/// A future with a waker of its own.
pub struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    wakes: Arc<Counter>,
}

impl<'a, T> Task<'a, T> {
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        Self {
            future: Box::pin(future),
            wakes: Arc::default(),
        }
    }

    /// A task that has been polled once, and waits.
    #[track_caller]
    pub fn waiting(future: impl Future<Output = T> + 'a) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_pending());
        task
    }

    pub fn poll(&mut self) -> Poll<T> {
        self.wakes.0.store(0, SeqCst);
        self.poll_with(&self.wakes.clone().into())
    }

    pub fn poll_with(&mut self, waker: &Waker) -> Poll<T> {
        self.future.as_mut().poll(&mut Context::from_waker(waker))
    }

    pub fn change_waker(&mut self) {
        self.wakes = Arc::default();
    }

    /// Whether it was woken since the last poll.
    pub fn is_woken(&self) -> bool {
        self.wakes.get() > 0
    }

    /// The output of a task that must have been woken and must be ready.
    #[track_caller]
    pub fn finish(mut self) -> T {
        assert!(self.is_woken(), "the task was not woken");
        match self.poll() {
            Poll::Ready(output) => output,
            Poll::Pending => panic!("the task is not ready"),
        }
    }
}

/// Runs a closure when dropped. Its clones do nothing.
#[derive(Default)]
pub struct OnDrop(Option<Box<dyn FnOnce() + Send + Sync>>);

impl OnDrop {
    pub fn new(action: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Clone for OnDrop {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
