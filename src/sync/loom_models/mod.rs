//! Loom models of the channels and locks. A lost wake-up shows as a deadlock, and a missing
//! ordering as a race on a [`Plain`].

mod channels;
mod locks;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread::{self, JoinHandle};

/// A number with no synchronisation of its own, which loom checks for races.
#[derive(Debug, Default)]
struct Plain(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time, and fails the model on unordered accesses.
unsafe impl Sync for Plain {}

impl Plain {
    fn get(&self) -> usize {
        // SAFETY: as for `Sync`.
        self.0.with(|number| unsafe { *number })
    }

    fn bump(&self) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|number| unsafe { *number += 1 });
    }

    /// A value whose reader must be ordered after this call.
    fn one() -> Box<Self> {
        let plain = Box::<Self>::default();
        plain.bump();
        plain
    }
}

/// Writes to the original, as the `Clone` of a type that is not `Sync` may.
impl Clone for Plain {
    fn clone(&self) -> Self {
        self.bump();
        Self::default()
    }
}

fn spawn_with<S: 'static, T: 'static>(
    shared: &Arc<S>,
    work: impl FnOnce(&S) -> T + 'static,
) -> JoinHandle<T> {
    let shared = shared.clone();
    thread::spawn(move || work(&shared))
}

/// Polls with a waker that does nothing, so a later poll must replace it.
fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}
