//! Memory, idleness and following the CPUs, with upkeep's interval shortened.

use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use unstall::task;

use crate::common::{Count, entries, eventually, in_own_process};
use crate::support::*;

const INTERVAL: Duration = Duration::from_millis(20);

fn threads() -> impl Iterator<Item = std::fs::DirEntry> {
    std::fs::read_dir("/proc/self/task").unwrap().flatten()
}

#[cfg(all(target_env = "gnu", not(unstall_asan)))]
#[test]
fn a_burst_is_given_back_when_idle_and_under_light_load() {
    for case in ["idle", "light load", "current thread"] {
        in_own_process(
            &[
                ("UNSTALL_TEST_CASE", case),
                ("UNSTALL_UPKEEP_INTERVAL", "50ms"),
            ],
            || {
                let resident = || number_in("/proc/self/status", "RssAnon:").unwrap();
                let builder = if case == "current thread" {
                    one_thread()
                } else {
                    one_proc()
                };
                let executor = builder.build().unwrap();
                executor.block_on(async {
                    let before = resident();
                    let (open, gate) = unstall::sync::watch::channel(false);
                    let burst = unstall::spawn(async move {
                        let tasks: Vec<_> = (0..50_000)
                            .map(|index| {
                                let (mut gate, held) = (gate.clone(), vec![1_u8; 2048]);
                                unstall::spawn(async move {
                                    gate.changed().await.unwrap();
                                    if index % 1000 == 0 {
                                        std::future::pending::<()>().await;
                                    }
                                    drop(held);
                                })
                            })
                            .collect();
                        drop(tasks);
                        let peak = resident();
                        open.send(true).unwrap();
                        peak
                    });
                    let peak = burst.await.unwrap();
                    if case == "light load" {
                        unstall::spawn(async {
                            loop {
                                unstall::time::sleep(Duration::from_millis(5)).await;
                            }
                        });
                    }
                    let (sender, shrunk) = unstall::sync::oneshot::channel();
                    std::thread::spawn(move || {
                        eventually(|| resident() - before < (peak - before) * 15 / 100);
                        sender.send(())
                    });
                    shrunk.await.unwrap();
                });
            },
        );
    }
}

#[test]
fn a_reclaim_is_forced_under_steady_load_and_a_stuck_hook_delays_no_handoff() {
    let (calls, released) = (Count::default(), Count::default());
    let counts = (calls.clone(), released.clone());
    let mut builder = one_proc();
    builder
        .upkeep_interval(Duration::from_millis(2))
        .on_reclaim(move || {
            counts.0.add();
            counts.1.wait_for(1);
        });
    let executor = builder.build().unwrap();
    executor.spawn(async {
        loop {
            task::yield_now().await;
        }
    });
    calls.wait_for(1);
    let both = Count::default();
    for both in [both.clone(), both.clone()] {
        executor.spawn(async move { (both.add(), both.wait_for(2)) });
    }
    both.wait_for(2);
    assert_eq!(calls.get(), 1);
    released.add();
    calls.wait_for(4);
}

#[test]
fn upkeep_goes_on_while_every_poll_is_sent_aside() {
    let mut builder = one_proc();
    builder.upkeep_interval(INTERVAL).on_reclaim(|| {});
    let executor = builder.build().unwrap();
    executor.spawn(async {
        loop {
            std::thread::sleep(INTERVAL);
            task::yield_now().await;
        }
    });
    eventually(|| executor.metrics().snapshot().reclaims >= 3);
}

#[test]
fn an_idle_executor_goes_silent_and_upkeep_resumes_with_work() {
    for lines in ["off", "lines"] {
        in_own_process(&[("UNSTALL_STALLS", lines)], || {
            let executor = one_proc()
                .upkeep_interval(INTERVAL)
                .on_reclaim(|| {})
                .build()
                .unwrap();
            let switches = || {
                let ours = threads().filter(|thread| {
                    std::fs::read_to_string(thread.path().join("comm"))
                        .is_ok_and(|name| name.starts_with("unstall"))
                });
                let counts = ours.filter_map(|thread| {
                    number_in(thread.path().join("status"), "voluntary_ctxt_switches:")
                });
                counts.sum::<i64>()
            };
            for _ in 0..2 {
                let reclaims = executor.metrics().snapshot().reclaims;
                executor.spawn(async {});
                eventually(|| executor.metrics().snapshot().reclaims > reclaims);
                eventually(|| {
                    let before = switches();
                    std::thread::sleep(60 * INTERVAL);
                    switches() == before
                });
            }
        });
    }
}

#[test]
fn scavenging_can_be_turned_off() {
    let [on, off] = [true, false].map(|on| {
        one_proc()
            .scavenge(on)
            .upkeep_interval(INTERVAL)
            .on_reclaim(|| {})
            .build()
            .unwrap()
    });
    for turn in 0..3 {
        [&on, &off]
            .iter()
            .for_each(|executor| drop(executor.spawn(async {})));
        eventually(|| on.metrics().snapshot().reclaims > turn);
    }
    assert_eq!(off.metrics().snapshot().reclaims, 0);
}

