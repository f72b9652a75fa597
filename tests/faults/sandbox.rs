//! Seccomp filters that kill the process, installed before it starts, before a build, or after.

use std::io::IoSlice;
use std::sync::mpsc;
use std::thread;

use libc::c_long;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use unstall::Executor;
use unstall::io::{AsyncReadExt, AsyncWriteExt};
use unstall::net::UnixStream;
use unstall::time::{Duration, sleep};

use crate::common::{HANG, current_thread, in_own_process, with_procs};
use crate::descriptors::open_descriptors;
use crate::support::{MS, alone, join, keep_time, work_out};

/// What we use where it is safe, and tokio does not. It covers our share of systemd's `@resources`.
const OPTIONAL: &[c_long] = &[
    libc::SYS_getrusage,
    libc::SYS_io_uring_enter,
    libc::SYS_membarrier,
    libc::SYS_recvmsg,
    libc::SYS_sched_getattr,
    libc::SYS_sched_setattr,
    libc::SYS_sendmsg,
    libc::SYS_setpriority,
    libc::SYS_timerfd_create,
    libc::SYS_timerfd_settime,
    libc::SYS_waitid,
];

pub fn filter(calls: &[c_long], action: SeccompAction) -> BpfProgram {
    let filter = SeccompFilter::new(
        calls.iter().map(|&call| (call, Vec::new())).collect(),
        SeccompAction::Allow,
        action,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    filter.unwrap().try_into().unwrap()
}

/// From now on, any of `calls` on any thread kills the process.
fn forbid(calls: &[c_long]) {
    seccompiler::apply_filter_all_threads(&filter(calls, SeccompAction::KillProcess)).unwrap();
}

/// Runs `body` in a process that starts under `program`, as one in a container does.
fn started_under(program: BpfProgram, variables: &[(&str, &str)], body: impl FnOnce() + Send) {
    const MARK: &str = "UNSTALL_TEST_FILTERED";
    let launch = || {
        if std::env::var_os(MARK).is_none() {
            seccompiler::apply_filter(&program).unwrap();
        }
        in_own_process(&[variables, &[(MARK, "1")]].concat(), body);
    };
    // The filter stays with this thread, whose name says which test to run.
    let launcher = thread::Builder::new().name(thread::current().name().unwrap().into());
    thread::scope(|scope| {
        launcher
            .spawn_scoped(scope, launch)
            .unwrap()
            .join()
            .unwrap()
    });
}

/// One write that is too large to be gathered.
fn write_slices(executor: &Executor) {
    executor.block_on(async {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let slices = [IoSlice::new(&[1; 3000]), IoSlice::new(&[2; 3000])];
        assert_eq!(near.write_vectored(&slices).await.unwrap(), 6000);
        let mut received = [0; 6000];
        far.read_exact(&mut received).await.unwrap();
        assert_eq!(received[2999..3001], [1, 2]);
    });
}

fn build() -> [Executor; 3] {
    [current_thread(), with_procs(1), with_procs(2)]
}

fn exercise([single, lone, pair]: [Executor; 3]) {
    keep_time(&single);
    write_slices(&single);
    work_out(&lone);
    work_out(&pair);
}

#[test]
fn it_survives_a_filter_that_it_was_started_under() {
    let program = filter(OPTIONAL, SeccompAction::KillProcess);
    started_under(program, &[], || exercise(build()));
}

#[test]
fn it_survives_a_filter_from_before_the_build() {
    alone(|| {
        forbid(OPTIONAL);
        exercise(build());
    });
}

#[test]
fn it_survives_a_filter_from_just_after_the_build() {
    alone(|| {
        let executors = build();
        forbid(OPTIONAL);
        exercise(executors);
    });
}

#[test]
fn a_timer_that_was_set_before_a_filter_fires_after_it() {
    alone(|| {
        let executor = current_thread();
        executor.block_on(async {
            let mut timers = [sleep(5 * MS), sleep(10 * MS)].map(Box::pin);
            let mut all = futures::future::join_all(&mut timers);
            if futures::poll!(&mut all).is_pending() {
                forbid(OPTIONAL);
                all.await;
            }
        });
        keep_time(&executor);
    });
}

/// Runs timers across many turns of upkeep, and one poll that blocks, with no new thread or file.
fn lock_down_after_start() {
    let executors = build();
    let (started, starts) = mpsc::channel();
    // Each worker has to be past its own start, where libc may open files, as under tokio.
    for executor in &executors[1..] {
        crate::common::wait_until_idle(executor);
        let started = started.clone();
        executor.spawn(async move { started.send(()).unwrap() });
        starts.recv_timeout(HANG).unwrap();
    }
    forbid(
        &[
            OPTIONAL,
            &[libc::SYS_openat, libc::SYS_clone, libc::SYS_clone3],
        ]
        .concat(),
    );
    for executor in &executors {
        let task = executor.spawn(async {
            for _ in 0..20 {
                sleep(2 * MS).await;
            }
            thread::sleep(20 * MS);
        });
        join(executor, [task]);
    }
}

const BUSY_UPKEEP: &[(&str, &str)] = &[("UNSTALL_UPKEEP_INTERVAL", "1ms")];

#[test]
#[cfg_attr(unstall_asan, ignore = "the leak checker reads procfs at exit")]
fn it_survives_a_ban_on_new_threads_and_files() {
    in_own_process(BUSY_UPKEEP, lock_down_after_start);
}

#[test]
#[cfg_attr(unstall_asan, ignore = "the leak checker reads procfs at exit")]
fn it_survives_a_ban_on_new_threads_and_files_inside_a_container() {
    let container = filter(&[libc::SYS_io_uring_enter], SeccompAction::Errno(1));
    started_under(container, BUSY_UPKEEP, lock_down_after_start);
}

#[test]
fn trust_brings_the_timerfd_back() {
    for (trust, descriptors) in [("off", 2), ("on", 3)] {
        let container = filter(&[libc::SYS_io_uring_enter], SeccompAction::Errno(1));
        started_under(container, &[("UNSTALL_TRUST_SECCOMP", trust)], || {
            let before = open_descriptors();
            let executor = current_thread();
            assert_eq!(open_descriptors() - before, descriptors);
            keep_time(&executor);
        });
    }
}

#[test]
fn an_executor_without_io_holds_no_descriptor() {
    alone(|| {
        let before = open_descriptors();
        let executors = [
            Executor::builder().io(false).current_thread().build(),
            Executor::builder().io(false).procs(1).build(),
            Executor::builder().io(false).procs(2).build(),
        ];
        for executor in executors.iter().flatten() {
            executor.block_on(async { sleep(Duration::from_millis(1)).await });
            keep_time(executor);
        }
        assert!(executors.iter().all(Result::is_ok));
        crate::common::eventually(|| open_descriptors() == before);
    });
}
