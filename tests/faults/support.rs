//! A child process for each fault, and a workout that must survive it.

use std::hint::spin_loop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use nix::unistd::{Uid, alarm, setuid};
use unstall::Executor;
use unstall::io::{AsyncReadExt, AsyncWriteExt};
use unstall::net::UnixStream;
use unstall::task::JoinHandle;

use crate::common::{Count, HANG, in_own_process};

pub const MS: Duration = Duration::from_millis(1);

/// Runs the calling test's `body` in a process of its own, which dies if it hangs.
pub fn alone(body: impl FnOnce()) {
    in_own_process(&[], || {
        alarm::set(4 * HANG.as_secs() as u32);
        body();
    });
}

pub fn give_up_root() {
    // It fails if we are not root, or only root of a namespace. Neither has privileges to lose.
    let _ = setuid(Uid::from_raw(65534));
}

pub fn join<T>(executor: &Executor, tasks: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    let joined = executor.block_on(futures::future::try_join_all(tasks));
    joined.unwrap()
}

/// Polls that block until they are released.
#[derive(Default)]
pub struct Blockers {
    pub entered: Count,
    released: Count,
    tasks: Vec<JoinHandle<()>>,
}

impl Blockers {
    pub fn start(executor: &Executor, count: usize) -> Self {
        let mut blockers = Self::default();
        for _ in 0..count {
            let (entered, released) = (blockers.entered.clone(), blockers.released.clone());
            blockers.tasks.push(executor.spawn(async move {
                entered.add();
                released.wait_for(1);
            }));
        }
        blockers
    }

    pub fn finish(self, executor: &Executor) {
        self.released.add();
        join(executor, self.tasks);
    }
}

/// Timers, which must not be early, and a blocking job.
pub fn keep_time(executor: &Executor) {
    let task = executor.spawn(async {
        for _ in 0..5 {
            let start = Instant::now();
            unstall::time::sleep(MS).await;
            assert!(start.elapsed() >= MS);
        }
        unstall::task::spawn_blocking(|| 7).await.unwrap()
    });
    assert_eq!(join(executor, [task]), [7]);
}

/// More bytes than a socket holds.
fn transfer(executor: &Executor) {
    let _entered = executor.enter();
    let (mut near, mut far) = UnixStream::pair().unwrap();
    let sent: Arc<[u8]> = (0..500_000).map(|index| (index % 251) as u8).collect();
    let expected = Arc::clone(&sent);
    let writer = executor.spawn(async move { near.write_all(&sent).await.unwrap() });
    let reader = executor.spawn(async move {
        let mut received = Vec::new();
        far.read_to_end(&mut received).await.unwrap();
        assert!(*received == *expected);
    });
    join(executor, [writer, reader]);
}

/// Runs `work` while more polls than there are Ps are blocked, and then while every P computes.
pub fn beside_stalls(executor: &Executor, work: impl Fn(&Executor)) {
    if executor.metrics().snapshot().blocking_threads == 0 {
        // Its thread shows that a filter which came after the build allows new ones.
        join(executor, [executor.spawn_blocking(|| {})]);
    }
    let procs = executor.metrics().num_workers();
    let blockers = Blockers::start(executor, procs + 2);
    blockers.entered.wait_for(procs + 2);
    work(executor);
    blockers.finish(executor);

    let (entered, stop) = (Count::default(), Arc::new(AtomicBool::new(false)));
    let compute = |_| {
        let (entered, stop) = (entered.clone(), Arc::clone(&stop));
        executor.spawn(async move {
            entered.add();
            while !stop.load(Relaxed) {
                spin_loop();
            }
        })
    };
    let loops: Vec<_> = (0..procs).map(compute).collect();
    entered.wait_for(procs);
    work(executor);
    stop.store(true, Relaxed);
    join(executor, loops);
}

/// Uses every part of a multi-threaded executor, and sees it come to rest.
pub fn work_out(executor: &Executor) {
    beside_stalls(executor, |executor| {
        keep_time(executor);
        transfer(executor);
    });
    assert_no_spinning();
}

/// The process uses under half a CPU while this thread sleeps. Load can only make it less.
pub fn assert_no_spinning() {
    if std::env::var_os("UNSTALL_CHAOS").is_some() {
        // Sysmon then ticks as fast as it can.
        return;
    }
    let cpu = || Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap());
    let (start, before) = (Instant::now(), cpu());
    thread::sleep(100 * MS);
    let used = cpu() - before;
    assert!(used < start.elapsed() / 2, "it spun for {used:?}");
}
