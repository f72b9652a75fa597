//! Threads and their hooks look like tokio's until something stalls, and again afterwards.

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use futures::future::join_all;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use unstall::task::{block_in_place, spawn_blocking, yield_now};
use unstall::time::sleep;
use unstall::{Builder, Executor, Handle, worker_index};

use crate::support::*;

const MS: Duration = Duration::from_millis(1);
const THIS_THREAD: Pid = Pid::from_raw(0);

/// Chaos mode stalls healthy polls on purpose, so these tests run where it is off.
fn without_chaos(body: impl FnOnce()) {
    in_own_process(&[("UNSTALL_CHAOS", "")], body);
}

fn builder(procs: usize) -> Builder {
    let mut builder = Executor::builder();
    builder.procs(procs);
    builder
}

/// Has `polls` polls block until they all run at once.
fn stall(executor: &Executor, polls: usize, meanwhile: fn()) {
    let inside = Count::default();
    let tasks = (0..polls).map(|_| {
        let inside = inside.clone();
        executor.spawn(async move {
            meanwhile();
            inside.add();
            inside.wait_for(polls);
        })
    });
    assert!(executor.block_on(join_all(tasks)).iter().all(Result::is_ok));
}

/// The workers and threads that poll some healthy tasks.
fn pollers(executor: &Executor) -> HashSet<(usize, ThreadId)> {
    let tasks = (0..16).map(|_| {
        executor.spawn(async {
            let mut seen = Vec::new();
            for _ in 0..10 {
                sleep(MS).await;
                seen.push((worker_index().unwrap(), thread::current().id()));
            }
            seen
        })
    });
    let seen = executor.block_on(join_all(tasks));
    seen.into_iter().flat_map(Result::unwrap).collect()
}

/// Runs `check` on new executors until one has had no handoff. A busy machine can stall any poll.
fn when_nothing_stalls<T>(builder: &Builder, run: impl Fn(&Executor) -> T) -> T {
    loop {
        let executor = builder.build().unwrap();
        let result = run(&executor);
        if executor.metrics().snapshot().handoffs() == 0 {
            return result;
        }
    }
}

#[test]
fn each_worker_has_one_thread_and_one_call_of_the_start_hook() {
    without_chaos(|| {
        for procs in [1, 2, 4] {
            let started = Arc::new(Mutex::new(Vec::new()));
            let log = Arc::clone(&started);
            let mut builder = builder(procs);
            builder.on_thread_start(move || log.lock().unwrap().push(Handle::current().id()));
            let (seen, id) = when_nothing_stalls(&builder, |executor| {
                (pollers(executor), executor.handle().id())
            });
            let workers: HashSet<_> = seen.iter().map(|(worker, _)| worker).collect();
            let threads: HashSet<_> = seen.iter().map(|(_, thread)| thread).collect();
            assert_eq!((workers.len(), threads.len()), (seen.len(), seen.len()));
            let started = started.lock().unwrap();
            assert_eq!(started.iter().filter(|of| **of == id).count(), procs);
        }
    });
}

#[test]
fn a_start_hook_may_wait_for_all_the_others() {
    without_chaos(|| {
        let all = Arc::new(Barrier::new(3));
        let (hook, first_three) = (Arc::clone(&all), AtomicUsize::new(0));
        let wait = move || {
            if first_three.fetch_add(1, SeqCst) < 2 {
                hook.wait();
            }
        };
        let executor = builder(2).on_thread_start(wait).build().unwrap();
        all.wait();
        wait_until_idle(&executor);
        let now = executor.metrics().snapshot();
        assert_eq!((now.threads, now.blocking_threads), (2, 0));
    });
}

#[test]
fn the_ps_go_back_to_their_threads_after_a_stall() {
    without_chaos(|| {
        for procs in [1, 2] {
            let (alive, first) = (
                Arc::new(AtomicUsize::new(0)),
                Arc::new(Mutex::new(Vec::new())),
            );
            let (up, down, log) = (Arc::clone(&alive), Arc::clone(&alive), Arc::clone(&first));
            let executor = builder(procs)
                .thread_keep_alive(MS)
                .on_thread_start(move || {
                    log.lock().unwrap().push(thread::current().id());
                    up.fetch_add(1, SeqCst);
                })
                .on_thread_stop(move || _ = down.fetch_sub(1, SeqCst))
                .build()
                .unwrap();
            wait_until_idle(&executor);
            stall(&executor, 8, || {});
            let first = first.lock().unwrap()[..procs].to_vec();
            eventually(|| alive.load(SeqCst) == procs);
            eventually(|| (pollers(&executor).iter()).all(|(_, thread)| first.contains(thread)));
        }
    });
}

#[test]
fn park_hooks_are_paired_on_each_thread_even_across_stalls() {
    thread_local!(static PARKED: Cell<bool> = const { Cell::new(false) });
    static UNPAIRED: AtomicUsize = AtomicUsize::new(0);
    fn expect(was: bool, now: bool) {
        UNPAIRED.fetch_add(usize::from(PARKED.replace(now) != was), SeqCst);
    }
    let executor = builder(2)
        .on_thread_park(|| expect(false, true))
        .on_thread_unpark(|| expect(true, false))
        .on_thread_stop(|| expect(false, false))
        .build()
        .unwrap();
    for _ in 0..10 {
        stall(&executor, 4, || expect(false, false));
        pollers(&executor);
    }
    drop(executor);
    assert_eq!(UNPAIRED.load(SeqCst), 0);
}

