//! How often each hook is called, on the three schedulers.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use unstall::sync::mpsc;
use unstall::task::{Id, JoinHandle, LocalSet, spawn, spawn_blocking, spawn_local, yield_now};
use unstall_executor::hooks::{Handoff, Hooks, TaskMeta};
use unstall_executor::{Config, Executor};

use crate::support::Count;

#[derive(Default)]
struct CallLog {
    /// For each task, a letter for each call: `s`pawn, `p`oll and `e`nd.
    tasks: Mutex<BTreeMap<Id, String>>,
    /// Begun and not withdrawn.
    handoffs: AtomicI64,
}

impl CallLog {
    fn note(&self, task: TaskMeta, call: char) {
        assert_eq!(task.spawned_at.file(), file!());
        let mut tasks = self.tasks.lock().unwrap();
        tasks.entry(task.id).or_default().push(call);
    }
}

impl Hooks for CallLog {
    fn spawn(&self, task: TaskMeta) {
        self.note(task, 's');
    }

    fn poll(&self, task: TaskMeta, poll: &mut dyn FnMut()) {
        self.note(task, 'p');
        poll();
    }

    fn end(&self, task: TaskMeta) {
        self.note(task, 'e');
    }

    fn handoff(&self, _: i32, handoff: Handoff) {
        let change =
            i64::from(handoff == Handoff::Begun) - i64::from(handoff == Handoff::Withdrawn);
        self.handoffs.fetch_add(change, SeqCst);
    }
}

/// One worker, so that a poll that blocks holds up the rest.
fn start(current_thread: bool, handoff: bool) -> (Executor, Arc<CallLog>) {
    let config = Config {
        current_thread,
        handoff,
        procs: 1,
        ..Config::default()
    };
    let log = Arc::new(CallLog::default());
    let executor = Executor::start(config, &|_| Ok(Some(log.clone()))).unwrap();
    (executor, log)
}

type Spawn = fn(futures::future::BoxFuture<'static, ()>) -> JoinHandle<()>;

/// Ends a task in each possible way, and returns the calls that each should have caused.
async fn end_tasks_every_way(spawn: Spawn) -> BTreeMap<Id, String> {
    let returns = spawn(Box::pin(async {}));
    let yields = spawn(Box::pin(async {
        yield_now().await;
        yield_now().await;
    }));
    let panics = spawn(Box::pin(async { std::panic::resume_unwind(Box::new(())) }));
    let (started, mut has_started) = mpsc::unbounded_channel();
    let [aborted, left_to_shutdown] = [started.clone(), started].map(|started| {
        spawn(Box::pin(async move {
            drop(started);
            pending().await
        }))
    });
    assert_eq!(has_started.recv().await, None::<()>);
    // Dropping a future counts as a poll.
    let mut expected = BTreeMap::from([(left_to_shutdown.id(), "sppe".to_owned())]);
    aborted.abort();
    for (task, calls) in [
        (returns, "spe"),
        (yields, "spppe"),
        (panics, "spe"),
        (aborted, "sppe"),
    ] {
        expected.insert(task.id(), calls.to_owned());
        let _ = task.await;
    }
    // Jobs are not reported.
    spawn_blocking(|| {}).await.unwrap();
    expected
}

#[test]
fn an_executor_reports_each_spawn_poll_and_end_once() {
    for current_thread in [true, false] {
        let (executor, log) = start(current_thread, false);
        let expected = executor.block_on(end_tasks_every_way(|future| spawn(future)));
        drop(executor);
        assert_eq!(*log.tasks.lock().unwrap(), expected, "{current_thread}");
        assert_eq!(log.handoffs.load(SeqCst), 0);
    }
}

#[test]
fn a_local_set_reports_each_spawn_poll_and_end_once() {
    for current_thread in [true, false] {
        let (executor, log) = start(current_thread, false);
        let expected = executor.block_on(async {
            let tasks = end_tasks_every_way(|future| spawn_local(future));
            LocalSet::new().run_until(tasks).await
        });
        drop(executor);
        assert_eq!(*log.tasks.lock().unwrap(), expected, "{current_thread}");
        assert_eq!(log.handoffs.load(SeqCst), 0);
    }
}

#[test]
fn a_nested_block_on_is_one_handoff() {
    let (executor, log) = start(false, false);
    let task = executor.handle().spawn(async {
        unstall::Handle::current()
            .block_on(spawn(async {}))
            .unwrap();
    });
    executor.block_on(task).unwrap();
    drop(executor);
    assert_eq!(log.handoffs.load(SeqCst), 1);
}

#[test]
fn each_handoff_of_a_blocked_poll_is_reported_once() {
    let (executor, log) = start(false, true);
    let (metrics, arrived) = (executor.handle().metrics(), Count::default());
    let tasks = [(); 3].map(|()| {
        let arrived = arrived.clone();
        executor.handle().spawn(async move {
            arrived.add();
            arrived.wait_for(3);
        })
    });
    for task in tasks {
        executor.block_on(task).unwrap();
    }
    drop(executor);
    // The third poll needs two handoffs, and may itself be slow enough for another.
    let handoffs = log.handoffs.load(SeqCst);
    assert!(handoffs >= 2);
    assert_eq!(handoffs as u64, metrics.snapshot().handoffs());
}
