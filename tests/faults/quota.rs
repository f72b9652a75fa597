//! The whole process is kept off the CPU, mostly in the middle of polls. That is no stall.
//! And the number of Ps follows a quota that changes.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::time::ClockId;
use nix::unistd::Pid;
use unstall::Executor;

use crate::common::{eventually, in_own_process};
use crate::support::MS;

const PAUSES: u64 = 40;
const MARK: &str = "QUOTA_TEST_IS_CHILD";

/// The polls here take 50 µs. But the kernel charges a running thread for interrupts, and for time
/// that a hypervisor takes without saying so. To sysmon such a poll is long, with or without a
/// quota. This counts the polls that were charged 0.5 ms, the least for which it hands one off.
static OVERCHARGED: AtomicU64 = AtomicU64::new(0);

/// Called as a thread starts, in each of its polls, and as it ends. So the whole of the last poll
/// lies between the call before last and this one.
fn check_charge() {
    thread_local!(static EARLIER: Cell<[Option<Duration>; 2]> = const { Cell::new([None; 2]) });
    let now = Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let [before, last] = EARLIER.get();
    EARLIER.set([last, Some(now)]);
    if before.is_some_and(|before| now - before >= MS / 2) {
        OVERCHARGED.fetch_add(1, Relaxed);
    }
}