#[test]
fn the_ps_follow_the_affinity_unless_set_by_hand() {
    in_own_process(
        &[("UNSTALL_PROCS", ""), ("TOKIO_WORKER_THREADS", "")],
        || {
            let all = sched_getaffinity(Pid::from_raw(0)).unwrap();
            let mut one = CpuSet::new();
            one.set((0..).find(|cpu| all.is_set(*cpu).unwrap()).unwrap())
                .unwrap();
            let threads_before = entries("/proc/self/task");
            let mut builder = unstall::Executor::builder();
            builder.upkeep_interval(INTERVAL);
            let [following, resized] = [(); 2].map(|()| builder.build().unwrap());
            let chosen = builder.procs(3).build().unwrap();
            resized.set_procs(5).unwrap();
            let cpus = following.metrics().num_workers();
            for (set, expected) in [(one, 1), (all, cpus)] {
                eventually(|| {
                    for thread in threads() {
                        let id = thread.file_name().to_str().unwrap().parse().unwrap();
                        // The thread may have exited.
                        let _ = sched_setaffinity(Pid::from_raw(id), &set);
                    }
                    [&following, &resized, &chosen]
                        .iter()
                        .for_each(|executor| drop(executor.spawn(async {})));
                    following.metrics().num_workers() == expected
                });
                assert_eq!(
                    [&resized, &chosen].map(|executor| executor.metrics().num_workers()),
                    [5, 3]
                );
            }
            drop((following, resized, chosen));
            eventually(|| entries("/proc/self/task") == threads_before);
        },
    );
}

/// Keeps `executor` in use until upkeep has finished a chore, which follows a look at the CPUs.
fn until_a_reclaim(executor: &unstall::Executor) {
    let before = executor.metrics().snapshot().reclaims;
    executor.block_on(async {
        while executor.metrics().snapshot().reclaims < before + 2 {
            unstall::time::sleep(Duration::from_millis(1)).await;
        }
    });
}

#[test]
fn the_ps_stay_if_they_are_not_to_follow_the_cpus() {
    in_own_process(
        &[("UNSTALL_PROCS", ""), ("TOKIO_WORKER_THREADS", "")],
        || {
            let mut builder = unstall::Executor::builder();
            builder.upkeep_interval(Duration::from_millis(1));
            let executor = builder
                .follow_cpus(false)
                .on_reclaim(|| {})
                .build()
                .unwrap();
            let procs = executor.metrics().num_workers();
            let mut one = CpuSet::new();
            one.set(nix::sched::sched_getcpu().unwrap()).unwrap();
            for thread in threads() {
                let id = thread.file_name().to_str().unwrap().parse().unwrap();
                let _ = sched_setaffinity(Pid::from_raw(id), &one);
            }
            until_a_reclaim(&executor);
            assert_eq!(executor.metrics().num_workers(), procs);
        },
    );
}

#[test]
#[cfg_attr(unstall_asan, ignore = "the leak checker starts a thread at exit")]
fn upkeep_starts_no_thread_and_survives_a_filter_that_comes_after_the_start() {
    for case in ["multi", "current thread"] {
        let variables = [
            ("UNSTALL_TEST_CASE", case),
            ("UNSTALL_PROCS", ""),
            ("UNSTALL_CHAOS", ""),
        ];
        in_own_process(&variables, || {
            let mut builder = match case {
                "multi" => unstall::Executor::builder(),
                _ => one_thread(),
            };
            let _enough_to_scavenge = std::hint::black_box(vec![1_u8; 8 << 20]);
            // Long enough for the filter to come before the first turn.
            let interval = 5 * INTERVAL;
            let executor = builder.upkeep_interval(interval).build().unwrap();
            if case == "multi" {
                crate::common::wait_until_idle(&executor);
            }
            forbid(&[libc::SYS_clone, libc::SYS_clone3, libc::SYS_openat]);
            executor.block_on(async {
                while executor.metrics().snapshot().reclaims == 0 {
                    unstall::time::sleep(10 * interval).await;
                }
            });
        });
    }
}

#[test]
fn field_27_the_reclaim_hook_and_deferred_destructors_run_between_the_thread_hooks() {
    thread_local!(static PREPARED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    in_own_process(&[], || {
        let (sender, calls) = std::sync::mpsc::channel();
        let in_hook = sender.clone();
        let executor = one_proc()
            .upkeep_interval(INTERVAL)
            .on_thread_start(|| PREPARED.set(true))
            .on_reclaim(move || _ = in_hook.send(("hook", PREPARED.get())))
            .build()
            .unwrap();
        let defer = move || {
            crossbeam_epoch::pin().defer(move || sender.send(("garbage", PREPARED.get())));
        };
        std::thread::spawn(defer).join().unwrap();
        executor.spawn(async {});
        let mut seen = [(); 2].map(|()| calls.recv_timeout(crate::common::HANG).unwrap());
        seen.sort_unstable();
        assert_eq!(seen, [("garbage", true), ("hook", true)]);
    });
}
