//! What the executor's tests share.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use unstall::Executor;

/// Only a hang takes this long.
pub const HANG: Duration = Duration::from_secs(120);

pub fn with_procs(procs: usize) -> Executor {
    Executor::builder().procs(procs).build().unwrap()
}

pub fn current_thread() -> Executor {
    Executor::builder().current_thread().build().unwrap()
}

pub fn every_kind() -> [Executor; 3] {
    [current_thread(), with_procs(1), with_procs(4)]
}

/// Blocks until `condition` holds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < HANG, "the condition never held");
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub fn wait_until_idle(executor: &Executor) {
    let metrics = executor.metrics();
    let is_idle = |proc| metrics.worker_park_unpark_count(proc) % 2 == 1;
    eventually(|| (0..metrics.num_workers()).all(is_idle));
}

/// A count that threads can block on.
#[derive(Clone, Default)]
pub struct Count(Arc<(Mutex<usize>, Condvar)>);

impl Count {
    pub fn add(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    pub fn get(&self) -> usize {
        *self.0.0.lock().unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, target: usize) {
        let (count, changed) = &*self.0;
        let waited = changed.wait_timeout_while(count.lock().unwrap(), HANG, |n| *n < target);
        assert!(
            !waited.unwrap().1.timed_out(),
            "the count never reached {target}"
        );
    }

    /// A value that adds one when it is dropped.
    pub fn on_drop(&self) -> OnDrop<impl FnMut() + Send + use<>> {
        let count = self.clone();
        OnDrop(move || count.add())
    }
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// The most callers that were ever inside `during` at once.
#[derive(Default)]
pub struct Peak {
    now: AtomicUsize,
    most: AtomicUsize,
}

impl Peak {
    pub fn during(&self, f: impl FnOnce()) {
        self.most
            .fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
        f();
        self.now.fetch_sub(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.most.load(SeqCst)
    }
}

/// Runs the calling test's `body` in a process of its own, with `variables` set.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    const MARK: &str = "EXECUTOR_TEST_CASE";
    let case = format!("{variables:?}");
    if let Ok(chosen) = std::env::var(MARK) {
        return if chosen == case {
            body()
        };
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .envs(variables.iter().copied())
        .env(MARK, &case)
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{case}: {report}"
    );
}

pub fn entries(directory: &str) -> usize {
    std::fs::read_dir(directory).unwrap().count()
}
