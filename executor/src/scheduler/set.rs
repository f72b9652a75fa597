//! The scheduler of a `LocalSet`, which runs `!Send` tasks inside a future that stays on one thread.

use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use unstall_primitives::{Mutex, Scoped, per_thread, unwind, with_local};
use unstall_task::{self as task, Home, JoinHandle, Runnable, Schedule, TaskList, coop};

use super::local_queue::{LocalQueue, SharedParts};
use super::queue::SharedQueue;
use super::{ProcCounters, Scheduler, current, poll, wait};
use crate::config::ExecutorId;
use crate::hooks::{self, TaskMeta};

/// Tasks polled before the set yields to whatever polls it.
const BATCH: u32 = 61;
const REMOTE_INTERVAL: u32 = 31;

per_thread! {
    /// The queue of the set that is being polled.
    static QUEUE: Scoped<LocalQueue> = Scoped::new();
}

pub(crate) struct Set {
    pub(crate) id: ExecutorId,
    remote: Arc<SetRemote>,
    queue: LocalQueue,
    list: Arc<TaskList>,
    counters: ProcCounters,
    closed: Cell<bool>,
    /// The executor whose dumps list its tasks, and the count of its scavenges.
    host: Cell<Option<ExecutorId>>,
    scavenges: Cell<u64>,
}

/// The part that wakers on other threads reach.
#[derive(Default)]
struct SetRemote {
    queue: SharedQueue,
    /// The set registers it and then looks at the queue. A waker pushes and then takes it. The lock
    /// orders the two, so one of them sees the other.
    waker: Mutex<Option<Waker>>,
}

impl SetRemote {
    /// Cloning and dropping a waker are user code, so both are done outside the lock.
    fn register(&self, waker: &Waker) {
        if !(self.waker.lock().as_ref()).is_some_and(|known| known.will_wake(waker)) {
            let waker = waker.clone();
            let _replaced = self.waker.lock().replace(waker);
        }
    }

    fn take_waker(&self) -> Option<Waker> {
        self.waker.lock().take()
    }
}

impl Schedule for SetRemote {
    fn schedule_here(task: Runnable) -> Option<Runnable> {
        with_local(&QUEUE, |slot| LocalQueue::schedule_here(slot, task))
    }

    fn schedule(self: Arc<Self>, task: Runnable) -> Option<Waker> {
        self.queue.extend([task]);
        self.take_waker()
    }
}

impl Set {
    pub(crate) fn new() -> Self {
        let remote = Arc::new(SetRemote::default());
        let home: Weak<SetRemote> = Arc::downgrade(&remote);
        Self {
            id: ExecutorId::next(),
            queue: LocalQueue::new(Home::of(home.as_ptr())),
            list: TaskList::new(home),
            remote,
            counters: ProcCounters::default(),
            closed: Cell::new(false),
            host: Cell::new(None),
            scavenges: Cell::new(0),
        }
    }

    /// Polls `main`, and if that is pending, a batch of tasks.
    pub(crate) fn turn<T>(
        &self,
        cx: &mut Context<'_>,
        main: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let _ = current::try_with(|host| self.check_in(host));
        self.remote.register(cx.waker());
        let turn = || {
            let result = main(cx);
            if result.is_pending() {
                self.queue.run(&self.shared_parts(), BATCH);
            }
            result
        };
        let result = wait::pinned(|| with_local(&QUEUE, |slot| slot.set(&self.queue, turn)));
        if !self.queue.is_empty() || !self.remote.queue.is_empty() {
            // Tasks are left. Once `main` is ready, another future may be the one that polls the
            // set.
            match result {
                Poll::Pending => cx.waker().wake_by_ref(),
                Poll::Ready(_) => self.remote.take_waker().into_iter().for_each(Waker::wake),
            }
        }
        result
    }

    /// Whether every task has ended.
    pub(crate) fn is_empty(&self) -> bool {
        self.counters.spawned.get() == self.counters.finished.get()
    }

    /// Drops every task.
    pub(crate) fn shut_down(&self) {
        self.closed.set(true);
        unwind::contain(|| drop(self.remote.take_waker()));
        let shut_down = || self.queue.shut_down(&self.shared_parts());
        // As on tokio, the tasks' destructors may block unless async code drops the set.
        if coop::is_limited() {
            wait::pinned(|| coop::without_budget(shut_down));
        } else {
            shut_down();
        }
    }

    fn shared_parts(&self) -> SharedParts<'_> {
        SharedParts {
            remote: &self.remote.queue,
            remote_interval: REMOTE_INTERVAL,
            list: &self.list,
            counters: &self.counters,
        }
    }

    /// Takes part in the dumps and scavenges of the executor that polls the set.
    fn check_in(&self, host: &Scheduler) {
        let shared = host.shared();
        if self.host.replace(Some(shared.id)) != Some(shared.id) {
            shared.add_set(&self.list);
        }
        if shared.upkeep.has_scavenged(&self.scavenges) {
            self.queue.shrink();
            self.remote.queue.shrink();
        }
    }

    #[track_caller]
    pub(crate) fn spawn<F: Future<Output: 'static> + 'static>(
        &self,
        future: F,
    ) -> JoinHandle<F::Output> {
        // SAFETY: a `Set` stays on its thread, and only it runs or drops what is in its queues.
        // It empties them, and its list, before it is freed.
        let (mut task, handle) = unsafe { task::create_local(future) };
        if !self.closed.get() {
            self.counters.spawned.add(1);
            poll::note_queued(&mut task);
            hooks::with_current(|hooks| hooks.map(|hooks| hooks.spawn(TaskMeta::of(&task))));
            let home = Home::of(Arc::as_ptr(&self.remote));
            let offer = |queue: Option<&LocalQueue>| LocalQueue::offer(queue, home, task);
            if let Some(task) = with_local(&QUEUE, |slot| slot.with(offer)) {
                self.queue.push(task);
                self.remote.take_waker().into_iter().for_each(Waker::wake);
            }
        }
        handle
    }
}
