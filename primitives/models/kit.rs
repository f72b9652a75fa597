//! Parts that the models share. A lost wake-up shows as a deadlock, a task that is never freed as a
//! leak, and a missing ordering as a race on a cell.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "it is only for models"
)]

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use loom::cell::Cell;
use loom::sync::atomic::AtomicBool;
use loom::thread::{self, JoinHandle, ThreadId};

use crate::Mailbox;

/// In words. loom's own size is too small for a worker.
pub const STACK: usize = 1 << 15;

/// Explores `model` from its call of [`race`]. What comes before runs in one order only.
pub fn check(model: impl Fn() + Send + Sync + 'static) {
    explore(0, model);
}

/// As [`check`] with one preemption less, for models that would take minutes.
pub fn check_large(model: impl Fn() + Send + Sync + 'static) {
    explore(1, model);
}

fn explore(discount: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.expect_explicit_explore = true;
    builder.max_branches = 20_000;
    builder.preemption_bound = Some(
        builder
            .preemption_bound
            .unwrap_or(2)
            .saturating_sub(discount),
    );
    let model = Arc::new(model);
    builder.check(move || {
        // The first thread's stack cannot be made larger. That leaves a model three more threads.
        let model = Arc::clone(&model);
        spawn(move || model()).join().unwrap();
    });
}

/// Runs the part of a model whose every interleaving is tried.
pub fn race<R>(part: impl FnOnce() -> R) -> R {
    loom::explore();
    let result = part();
    loom::stop_exploring();
    result
}

pub fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new()
        .stack_size(STACK)
        .spawn(body)
        .unwrap()
}

/// Lets the other threads run until `done`.
pub fn until(mut done: impl FnMut() -> bool) {
    while !done() {
        thread::yield_now();
    }
}

/// Runs the other threads until each has gone to sleep.
pub fn settle() {
    (0..8).for_each(|_| thread::yield_now());
}

/// Holds one thread, as a blocking call does, until another opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<Mailbox<()>>);

impl Gate {
    pub fn open(&self) {
        self.0.send(());
    }

    pub fn pass(&self) {
        self.0.receive(None);
    }

    /// A task that opens the gate.
    pub fn opener(&self) -> impl Future<Output = ()> + use<> {
        let gate = self.clone();
        async move { gate.open() }
    }
}

/// A condition that a task awaits. It orders nothing: the wake has to make it visible.
#[derive(Clone, Default)]
pub struct Flag(Arc<(AtomicBool, Mutex<Option<Waker>>)>);

impl Flag {
    pub fn wait(&self) -> impl Future<Output = ()> + use<> {
        let flag = self.clone();
        poll_fn(move |cx| {
            if flag.0.0.load(Relaxed) {
                return Poll::Ready(());
            }
            if !flag.is_awaited() {
                let waker = cx.waker().clone();
                *flag.0.1.lock().unwrap() = Some(waker);
            }
            Poll::Pending
        })
    }

    pub fn is_awaited(&self) -> bool {
        self.0.1.lock().unwrap().is_some()
    }

    /// Takes the waker of the task that has been waiting.
    pub fn waker(&self) -> Waker {
        self.0.1.lock().unwrap().take().expect("a task waits")
    }

    pub fn raise(&self) {
        self.0.0.store(true, Relaxed);
    }

    /// Raises it, and leaves the wake to the caller.
    pub fn set(&self) -> Waker {
        self.raise();
        self.waker()
    }
}

/// Counts the drops of its tokens, without ordering anything.
#[derive(Default)]
pub struct Drops(Arc<AtomicUsize>);

/// Must be used and dropped by one thread at a time, in order.
pub struct Token {
    drops: Arc<AtomicUsize>,
    cell: Cell<()>,
    stays_on: Option<ThreadId>,
}

impl Drops {
    pub fn token(&self) -> Token {
        Token {
            drops: Arc::clone(&self.0),
            cell: Cell::new(()),
            stays_on: None,
        }
    }

    /// A token that must not leave this thread.
    pub fn local_token(&self) -> Token {
        let mut token = self.token();
        token.stays_on = Some(thread::current().id());
        token
    }

    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Token {
    pub fn touch(&self) {
        self.cell.set(());
        assert!(self.stays_on.is_none_or(|id| id == thread::current().id()));
    }

    /// A task that holds the token until `future` ends, and returns it.
    pub async fn held_through(self, future: impl Future) -> Self {
        self.touch();
        future.await;
        self.touch();
        self
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.touch();
            self.drops.fetch_add(1, Relaxed);
        }
    }
}
