//! Stands in for crossbeam's deque.
//!
//! loom switches threads only at its own operations, so the items change in one step with `len`, and
//! their lock is never contended. Each call by the owner writes a cell, so loom fails a model in
//! which two threads act as the owner without an ordering between them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crossbeam_deque::Steal;
use loom::cell::Cell;
use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};

struct Items<T> {
    len: AtomicUsize,
    items: Mutex<VecDeque<T>>,
}

pub(crate) struct Worker<T> {
    shared: Arc<Items<T>>,
    owner: Cell<()>,
}

pub(crate) struct Stealer<T>(Arc<Items<T>>);

impl<T> Items<T> {
    /// Removes as many items as `share` makes of their number.
    fn take(&self, share: impl Fn(usize) -> usize) -> Vec<T> {
        let less = |len| (len > 0).then(|| len - share(len));
        let taken = self.len.fetch_update(Acquire, Acquire, less);
        let mut items = self.items.lock().unwrap();
        items.drain(..taken.map_or(0, &share)).collect()
    }
}

impl<T> Worker<T> {
    pub(crate) fn new_fifo() -> Self {
        let (len, items) = Default::default();
        Self {
            shared: Arc::new(Items { len, items }),
            owner: Cell::new(()),
        }
    }

    fn owned(&self) -> &Items<T> {
        self.owner.set(());
        &self.shared
    }

    pub(crate) fn stealer(&self) -> Stealer<T> {
        Stealer(Arc::clone(&self.shared))
    }

    pub(crate) fn push(&self, item: T) {
        self.owned().len.fetch_add(1, Release);
        self.owned().items.lock().unwrap().push_back(item);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        self.owned().take(|_| 1).pop()
    }

    pub(crate) fn len(&self) -> usize {
        self.owned().len.load(Relaxed)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Stealer<T> {
    pub(crate) fn len(&self) -> usize {
        self.0.len.load(Relaxed)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn steal(&self) -> Steal<T> {
        let task = self.0.take(|_| 1).pop();
        task.map_or(Steal::Empty, Steal::Success)
    }

    pub(crate) fn steal_batch_with_limit_and_pop(
        &self,
        thief: &Worker<T>,
        limit: usize,
    ) -> Steal<T> {
        let mut batch = self.0.take(|len| len.div_ceil(2).min(limit)).into_iter();
        let first = batch.next();
        batch.for_each(|item| thief.push(item));
        first.map_or(Steal::Empty, Steal::Success)
    }
}
