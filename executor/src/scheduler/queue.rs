//! A queue of tasks that any thread may use, and that moves whole batches under one lock.

use std::collections::VecDeque;

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::atomic::Ordering::Relaxed;

use unstall_task::Runnable;

#[derive(Default)]
pub(crate) struct SharedQueue(CachePadded<Inner>);

#[derive(Default)]
struct Inner {
    /// Read without the lock. Callers that must not miss a push fence around it.
    len: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Runnable>,
    spawned: u64,
    closed: bool,
}

impl SharedQueue {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn change<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.0.state.lock();
        let result = f(&mut state);
        self.0.len.store(state.tasks.len(), Relaxed);
        result
    }

    /// Queues a new task, or returns it if the queue is closed.
    pub(crate) fn spawn(&self, task: Runnable) -> Option<Runnable> {
        self.change(|state| {
            if state.closed {
                return Some(task);
            }
            state.spawned += 1;
            state.tasks.push_back(task);
            None
        })
    }

    /// How many tasks `spawn` has accepted.
    pub(crate) fn spawned(&self) -> u64 {
        self.0.state.lock().spawned
    }

    /// Queues tasks that have run before, even if the queue is closed.
    pub(crate) fn extend(&self, tasks: impl IntoIterator<Item = Runnable>) {
        self.change(|state| state.tasks.extend(tasks));
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<Runnable> {
        self.pop_batch(1, |_| {})
    }

    /// Takes up to `limit` tasks: returns the first and gives the others to `rest`, which runs
    /// outside the lock.
    #[inline]
    pub(crate) fn pop_batch(&self, limit: usize, rest: impl FnMut(Runnable)) -> Option<Runnable> {
        if self.is_empty() {
            return None;
        }
        let (first, others) = self.change(|state| {
            let mut batch = state.tasks.drain(..limit.min(state.tasks.len()));
            (batch.next(), batch.collect::<Vec<_>>())
        });
        others.into_iter().for_each(rest);
        first
    }

    pub(crate) fn take_all(&self) -> VecDeque<Runnable> {
        self.change(|state| std::mem::take(&mut state.tasks))
    }

    /// `f` runs under the lock.
    pub(crate) fn for_each(&self, f: impl FnMut(&Runnable)) {
        self.0.state.lock().tasks.iter().for_each(f);
    }

    pub(crate) fn shrink(&self) {
        let outgrown = crate::upkeep::shrink(&mut self.0.state.lock().tasks);
        drop(outgrown);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.state.lock().closed
    }

    /// Refuses new tasks from now on.
    pub(crate) fn refuse_spawns(&self) {
        self.change(|state| state.closed = true);
    }

    /// Refuses new tasks from now on, and returns all that are queued.
    pub(crate) fn close(&self) -> VecDeque<Runnable> {
        self.change(|state| {
            state.closed = true;
            std::mem::take(&mut state.tasks)
        })
    }
}
