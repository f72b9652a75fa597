//! One bad task does not stall the rest. Each offender here ends only once a neighbour has run.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use unstall::time::{interval, sleep};
use unstall::{Executor, Handle, spawn};

use crate::health::health_server;
use crate::support::*;

const MS: Duration = Duration::from_millis(1);

fn spin_until(stop: &AtomicBool) {
    while !stop.load(Relaxed) {}
}

#[test]
fn field_01_a_timer_wakes_a_blocker_on_an_idle_executor() {
    for procs in [1, 2, 4] {
        let executor = with_procs(procs);
        let check_health = health_server(&executor);
        let (blocked, ticks, release) = (Count::default(), Count::default(), Count::default());
        let ticked = ticks.clone();
        executor.spawn(async move {
            let mut ticker = interval(10 * MS);
            loop {
                ticker.tick().await;
                ticked.add();
            }
        });
        // One at a time, so that each comes when nothing else is going on.
        for count in 1..=procs + 2 {
            let (now_blocked, release) = (blocked.clone(), release.clone());
            executor.spawn(async move {
                sleep(25 * MS).await;
                now_blocked.add();
                release.wait_for(1);
            });
            blocked.wait_for(count);
            ticks.wait_for(ticks.get() + 2);
            check_health();
        }
        release.add();
    }
}

#[test]
fn field_02_a_health_check_beside_a_child_process_and_a_tight_loop() {
    let executor = with_procs(1);
    let check_health = health_server(&executor);
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let (stdin, started) = (child.stdin.take(), Count::default());
    let stop = Arc::new(AtomicBool::new(false));
    let (waiting, looping, stopped) = (started.clone(), started.clone(), Arc::clone(&stop));
    let waiter = executor.spawn(async move { (waiting.add(), child.wait().unwrap()).1 });
    executor.spawn(async move { (looping.add(), spin_until(&stopped)) });
    let _stop = OnDrop(|| stop.store(true, Relaxed));
    started.wait_for(2);
    check_health();
    drop(stdin);
    assert!(executor.block_on(waiter).unwrap().success());
}

#[test]
fn field_03_a_task_blocks_on_one_that_it_spawned_or_woke() {
    for procs in [1, 4] {
        let executor = with_procs(procs);
        wait_until_idle(&executor);
        let task = executor.spawn(async {
            let (sender, receiver) = std::sync::mpsc::channel();
            let (wake, woken) = unstall::sync::oneshot::channel();
            spawn(async move {
                sender.send("spawned").unwrap();
                woken.await.unwrap();
                sender.send("woken").unwrap();
            });
            assert_eq!(receiver.recv_timeout(HANG), Ok("spawned"));
            sleep(MS).await;
            wake.send(()).unwrap();
            assert_eq!(receiver.recv_timeout(HANG), Ok("woken"));
        });
        executor.block_on(task).unwrap();
    }
}

#[test]
fn field_04_timers_of_a_blocked_worker_fire() {
    for procs in [1, 2] {
        let executor = with_procs(procs);
        let task = executor.spawn(async {
            let fired = Count::default();
            for millis in 1..=20 {
                // Made here, so that it is in this P's timer queue.
                let (timer, fired) = (sleep(millis * MS), fired.clone());
                spawn(async move { (timer.await, fired.add()) });
            }
            unstall::task::yield_now().await;
            fired.wait_for(20);
        });
        executor.block_on(task).unwrap();
    }
}

#[test]
fn field_05_more_nested_block_ons_than_ps() {
    let executor = with_procs(2);
    let all_inside = Arc::new(unstall::sync::Barrier::new(50));
    let tasks = (0..50).map(|number| {
        let all_inside = Arc::clone(&all_inside);
        executor.spawn(async move {
            Handle::current().block_on(async {
                all_inside.wait().await;
                sleep(MS).await;
                spawn(async move { number }).await.unwrap()
            })
        })
    });
    let numbers = executor
        .block_on(join_all(tasks))
        .into_iter()
        .map(Result::unwrap);
    assert!(numbers.eq(0..50));
}

#[test]
fn field_05_nested_block_ons_at_the_cap_do_not_deadlock() {
    let executor = Executor::builder()
        .procs(1)
        .max_blocked_threads(1)
        .build()
        .unwrap();
    let all_inside = Arc::new(unstall::sync::Barrier::new(4));
    let tasks = (0..4).map(|_| {
        let all_inside = Arc::clone(&all_inside);
        executor.spawn(async move { Handle::current().block_on(all_inside.wait()).is_leader() })
    });
    let results = executor.block_on(join_all(tasks));
    assert_eq!(
        results
            .into_iter()
            .filter(|leader| *leader.as_ref().unwrap())
            .count(),
        1
    );
}

#[test]
fn field_05_a_current_thread_executor_refuses_clearly() {
    let executor = current_thread();
    let task = executor.spawn(async { Handle::current().block_on(async {}) });
    let message = executor.block_on(task).unwrap_err().to_string();
    assert!(
        message.contains("driving a current-thread executor"),
        "{message}"
    );
}

