//! Free heap goes back to the kernel from every kind of thread, and no task waits for that.
#![cfg(all(target_env = "gnu", not(unstall_asan)))]

use std::hint::black_box;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::time::ClockId;
use unstall::time::sleep;
use unstall::{Builder, Executor};

use crate::common::{Count, HANG, eventually, in_own_process};
use crate::support::*;

const MS: Duration = Duration::from_millis(1);

/// A field of the process's status, in bytes.
fn status(field: &str) -> usize {
    let kibibytes = number_in("/proc/self/status", field).unwrap();
    kibibytes as usize * 1024
}

fn resident() -> usize {
    status("RssAnon:")
}

fn hurried(mut builder: Builder) -> Executor {
    builder.upkeep_interval(20 * MS).build().unwrap()
}

/// Fills `bytes` with blocks of `size`, and frees all but every `nth`.
fn fragment(bytes: usize, size: usize, nth: usize) -> Vec<Vec<u8>> {
    let blocks: Vec<_> = (0..bytes / size).map(|_| vec![1_u8; size]).collect();
    blocks.into_iter().step_by(nth).collect()
}

fn assert_intact(blocks: &[Vec<u8>]) {
    assert!(blocks.iter().all(|block| *block == vec![1; block.len()]));
}

/// Waits on another thread, so that the executor has nothing to poll.
async fn until_resident_is_below(limit: usize) {
    let (sender, shrunk) = unstall::sync::oneshot::channel();
    std::thread::spawn(move || {
        eventually(|| resident() < limit);
        sender.send(())
    });
    shrunk.await.unwrap();
}

/// How long `f` slept while other threads computed. Time spent waiting for a CPU does not count.
fn held_up_in(f: impl FnOnce()) -> Duration {
    let read = || {
        let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        let queued = schedstat.split(' ').nth(1).unwrap().parse().unwrap();
        let usage = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
        let cpu = Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap());
        let sleeps = usage.voluntary_context_switches();
        (Duration::from_nanos(queued), cpu, sleeps)
    };
    let (before, start) = (read(), Instant::now());
    f();
    let (wall, after) = (start.elapsed(), read());
    match after.2 > before.2 {
        true => (wall.saturating_sub(after.0 - before.0)).min(after.1 - before.1),
        false => Duration::ZERO,
    }
}

#[test]
fn field_20_no_task_waits_for_a_large_fragmented_heap_to_be_given_back() {
    const HEAP: usize = 512 << 20;
    const BLOCK: usize = 12 << 10;
    for case in ["block_on", "worker", "current thread"] {
        in_own_process(&[("UNSTALL_TEST_CASE", case)], || {
            let executor = hurried(match case {
                "current thread" => one_thread(),
                _ => one_proc().handoff(false).clone(),
            });
            // Their end asks for the scavenge, once the service is ready to be held up by it.
            let burst = (0..2000).map(|_| executor.spawn(std::future::pending::<()>()));
            let mut burst: Vec<_> = burst.collect();
            let given = (case == "block_on").then(|| fragment(HEAP, BLOCK, 1));
            let metrics = executor.metrics();
            let service = executor.spawn(async move {
                let cache = given.unwrap_or_else(|| fragment(HEAP, BLOCK, 1));
                // The scavenge for the growth of the heap must be over before there are holes.
                let (mut seen, mut quiet_polls) = (0, 0);
                while seen == 0 || quiet_polls < 200 {
                    sleep(MS).await;
                    let begun = metrics.snapshot().scavenges;
                    quiet_polls = if begun == seen { quiet_polls + 1 } else { 0 };
                    seen = begun;
                }
                let mut cache: Vec<_> = cache.into_iter().step_by(2).collect();
                let cpu = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
                let (start, mut longest) = (Instant::now(), Duration::ZERO);
                // Two of the three pages of each hole can go.
                while resident() > HEAP * 3 / 4 {
                    assert!(start.elapsed() < HANG);
                    burst
                        .drain(..burst.len().min(20))
                        .for_each(|task| task.abort());
                    // Growing a block takes the lock of the arena that it is from.
                    longest = longest.max(held_up_in(|| {
                        cache[0].shrink_to(0);
                        cache[0].reserve_exact(1);
                    }));
                    // Upkeep also runs on this thread, between polls.
                    let before = cpu();
                    sleep(MS).await;
                    longest = longest.max(cpu() - before);
                }
                assert_intact(&cache);
                longest
            });
            let longest = executor.block_on(service).unwrap();
            assert!(longest <= 5 * MS, "{longest:?}");
        });
    }
}

