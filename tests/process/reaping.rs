//! Dropped children leave no zombies, and waiting works without pidfds.

use std::path::Path;
use std::time::Duration;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use unstall::io::AsyncReadExt;
use unstall::process::{ChildStdin, Command};

use crate::children;
use crate::descriptors::open_descriptors;
use crate::support::{alone, one_thread, shell, two_procs};

/// A zombie keeps its folder in procfs.
async fn until_reaped(pid: u32) {
    while Path::new(&format!("/proc/{pid}")).exists() {
        unstall::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Drops a running child, which exits when the returned pipe closes.
fn abandon(command: &mut Command) -> (u32, ChildStdin) {
    let mut child = command.spawn().unwrap();
    (child.id().unwrap(), child.stdin.take().unwrap())
}

#[test]
fn a_dropped_child_runs_on_and_is_reaped() {
    two_procs().block_on(async {
        let mut child = shell("cat; printf alive").spawn().unwrap();
        let (pid, stdin) = (child.id().unwrap(), child.stdin.take());
        let mut stdout = child.stdout.take().unwrap();
        drop((child, stdin));
        let mut said = String::new();
        stdout.read_to_string(&mut said).await.unwrap();
        assert_eq!(said, "alive");
        until_reaped(pid).await;
    });
}

#[test]
fn kill_on_drop_kills_and_reaps_from_any_thread() {
    let executor = two_procs();
    let mut child =
        executor.block_on(async { shell("read line").kill_on_drop(true).spawn().unwrap() });
    let (pid, _stdin) = (child.id().unwrap(), child.stdin.take());
    drop(child);
    executor.block_on(until_reaped(pid));
}

#[test]
fn children_that_exit_as_they_are_dropped_leave_no_zombie_or_descriptor() {
    alone(|| {
        two_procs().block_on(async {
            // The first orphan makes the process's one descriptor for signals.
            let (first, _) = abandon(&mut shell("cat"));
            until_reaped(first).await;
            let before = open_descriptors();
            for round in 0..200 {
                let child = Command::new("true").spawn().unwrap();
                let pid = child.id().unwrap();
                std::thread::sleep(Duration::from_micros(round * 4));
                drop(child);
                assert_eq!(open_descriptors(), before);
                // One at a time, or the next child's signal would hide a missed exit.
                until_reaped(pid).await;
            }
        });
    });
}

#[test]
fn the_next_executor_reaps_what_the_last_one_left() {
    alone(|| {
        let (pid, stdin) = one_thread().block_on(async { abandon(&mut shell("cat")) });
        drop(stdin);
        one_thread().block_on(async {
            Command::new("true").status().await.unwrap();
            until_reaped(pid).await;
        });
    });
}

#[test]
fn the_next_executor_reaps_a_child_that_exited_before_any_handler() {
    use nix::sys::wait::{Id, WaitPidFlag, waitid};
    alone(|| {
        let mut child = one_thread().block_on(async { shell("cat").spawn().unwrap() });
        let (pid, stdin) = (child.id().unwrap(), child.stdin.take());
        drop((child, stdin));
        let zombie = Id::Pid(nix::unistd::Pid::from_raw(pid as i32));
        waitid(zombie, WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
        // This one runs on, so no signal comes from it.
        let _running = one_thread().block_on(async { shell("cat").spawn().unwrap() });
        assert!(!Path::new(&format!("/proc/{pid}")).exists());
    });
}

#[test]
fn children_are_awaited_and_reaped_without_pidfds() {
    alone(|| {
        refuse_pidfd_open();
        children::each_of_many_children_gets_its_own_status();
        children::a_child_outlives_its_executor();
        kill_on_drop_kills_and_reaps_from_any_thread();
    });
}

/// Makes this thread and its descendants see a kernel that has no `pidfd_open`.
fn refuse_pidfd_open() {
    let filter = SeccompFilter::new(
        [(libc::SYS_pidfd_open, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    // SAFETY: the call takes only numbers.
    let pidfd = unsafe { libc::syscall(libc::SYS_pidfd_open, std::process::id(), 0) };
    assert_eq!(pidfd, -1);
}
