//! The task cell alone, under a scheduler that is only a queue.

use std::future::pending;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Waker};

use loom::future::block_on;
use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::{Acquire, Release};

use unstall_primitives::model::{Drops, Flag, check, race, spawn};
use unstall_task::{self as task, JoinHandle, Polled, Runnable, Schedule, TaskList};

/// Has room for one `Runnable`, since a second must never exist.
struct Bench {
    slot: Mutex<Option<Runnable>>,
    handovers: AtomicUsize,
    list: Arc<TaskList>,
}

impl Schedule for Bench {
    fn schedule_here(task: Runnable) -> Option<Runnable> {
        Some(task)
    }

    fn schedule(self: Arc<Self>, task: Runnable) -> Option<Waker> {
        self.put(task);
        None
    }
}

impl Bench {
    fn with<F>(future: F) -> (Arc<Self>, JoinHandle<F::Output>)
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let (task, handle) = task::create(future);
        let bench = Arc::new_cyclic(|home: &Weak<Self>| Self {
            slot: Mutex::new(Some(task)),
            handovers: AtomicUsize::new(0),
            list: TaskList::new(home.clone()),
        });
        (bench, handle)
    }

    fn put(&self, task: Runnable) {
        self.handovers.fetch_add(1, Release);
        let twin = self.slot.lock().unwrap().replace(task);
        assert!(twin.map(std::mem::forget).is_none(), "scheduled twice");
    }

    fn take(&self) -> Option<Runnable> {
        self.handovers.fetch_add(0, Acquire);
        self.slot.lock().unwrap().take()
    }

    /// Polls the task for as long as it is due.
    fn run(&self) {
        while let Some(task) = self.take() {
            if let Polled::Again(task) = task.run(&self.list, |_| {}) {
                self.put(task);
            }
        }
    }

    fn run_elsewhere(self: &Arc<Self>) -> loom::thread::JoinHandle<()> {
        let bench = Arc::clone(self);
        spawn(move || bench.run())
    }
}

#[test]
fn a_wake_during_a_poll_brings_another() {
    check(|| {
        let flag = Flag::default();
        let (bench, handle) = Bench::with(flag.wait());
        bench.run();
        let waker = flag.waker();
        waker.wake_by_ref();
        race(|| {
            let runner = bench.run_elsewhere();
            flag.raise();
            waker.wake();
            runner.join().unwrap();
        });
        bench.run();
        assert!(handle.is_finished());
    });
}

#[test]
fn two_wakers_schedule_a_task_once() {
    check(|| {
        let (flag, drops) = (Flag::default(), Drops::default());
        let (bench, _) = Bench::with(drops.token().held_through(flag.wait()));
        bench.run();
        let waker = flag.set();
        race(|| {
            let (second, shared) = (waker.clone(), Arc::clone(&bench));
            let other = spawn(move || {
                second.wake();
                shared.run();
            });
            waker.wake();
            bench.run();
            other.join().unwrap();
        });
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn an_abort_meets_a_poll() {
    check(|| {
        let drops = Drops::default();
        let (bench, handle) = Bench::with(drops.token().held_through(pending::<()>()));
        race(|| {
            let runner = bench.run_elsewhere();
            handle.abort();
            bench.run();
            runner.join().unwrap();
        });
        assert_eq!(drops.count(), 1);
        assert!(block_on(handle).is_err_and(|error| error.is_cancelled()));
    });
}

#[test]
fn a_joiner_that_changes_its_waker_gets_the_output() {
    check(|| {
        let drops = Drops::default();
        let (bench, mut handle) = Bench::with(drops.token().held_through(async {}));
        race(|| {
            let runner = bench.run_elsewhere();
            if (Pin::new(&mut handle).poll(&mut Context::from_waker(Waker::noop()))).is_pending() {
                block_on(handle).unwrap().touch();
            }
            runner.join().unwrap();
        });
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_detach_meets_completion() {
    for awaited in [false, true] {
        check(move || {
            let drops = Drops::default();
            let (bench, mut handle) = Bench::with(drops.token().held_through(async {}));
            // The joiner is a task too, so that a waker which is lost or dropped twice shows.
            let flag = Flag::default();
            let (other, _) = Bench::with(flag.wait());
            other.run();
            let joiner = flag.set();
            assert!(!awaited || !handle.set_waker(&joiner));
            race(|| {
                let runner = bench.run_elsewhere();
                drop(handle);
                runner.join().unwrap();
            });
            assert_eq!(drops.count(), 1);
            joiner.wake();
            other.run();
        });
    }
}

#[test]
fn the_last_reference_frees_the_task() {
    check(|| {
        let flag = Flag::default();
        let (bench, handle) = Bench::with(flag.wait());
        bench.run();
        let (waker, abort) = (flag.set(), handle.abort_handle());
        waker.wake_by_ref();
        drop(handle);
        race(|| {
            let threads = [bench.run_elsewhere(), spawn(move || waker.wake())];
            drop(abort);
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
        });
    });
}

#[test]
fn closing_a_list_meets_a_first_poll() {
    check(|| {
        let drops = Drops::default();
        let (bench, handle) = Bench::with(drops.token().held_through(pending::<()>()));
        race(|| {
            let runner = bench.run_elsewhere();
            drop(bench.list.close());
            runner.join().unwrap();
        });
        assert!(handle.is_finished() && bench.list.is_empty());
        assert_eq!(drops.count(), 1);
    });
}
