//! Ways for tasks to wait that cost the same on every runtime.

use atomic_waker::AtomicWaker;
use std::future::poll_fn;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Poll;

/// Lets one task wait until a count reaches zero.
#[derive(Debug)]
pub struct Latch {
    left: AtomicUsize,
    waiter: AtomicWaker,
}

impl Latch {
    /// A latch that is never freed, so that tasks can share it without counting references.
    pub fn leak(count: usize) -> &'static Self {
        Box::leak(Box::new(Self {
            left: AtomicUsize::new(count),
            waiter: AtomicWaker::new(),
        }))
    }

    /// Takes one off the count.
    pub fn count_down(&self) {
        // Pairs with the load in `wait`, which then sees what every counter did before.
        if self.left.fetch_sub(1, AcqRel) == 1 {
            self.waiter.wake();
        }
    }

    /// Waits for zero.
    pub async fn wait(&self) {
        poll_fn(|cx| {
            self.waiter.register(cx.waker());
            match self.left.load(Acquire) {
                0 => Poll::Ready(()),
                _ => Poll::Pending,
            }
        })
        .await
    }
}

/// A numbered gate for each of many tasks to park at.
///
/// All its memory is written when it is made, so none of it is charged to the tasks.
#[derive(Debug)]
pub struct Gates {
    gates: Vec<Gate>,
    arrivals: &'static Latch,
}

#[derive(Debug, Default)]
struct Gate {
    reached: AtomicBool,
    open: AtomicBool,
    waiter: AtomicWaker,
}

impl Gates {
    /// `count` closed gates that are never freed.
    pub fn leak(count: usize) -> &'static Self {
        Box::leak(Box::new(Self {
            gates: (0..count)
                .map(|_| std::hint::black_box(Gate::default()))
                .collect(),
            arrivals: Latch::leak(count),
        }))
    }

    /// Parks until gate `index` opens.
    pub fn pass(&'static self, index: usize) -> impl Future<Output = ()> + Send {
        let gate = &self.gates[index];
        poll_fn(move |cx| {
            gate.waiter.register(cx.waker());
            if !gate.reached.swap(true, AcqRel) {
                self.arrivals.count_down();
            }
            // Pairs with the store in `open`.
            match gate.open.load(Acquire) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
    }

    /// Waits until a task has reached every gate.
    pub async fn all_reached(&self) {
        self.arrivals.wait().await
    }

    /// Lets the task at gate `index` go on.
    pub fn open(&self, index: usize) {
        let gate = &self.gates[index];
        gate.open.store(true, Release);
        gate.waiter.wake();
    }
}
