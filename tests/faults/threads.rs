//! The OS refuses threads, and later allows them.

use std::io::{self, ErrorKind};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use unstall::Executor;

use crate::common::{Count, current_thread, entries, eventually, wait_until_idle, with_procs};
use crate::support::{Blockers, alone, assert_no_spinning, give_up_root, join, work_out};

/// No thread can be started while this lives.
struct Famine(libc::rlim_t, libc::rlim_t);

impl Famine {
    fn begin() -> Self {
        give_up_root();
        let (soft, hard) = getrlimit(Resource::RLIMIT_NPROC).unwrap();
        setrlimit(Resource::RLIMIT_NPROC, 0, hard).unwrap();
        Self(soft, hard)
    }
}

impl Drop for Famine {
    fn drop(&mut self) {
        setrlimit(Resource::RLIMIT_NPROC, self.0, self.1).unwrap();
    }
}

fn idle_with_one_proc() -> Executor {
    let executor = with_procs(1);
    wait_until_idle(&executor);
    executor
}

/// Waits until the executor has asked for a thread several times more.
fn wait_for_retries(executor: &Executor) {
    let refusals = || executor.metrics().snapshot().thread_refusals;
    let before = refusals();
    eventually(|| refusals() >= before + 3);
}

#[test]
fn field_10_a_build_that_gets_no_thread_says_so_and_leaves_nothing() {
    alone(|| {
        let held = || ["/proc/self/task", "/proc/self/fd"].map(entries);
        let (before, famine) = (held(), Famine::begin());
        let error = io::Error::from(Executor::new().unwrap_err());
        assert_eq!(error.kind(), ErrorKind::WouldBlock);
        assert!(error.to_string().contains("start a thread"), "{error}");
        assert_eq!(held(), before);
        drop(famine);
        work_out(&with_procs(1));
    });
}

#[test]
fn field_10_a_handoff_that_gets_no_thread_is_counted_and_retried() {
    alone(|| {
        let executor = idle_with_one_proc();
        let famine = Famine::begin();
        let blockers = Blockers::start(&executor, 6);
        blockers.entered.wait_for(1);
        let queued: Vec<_> = (0..100).map(|n| executor.spawn(async move { n })).collect();
        wait_for_retries(&executor);
        assert_no_spinning();
        assert_eq!(blockers.entered.get(), 1);
        drop(famine);
        blockers.entered.wait_for(6);
        assert!(join(&executor, queued).into_iter().eq(0..100));
        blockers.finish(&executor);
        eventually(|| executor.metrics().snapshot().idle_procs == 1);
    });
}

#[test]
fn sysmon_stops_asking_for_a_thread_once_the_stall_is_over() {
    alone(|| {
        let executor = idle_with_one_proc();
        let _famine = Famine::begin();
        let blockers = Blockers::start(&executor, 1);
        wait_for_retries(&executor);
        blockers.finish(&executor);
        let refusals = || executor.metrics().snapshot().thread_refusals;
        eventually(|| {
            let before = refusals();
            std::thread::sleep(200 * crate::support::MS);
            refusals() == before
        });
    });
}

#[test]
fn field_10_the_spare_is_replaced_once_the_os_allows() {
    alone(|| {
        let executor = idle_with_one_proc();
        let famine = Famine::begin();
        let blockers = Blockers::start(&executor, 1);
        eventually(|| executor.metrics().snapshot().thread_refusals > 0);
        drop(famine);
        eventually(|| {
            let now = executor.metrics().snapshot();
            // The blocked one, one for the P, and the spare.
            (now.threads, now.idle_blocking_threads) == (2, 1)
        });
        blockers.finish(&executor);
    });
}

#[test]
fn field_10_work_and_shutdown_finish_if_no_thread_ever_comes() {
    alone(|| {
        let executor = idle_with_one_proc();
        let _famine = Famine::begin();
        executor.set_procs(4).unwrap();
        let blockers = Blockers::start(&executor, 20);
        wait_for_retries(&executor);
        blockers.finish(&executor);
        let dropped = Count::default();
        let token = dropped.on_drop();
        let job = executor.spawn_blocking(move || drop(token));
        drop(executor);
        assert!(job.is_finished());
        assert_eq!(dropped.get(), 1);
    });
}

#[test]
fn field_10_blocking_jobs_wait_for_a_thread() {
    alone(|| {
        for executor in [idle_with_one_proc(), current_thread()] {
            let (famine, running) = (Famine::begin(), Count::default());
            let job = |_| {
                let running = running.clone();
                executor.spawn_blocking(move || {
                    running.add();
                    // So each needs a thread of its own.
                    running.wait_for(3);
                })
            };
            let jobs: Vec<_> = (0..3).map(job).collect();
            executor.block_on(async {
                while executor.metrics().snapshot().thread_refusals < 6 {
                    unstall::time::sleep(crate::support::MS).await;
                }
            });
            assert_eq!(executor.metrics().snapshot().queued_blocking_jobs, 3);
            drop(famine);
            join(&executor, jobs);
        }
    });
}