#[test]
fn a_slow_park_hook_keeps_its_p() {
    let (parks, release) = (Count::default(), Count::default());
    let (parked, released) = (parks.clone(), release.clone());
    let hook = move || (parked.add(), released.wait_for(1)).0;
    let executor = builder(1).on_thread_park(hook).build().unwrap();
    parks.wait_for(1);
    let task = executor.spawn(async {});
    // Sysmon fires this timer, so it has had its looks at the hook.
    executor.block_on(async { sleep(30 * MS).await });
    assert_eq!(
        (executor.metrics().snapshot().handoffs(), parks.get()),
        (0, 1)
    );
    release.add();
    executor.block_on(task).unwrap();
}

#[test]
fn field_27_tasks_are_dropped_on_threads_that_the_start_hook_prepared() {
    thread_local!(static PREPARED: Cell<bool> = const { Cell::new(false) });
    let executor = builder(2)
        .max_blocking_threads(1)
        .on_thread_start(|| PREPARED.set(true))
        .on_thread_stop(|| PREPARED.set(false))
        .build()
        .unwrap();
    let (dropped, prepared) = (Count::default(), Count::default());
    let guard = || {
        let (dropped, prepared) = (dropped.clone(), prepared.clone());
        OnDrop(move || (PREPARED.get().then(|| prepared.add()), dropped.add()).1)
    };
    for guard in [guard(), guard()] {
        executor.spawn(async move { (pending::<()>().await, guard).0 });
    }
    let (queued, all_dropped) = (guard(), dropped.clone());
    executor.spawn_blocking(move || all_dropped.wait_for(3));
    executor.spawn_blocking(move || drop(queued));
    drop(executor);
    assert_eq!(prepared.get(), 3);
}

#[test]
fn field_27_no_thread_takes_a_signal_that_the_start_hook_blocks() {
    /// The names of the threads that do not block `SIGTERM`.
    fn open_threads() -> BTreeSet<String> {
        let statuses = std::fs::read_dir("/proc/self/task").unwrap();
        let open = statuses.filter_map(|task| {
            let status = std::fs::read_to_string(task.ok()?.path().join("status")).ok()?;
            let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
            let blocked = u64::from_str_radix(field("SigBlk:\t")?, 16).ok()?;
            let is_open = blocked >> (Signal::SIGTERM as u64 - 1) & 1 == 0;
            is_open.then_some(field("Name:\t")?.to_owned())
        });
        open.filter(|name| name.starts_with("unstall")).collect()
    }
    in_own_process(&[], || {
        let was_open = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&was_open);
        let block = move || {
            let before = SigSet::thread_get_mask().unwrap();
            assert!(!before.contains(Signal::SIGUSR1));
            count.fetch_add(usize::from(!before.contains(Signal::SIGTERM)), SeqCst);
            SigSet::from(Signal::SIGTERM).thread_block().unwrap();
        };
        let executor = builder(1).on_thread_start(block).build().unwrap();
        stall(&executor, 4, || {
            let mask = SigSet::thread_get_mask().unwrap();
            assert!(mask.contains(Signal::SIGTERM) && !mask.contains(Signal::SIGUSR1));
        });
        assert_eq!(open_threads(), BTreeSet::new());
        // Later threads block it from their first instruction.
        assert_eq!(was_open.load(SeqCst), 1);
    });
}

#[test]
fn field_19_no_thread_inherits_a_tasks_affinity() {
    let all = sched_getaffinity(THIS_THREAD).unwrap();
    let mut one = CpuSet::new();
    one.set((0..).find(|cpu| all.is_set(*cpu).unwrap()).unwrap())
        .unwrap();
    let narrow = Count::default();
    let inherited = narrow.clone();
    let check = move || _ = (sched_getaffinity(THIS_THREAD) != Ok(all)).then(|| inherited.add());
    let executor = builder(2).on_thread_start(check).build().unwrap();
    let all_inside = Arc::new(unstall::sync::Barrier::new(8));
    let tasks = (0..8).map(|_| {
        let all_inside = Arc::clone(&all_inside);
        let pinned = move || {
            sched_setaffinity(THIS_THREAD, &one).unwrap();
            Handle::current().block_on(async {
                all_inside.wait().await;
                spawn_blocking(|| {}).await.unwrap();
            });
            sched_setaffinity(THIS_THREAD, &all).unwrap();
        };
        executor.spawn(async move { (block_in_place(pinned), yield_now().await) })
    });
    assert!(executor.block_on(join_all(tasks)).iter().all(Result::is_ok));
    drop(executor);
    assert_eq!(narrow.get(), 0);
}

#[test]
fn a_thread_retires_once_its_child_has_gone() {
    let stopped = Count::default();
    let on_stop = stopped.clone();
    let mut builder = builder(1);
    builder
        .handoff(false)
        .thread_keep_alive(MS)
        .on_thread_stop(move || on_stop.add());
    let executor = builder.build().unwrap();
    let (both, mut cat) = (Count::default(), std::process::Command::new("cat"));
    cat.stdin(std::process::Stdio::piped());
    let other = both.clone();
    executor.spawn_blocking(move || (other.add(), other.wait_for(2)));
    let parent = executor.spawn_blocking(move || (cat.spawn(), both.add(), both.wait_for(2)).0);
    let mut child = executor.block_on(parent).unwrap().unwrap();
    stopped.wait_for(1);
    assert_eq!(stopped.get(), 1);
    assert!(child.wait().unwrap().success());
    stopped.wait_for(2);
}

#[test]
fn the_name_function_runs_on_no_thread_of_ours() {
    let callers = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&callers);
    let name = move || {
        log.lock()
            .unwrap()
            .push(thread::current().name().map(String::from));
        String::from("mine")
    };
    let executor = builder(1).thread_name_fn(name).build().unwrap();
    stall(&executor, 4, || {
        assert_eq!(thread::current().name(), Some("mine"))
    });
    let test = thread::current().name().map(String::from);
    assert_eq!(*callers.lock().unwrap(), [test]);
}
