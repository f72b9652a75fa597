//! Without privileges, at a low priority, and on one CPU.

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use unstall::Executor;

use crate::common::with_procs;
use crate::support::{alone, give_up_root, work_out};

#[test]
fn it_works_without_root() {
    alone(|| {
        give_up_root();
        work_out(&with_procs(2));
    });
}

/// The nice value of the thread with this id, where 0 is the caller.
fn niceness(thread: libc::id_t) -> i32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, thread) }
}

#[test]
fn under_nice_it_works_and_every_thread_keeps_that_value() {
    alone(|| {
        let threads = || {
            let names = std::fs::read_dir("/proc/self/task").unwrap();
            names.map(|name| name.unwrap().file_name().to_str().unwrap().parse().unwrap())
        };
        let older: Vec<libc::id_t> = threads().collect();
        // SAFETY: it takes no pointer.
        unsafe { libc::nice(3) };
        let executor = Executor::builder()
            .procs(2)
            .thread_keep_alive(std::time::Duration::MAX)
            .upkeep_interval(std::time::Duration::from_secs(3600))
            .build()
            .unwrap();
        work_out(&executor);
        for thread in threads().filter(|thread| !older.contains(thread)) {
            assert_eq!(niceness(thread), niceness(0));
        }
    });
}

#[test]
fn on_one_cpu_it_has_one_proc_and_works_with_more() {
    alone(|| {
        let mut cpu = CpuSet::new();
        cpu.set(sched_getcpu().unwrap()).unwrap();
        sched_setaffinity(Pid::from_raw(0), &cpu).unwrap();
        let executor = Executor::new().unwrap();
        assert_eq!(executor.metrics().num_workers(), 1);
        work_out(&executor);
        work_out(&with_procs(3));
    });
}