/// Keeps every P busy with short polls, and others queued behind them, until stdin ends.
fn stay_busy() {
    let executor = Executor::builder()
        .procs(2)
        .on_thread_start(check_charge)
        .on_thread_stop(check_charge)
        .build()
        .unwrap();
    for _ in 0..8 {
        executor.spawn(async {
            loop {
                check_charge();
                let start = Instant::now();
                while start.elapsed() < Duration::from_micros(50) {}
                unstall::task::yield_now().await;
            }
        });
    }
    let metrics = executor.metrics();
    eventually(|| metrics.snapshot().polls > 100);
    let before = metrics.snapshot();
    // Not through `println`, which the test harness captures.
    io::stdout().write_all(b"\nbusy\n").unwrap();
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
    let after = metrics.snapshot();
    drop(executor);
    let long = after.handoffs_long - before.handoffs_long;
    let overcharged = OVERCHARGED.load(Relaxed);
    assert_eq!(
        after.handoffs() - before.handoffs(),
        long,
        "taken for blocked"
    );
    assert!(
        long <= overcharged,
        "{long} taken for long, {overcharged} charged as long"
    );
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

/// A new child of this process's CPU cgroup, which holds one process until it is dropped.
struct Cgroup {
    folder: PathBuf,
    is_v1: bool,
    member: Pid,
}

impl Cgroup {
    const PERIOD: Duration = Duration::from_millis(20);

    /// `None` if this user may not make a cgroup with a quota.
    fn around(member: Pid) -> Option<Self> {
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
        let (home, is_v1) = match path_for("cpu") {
            Some(path) => (format!("/sys/fs/cgroup/cpu{path}"), true),
            None => (format!("/sys/fs/cgroup{}", path_for("")?), false),
        };
        let folder = Path::new(&home).join(format!("unstall-test-{member}"));
        fs::create_dir(&folder).ok()?;
        let group = Self {
            folder,
            is_v1,
            member,
        };
        group.set_quota(None)?;
        group.set("cgroup.procs", member)?;
        Some(group)
    }

    /// Tries it on a process that only waits, since this one runs other tests.
    fn can_be_made() -> bool {
        let mut idle = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let made = Self::around(Pid::from_raw(idle.id() as i32)).is_some();
        idle.wait().unwrap();
        made
    }

    /// A file that is missing is not made, in case this is no cgroup after all.
    fn set(&self, name: &str, value: impl ToString) -> Option<()> {
        let file = fs::File::options().write(true).open(self.folder.join(name));
        file.ok()?.write_all(value.to_string().as_bytes()).ok()
    }

    /// The CPU time for each period. `None` is no limit.
    fn set_quota(&self, quota: Option<Duration>) -> Option<()> {
        let period = Self::PERIOD.as_micros();
        let quota = quota.map(|quota| quota.as_micros().to_string());
        if self.is_v1 {
            self.set("cpu.cfs_period_us", period)?;
            self.set("cpu.cfs_quota_us", quota.as_deref().unwrap_or("-1"))
        } else {
            let quota = quota.as_deref().unwrap_or("max");
            self.set("cpu.max", format!("{quota} {period}"))
        }
    }

    fn pauses(&self) -> u64 {
        let stat = fs::read_to_string(self.folder.join("cpu.stat")).unwrap();
        let throttled = stat
            .lines()
            .find_map(|line| line.strip_prefix("nr_throttled "));
        throttled.unwrap().parse().unwrap()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.set("../cgroup.procs", self.member);
        // A thread that was exiting cannot be moved, and holds the cgroup until it has gone.
        eventually(|| fs::remove_dir(&self.folder).is_ok());
    }
}

#[test]
fn field_12_a_cpu_quota_causes_no_handoffs() {
    throttled_by(|child| {
        let Some(group) = Cgroup::around(child) else {
            eprintln!("no cgroup can be made here, so signals stand in for its quota");
            return stop_and_continue(child);
        };
        group.set_quota(Some(MS)).unwrap();
        eventually(|| {
            thread::sleep(Cgroup::PERIOD);
            group.pauses() >= PAUSES
        });
    });
}

#[test]
fn field_12_being_stopped_causes_no_handoffs() {
    throttled_by(stop_and_continue);
}

#[test]
fn the_ps_follow_a_quota_that_changes_unless_set_by_hand() {
    if thread::available_parallelism().unwrap().get() == 1 || !Cgroup::can_be_made() {
        // Not through `eprintln`, which the test harness captures.
        let note = b"skipped: a change of quota takes two CPUs and the right to make a cgroup\n";
        return io::stderr().write_all(note).unwrap();
    }
    in_own_process(
        &[("UNSTALL_PROCS", ""), ("TOKIO_WORKER_THREADS", "")],
        || {
            let group = Cgroup::around(Pid::this()).unwrap();
            let mut builder = Executor::builder();
            builder.upkeep_interval(5 * MS);
            let [following, by_hand] = [(); 2].map(|()| builder.build().unwrap());
            by_hand.set_procs(3).unwrap();
            let unlimited = following.metrics().num_workers();
            let (one, two) = (Some(Cgroup::PERIOD), Some(2 * Cgroup::PERIOD));
            for (quota, procs) in [(one, 1), (two, 2), (one, 1), (None, unlimited)] {
                group.set_quota(quota).unwrap();
                eventually(|| {
                    for executor in [&following, &by_hand] {
                        executor.block_on(executor.spawn(async {})).unwrap();
                    }
                    following.metrics().num_workers() == procs
                });
                assert_eq!(by_hand.metrics().num_workers(), 3);
            }
        },
    );
}

#[test]
#[cfg_attr(unstall_asan, ignore = "the leak checker reads procfs at exit")]
fn a_quota_that_cannot_be_read_changes_nothing() {
    if thread::available_parallelism().unwrap().get() == 1 || !Cgroup::can_be_made() {
        let note = b"skipped: hiding a quota takes two CPUs and the right to make a cgroup\n";
        return io::stderr().write_all(note).unwrap();
    }
    in_own_process(
        &[("UNSTALL_PROCS", ""), ("TOKIO_WORKER_THREADS", "")],
        || {
            let group = Cgroup::around(Pid::this()).unwrap();
            group.set_quota(Some(Cgroup::PERIOD)).unwrap();
            let mut builder = Executor::builder();
            let executor = builder
                .upkeep_interval(MS)
                .on_reclaim(|| {})
                .build()
                .unwrap();
            let (root, empty) = (fs::File::open("/").unwrap(), tempfile::tempdir().unwrap());
            if std::os::unix::fs::chroot(empty.path()).is_err() {
                return eprintln!("skipped: this user may not chroot");
            }
            let reclaims = || executor.metrics().snapshot().reclaims;
            let before = reclaims();
            eventually(|| {
                executor.block_on(executor.spawn(async {})).unwrap();
                reclaims() >= before + 3
            });
            let procs = executor.metrics().num_workers();
            nix::unistd::fchdir(&root).unwrap();
            std::os::unix::fs::chroot(".").unwrap();
            assert_eq!(procs, 1);
        },
    );
}
