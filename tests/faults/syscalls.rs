//! System calls are refused or interrupted, and descriptors run out.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use seccompiler::SeccompAction;
use unstall::Executor;
use unstall::diagnostics::Limit;

use crate::common::{OnDrop, current_thread, eventually, with_procs};
use crate::support::{Blockers, MS, alone, beside_stalls, join, keep_time, work_out};

/// From now on, `calls` fail with `errno` on every thread.
fn refuse(calls: &[libc::c_long], errno: i32) {
    let program = crate::sandbox::filter(calls, SeccompAction::Errno(errno as u32));
    seccompiler::apply_filter_all_threads(&program).unwrap();
}

fn works_without(calls: &[libc::c_long], errno: i32) {
    alone(|| {
        refuse(calls, errno);
        work_out(&with_procs(2));
        keep_time(&current_thread());
    });
}

#[test]
fn it_works_without_membarrier() {
    works_without(&[libc::SYS_membarrier], libc::ENOSYS);
}

#[test]
fn it_works_without_time_slices() {
    works_without(&[libc::SYS_sched_setattr], libc::EPERM);
}

#[test]
fn it_works_without_a_timerfd() {
    works_without(&[libc::SYS_timerfd_create], libc::ENOSYS);
}

#[test]
fn it_works_without_epoll_pwait2() {
    works_without(&[libc::SYS_epoll_pwait2], libc::ENOSYS);
}

#[test]
#[cfg_attr(unstall_asan, ignore = "the leak checker reads procfs at exit")]
fn it_works_without_procfs_or_any_other_file() {
    works_without(&[libc::SYS_openat], libc::ENOENT);
}

#[test]
#[cfg_attr(unstall_asan, ignore = "the leak checker reads procfs at exit")]
fn it_works_without_anything_that_is_optional() {
    let optional = [
        libc::SYS_membarrier,
        libc::SYS_sched_getattr,
        libc::SYS_sched_setattr,
        libc::SYS_openat,
        libc::SYS_getrusage,
        libc::SYS_waitid,
        libc::SYS_prctl,
    ];
    works_without(&optional, libc::EPERM);
}

#[test]
fn membarrier_is_withdrawn_amid_handoffs() {
    alone(|| {
        let executor = Executor::builder().procs(2).chaos(1).build().unwrap();
        let handoffs = || executor.metrics().snapshot().handoffs();
        static STOP: AtomicBool = AtomicBool::new(false);
        let lanes = [(); 4].map(|()| {
            executor.spawn(async {
                for round in (0u64..).take_while(|_| !STOP.load(Relaxed)) {
                    assert_eq!(unstall::spawn(async move { round }).await.unwrap(), round);
                }
            })
        });
        eventually(|| handoffs() > 10);
        refuse(&[libc::SYS_membarrier], libc::EPERM);
        let before = handoffs();
        eventually(|| handoffs() > before + 10);
        STOP.store(true, Relaxed);
        join(&executor, lanes);
        eventually(|| executor.metrics().num_alive_tasks() == 0);
    });
}

#[test]
fn with_no_epoll_watches_a_build_says_so_and_a_running_executor_goes_on() {
    alone(|| {
        let executor = with_procs(2);
        let before = crate::descriptors::open_descriptors();
        refuse(&[libc::SYS_epoll_ctl], libc::ENOSPC);
        let error = io::Error::from(Executor::new().unwrap_err());
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        assert!(error.to_string().contains("open the poller"), "{error}");
        assert_eq!(crate::descriptors::open_descriptors(), before);
        beside_stalls(&executor, keep_time);
    });
}

fn hoard_descriptors() -> Vec<File> {
    setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn a_build_needs_two_descriptors_and_leaks_none_without() {
    alone(|| {
        let mut hoard = hoard_descriptors();
        for _ in 0..2 {
            let error = Executor::new().unwrap_err().to_string();
            assert!(error.contains("Too many open files"), "{error}");
            hoard.pop();
        }
        keep_time(&Executor::new().unwrap());
    });
}

#[test]
fn no_thread_is_added_until_descriptors_are_free_again() {
    alone(|| {
        let executor = with_procs(2);
        let hoard = hoard_descriptors();
        keep_time(&executor);
        let blockers = Blockers::start(&executor, 4);
        blockers.entered.wait_for(2);
        eventually(|| executor.metrics().snapshot().last_limit == Some(Limit::Descriptors));
        if std::env::var_os("UNSTALL_CHAOS").is_none() {
            assert_eq!(blockers.entered.get(), 2);
        }
        drop(hoard);
        blockers.entered.wait_for(4);
        blockers.finish(&executor);
    });
}

/// Interrupts every thread of this process once.
fn interrupt_all() {
    for entry in std::fs::read_dir("/proc/self/task").unwrap() {
        let name = entry.unwrap().file_name();
        let thread: libc::pid_t = name.to_str().unwrap().parse().unwrap();
        // SAFETY: it takes no pointer, and reaches only a thread of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGUSR1) };
    }
}

#[test]
fn signals_interrupt_every_thread() {
    static CAUGHT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        CAUGHT.fetch_add(1, Relaxed);
    }
    alone(|| {
        // With no `SA_RESTART`.
        let action = SigAction::new(
            SigHandler::Handler(count),
            SaFlags::empty(),
            SigSet::empty(),
        );
        // SAFETY: the handler only adds to an atomic.
        unsafe { sigaction(Signal::SIGUSR1, &action) }.unwrap();
        let over = AtomicBool::new(false);
        thread::scope(|scope| {
            let _over = OnDrop(|| over.store(true, Relaxed));
            scope.spawn(|| {
                while !over.load(Relaxed) {
                    interrupt_all();
                    thread::sleep(MS);
                }
            });
            while CAUGHT.load(Relaxed) < 1000 {
                work_out(&with_procs(2));
                keep_time(&current_thread());
            }
        });
    });
}