#[test]
fn field_07_ten_thousand_sleepers_finish_with_threads_at_the_cap() {
    const AT_ONCE: usize = 512;
    let executor = with_procs(2);
    let (peak, started) = (Arc::new(Peak::default()), Count::default());
    let gate = Arc::new(std::sync::RwLock::new(()));
    let closed = gate.write().unwrap();
    let tasks: Vec<_> = (0..10_000)
        .map(|_| {
            let (peak, started, gate) = (Arc::clone(&peak), started.clone(), Arc::clone(&gate));
            executor.spawn(async move {
                peak.during(|| {
                    started.add();
                    drop(gate.read());
                    std::thread::sleep(MS / 10);
                });
            })
        })
        .collect();
    started.wait_for(AT_ONCE);
    drop(closed);
    assert!(executor.block_on(join_all(tasks)).iter().all(Result::is_ok));
    // Each worker may be blocked too. A thread that is slow to wake can be taken for a long poll, which has its own allowance.
    assert!(
        (AT_ONCE..=AT_ONCE + 6).contains(&peak.get()),
        "{}",
        peak.get()
    );
}

#[test]
fn field_08_many_cpu_bound_tasks_get_few_threads() {
    let executor = with_procs(2);
    let peak = Arc::new(Peak::default());
    let tasks = (0..100).map(|_| {
        let peak = Arc::clone(&peak);
        executor.spawn(async move {
            peak.during(|| {
                let start = std::time::Instant::now();
                while start.elapsed() < 5 * MS {}
            });
        })
    });
    assert!(executor.block_on(join_all(tasks)).iter().all(Result::is_ok));
    let snapshot = executor.metrics().snapshot();
    // On a busy machine a page fault can put a thread to sleep, and that is not a long poll.
    let allowed = 2 + 2 * 2 + snapshot.handoffs_blocked as usize;
    assert!(peak.get() <= allowed, "{} polls at once", peak.get());
}

#[test]
fn field_11_a_child_outlives_the_idleness_of_its_parent_thread() {
    fn start_child() -> std::process::Child {
        let mut command = Command::new("cat");
        let die_with_parent = || {
            // SAFETY: the call takes no pointer.
            unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
            Ok(())
        };
        // SAFETY: `prctl` is async-signal-safe.
        unsafe { command.pre_exec(die_with_parent) };
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }
    let stopped = Count::default();
    let on_stop = stopped.clone();
    let mut builder = Executor::builder();
    builder
        .procs(1)
        .thread_keep_alive(MS)
        .on_thread_stop(move || on_stop.add());
    let executor = builder.build().unwrap();
    // Sixteen threads at once, of which half start a child.
    let inside = Count::default();
    let tasks: Vec<_> = (0..16)
        .map(|number| {
            let inside = inside.clone();
            let job = move || {
                inside.add();
                inside.wait_for(16);
                (number % 2 == 0).then(start_child)
            };
            match number < 8 {
                true => executor.spawn_blocking(job),
                false => executor.spawn(async move { job() }),
            }
        })
        .collect();
    let children = executor.block_on(join_all(tasks));
    // Every childless pool thread retires, and all but the few workers that are kept.
    stopped.wait_for(4 + 1);
    for mut child in children.into_iter().filter_map(Result::unwrap) {
        child.stdin.take().unwrap().write_all(b"alive").unwrap();
        let mut reply = String::new();
        child
            .stdout
            .take()
            .unwrap()
            .read_to_string(&mut reply)
            .unwrap();
        assert_eq!((&*reply, child.wait().unwrap().success()), ("alive", true));
    }
}

#[test]
fn an_offender_is_sent_aside_and_then_forgiven() {
    let executor = with_procs(1);
    let metrics = executor.metrics();
    let task = executor.spawn(async move {
        let ran = Count::default();
        let other = ran.clone();
        spawn(async move { other.add() });
        ran.wait_for(1);
        // It goes aside only if a thread is idle.
        eventually(|| metrics.snapshot().idle_blocking_threads > 0);
        unstall::task::yield_now().await;
        assert!(metrics.snapshot().polls_aside >= 1);
        let mut before = 0;
        while std::mem::replace(&mut before, metrics.snapshot().polls_aside) != before {
            unstall::task::yield_now().await;
        }
    });
    executor.block_on(task).unwrap();
}

#[test]
fn without_handoff_one_p_polls_one_task_at_a_time() {
    let executor = Executor::builder().procs(1).handoff(false).build().unwrap();
    let peak = Arc::new(Peak::default());
    let tasks = (0..5).map(|_| {
        let peak = Arc::clone(&peak);
        executor.spawn(async move { peak.during(|| std::thread::sleep(15 * MS)) })
    });
    executor.block_on(join_all(tasks));
    assert_eq!(peak.get(), 1);
}

#[test]
fn threads_of_removed_ps_are_retired() {
    let executor = Executor::builder()
        .procs(16)
        .thread_keep_alive(MS)
        .build()
        .unwrap();
    wait_until_idle(&executor);
    executor.set_procs(1).unwrap();
    eventually(|| executor.metrics().snapshot().threads <= 2);
}

#[test]
fn threads_are_reused_and_then_retired() {
    let (started, stopped) = (Count::default(), Count::default());
    let (on_start, on_stop) = (started.clone(), stopped.clone());
    let mut builder = Executor::builder();
    builder
        .procs(1)
        .on_thread_start(move || on_start.add())
        .on_thread_stop(move || on_stop.add());
    let burst = |executor: &Executor| {
        let inside = Count::default();
        let tasks = (0..10).map(|_| {
            let inside = inside.clone();
            executor.spawn(async move { (inside.add(), inside.wait_for(10)) })
        });
        executor.block_on(join_all(tasks));
    };
    let executor = builder.thread_keep_alive(HANG).build().unwrap();
    (0..10).for_each(|_| burst(&executor));
    drop(executor);
    assert!(
        started.get() < 30,
        "{} threads for ten bursts of ten",
        started.get()
    );

    let executor = builder.thread_keep_alive(MS).build().unwrap();
    burst(&executor);
    eventually(|| started.get() - stopped.get() == 1);
}
