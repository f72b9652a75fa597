//! The whole process is kept off the CPU, mostly in the middle of polls. That is no stall.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::common::{OnDrop, eventually, with_procs};
use crate::support::MS;

const PAUSES: u64 = 40;
const MARK: &str = "QUOTA_TEST_IS_CHILD";

/// Keeps every P busy with short polls, and others queued behind them, until stdin ends.
fn stay_busy() {
    let executor = with_procs(2);
    for _ in 0..8 {
        executor.spawn(async {
            loop {
                let start = Instant::now();
                while start.elapsed() < Duration::from_micros(50) {}
                unstall::task::yield_now().await;
            }
        });
    }
    let snapshot = || executor.metrics().snapshot();
    eventually(|| snapshot().polls > 100);
    let before = snapshot().handoffs();
    // Not through `println`, which the test harness captures.
    io::stdout().write_all(b"\nbusy\n").unwrap();
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
    // An interrupt or a hypervisor can be charged to a poll, which then does look long. Taking
    // pauses for stalls would cost a handoff or two for each.
    let handoffs = snapshot().handoffs() - before;
    assert!(handoffs <= PAUSES / 20, "{handoffs} handoffs");
}

fn throttled_by(throttle: fn(Pid)) {
    if env::var_os(MARK).is_some() {
        return stay_busy();
    }
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env(MARK, "1")
        .env_remove("UNSTALL_CHAOS")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    if said.any(|line| line == "busy") {
        throttle(Pid::from_raw(child.id() as i32));
    }
    drop(child.stdin.take());
    let report = said.collect::<Vec<_>>().join("\n");
    assert!(child.wait().unwrap().success(), "{report}");
}

fn stop_and_continue(child: Pid) {
    for _ in 0..PAUSES {
        for (signal, length) in [(Signal::SIGSTOP, 15 * MS), (Signal::SIGCONT, 3 * MS)] {
            kill(child, signal).unwrap();
            thread::sleep(length);
        }
    }
}

/// The folder of this process's CPU cgroup, and the files that give a child of it 1 ms in every 20.
fn own_cgroup() -> Option<(PathBuf, &'static [(&'static str, &'static str)])> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let path_for = |controller| {
        groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers
                .split(',')
                .any(|name| name == controller)
                .then_some(path)
        })
    };
    Some(match path_for("cpu") {
        Some(path) => (
            format!("/sys/fs/cgroup/cpu{path}").into(),
            &[("cpu.cfs_period_us", "20000"), ("cpu.cfs_quota_us", "1000")],
        ),
        None => (
            format!("/sys/fs/cgroup{}", path_for("")?).into(),
            &[("cpu.max", "1000 20000")],
        ),
    })
}

/// `None` if this user may not make a cgroup with a quota.
fn impose_quota(child: Pid) -> Option<()> {
    let (home, limits) = own_cgroup()?;
    let group = home.join(format!("unstall-test-{child}"));
    fs::create_dir(&group).ok()?;
    let _remove = OnDrop(|| {
        let _ = fs::write(home.join("cgroup.procs"), child.to_string());
        fs::remove_dir(&group).unwrap();
    });
    // A file that is missing is not made, in case this is no cgroup after all.
    let set = |name, value: &str| {
        let file = fs::File::options().write(true).open(group.join(name));
        file.ok()?.write_all(value.as_bytes()).ok()
    };
    limits
        .iter()
        .try_for_each(|(name, value)| set(*name, value))?;
    set("cgroup.procs", &child.to_string())?;
    eventually(|| {
        thread::sleep(20 * MS);
        let stat = fs::read_to_string(group.join("cpu.stat")).unwrap();
        let throttled = stat
            .lines()
            .find_map(|line| line.strip_prefix("nr_throttled "));
        throttled.unwrap().parse::<u64>().unwrap() >= PAUSES
    });
    Some(())
}

#[test]
fn field_12_a_cpu_quota_causes_no_handoffs() {
    throttled_by(|child| {
        if impose_quota(child).is_none() {
            eprintln!("no cgroup can be made here, so signals stand in for its quota");
            stop_and_continue(child);
        }
    });
}

#[test]
fn field_12_being_stopped_causes_no_handoffs() {
    throttled_by(stop_and_continue);
}