#[test]
fn holes_of_any_size_are_given_back_and_the_address_space_does_not_grow() {
    const HEAP: usize = 256 << 20;
    in_own_process(&[], || {
        let executor = hurried(one_thread());
        for nth in [128, 1000, 20_000, usize::MAX] {
            let before = resident();
            let kept = fragment(HEAP, 2048, nth);
            let (mapped, reclaims) = (status("VmData:"), executor.metrics().snapshot().reclaims);
            executor.block_on(async {
                until_resident_is_below(before + HEAP * 15 / 100).await;
                while executor.metrics().snapshot().reclaims == reclaims {
                    sleep(MS).await;
                }
            });
            assert_intact(&kept);
            assert!(status("VmData:") < mapped + HEAP / 8);
        }
    });
}

#[test]
fn a_sweep_does_not_poll_the_future_of_block_on() {
    in_own_process(&[], || {
        let executor = hurried(one_proc());
        let _kept = fragment(128 << 20, 2048, 1000);
        let mut shrunk = std::pin::pin!(until_resident_is_below(32 << 20));
        let mut polls = 0;
        executor.block_on(std::future::poll_fn(|cx| {
            polls += 1;
            shrunk.as_mut().poll(cx)
        }));
        assert_eq!(polls, 2);
    });
}

#[test]
fn blocking_threads_give_their_heaps_back_as_they_retire() {
    in_own_process(&[], || {
        let executor = hurried(one_proc().thread_keep_alive(50 * MS).clone());
        let running = Count::default();
        let jobs = [(); 4].map(|()| {
            let running = running.clone();
            executor.spawn_blocking(move || {
                let kept = fragment(64 << 20, 2048, 1000);
                running.add();
                running.wait_for(4);
                kept
            })
        });
        let kept = jobs.map(|job| executor.block_on(job).unwrap());
        eventually(|| resident() < 40 << 20);
        kept.iter().for_each(|kept| assert_intact(kept));
    });
}

#[test]
fn a_blocking_thread_that_stays_in_use_gives_its_heap_back() {
    in_own_process(&[], || {
        let mut builder = one_proc();
        builder.max_blocking_threads(1).thread_keep_alive(2 * HANG);
        let executor = hurried(builder);
        let burst = executor.spawn_blocking(|| fragment(128 << 20, 2048, 1000));
        let _kept = executor.block_on(burst).unwrap();
        eventually(|| {
            executor.block_on(executor.spawn_blocking(|| {})).unwrap();
            resident() < 32 << 20
        });
    });
}

#[test]
fn a_worker_that_is_never_idle_gives_its_heap_back() {
    in_own_process(&[], || {
        let executor = hurried(one_proc().handoff(false).clone());
        let built = Count::default();
        let done = built.clone();
        executor.spawn(async move {
            let _kept = fragment(128 << 20, 2048, 1000);
            done.add();
            loop {
                unstall::task::yield_now().await;
            }
        });
        built.wait_for(1);
        eventually(|| resident() < 32 << 20);
    });
}

#[test]
fn memory_comes_back_in_a_container() {
    in_container(|| {
        let _kept = fragment(128 << 20, 2048, 1000);
        hurried(one_proc()).block_on(until_resident_is_below(32 << 20));
    });
}

#[test]
fn the_heap_is_left_alone_near_a_limit_on_the_address_space() {
    in_own_process(&[], || {
        let executor = hurried(one_thread());
        let _kept = black_box(fragment(128 << 20, 2048, 1000));
        let limit = (status("VmSize:") + (48 << 20)) as _;
        setrlimit(Resource::RLIMIT_AS, limit, limit).unwrap();
        executor.block_on(async {
            while executor.metrics().snapshot().reclaims == 0 {
                sleep(MS).await;
            }
        });
        assert!(resident() > 120 << 20);
    });
}
