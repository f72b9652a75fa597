//! Task dumps, the deadlock report and the snapshot.

use std::future::pending;
use std::sync::mpsc;
use std::time::Duration;

use unstall::diagnostics::{TaskDump, TaskState};
use unstall::task::{self, Id, LocalSet};

use crate::common::{Count, HANG, eventually};
use crate::support::*;

fn state_of(dump: &TaskDump, id: Id) -> Option<TaskState> {
    let task = dump.tasks.iter().find(|task| task.id == id);
    task.map(|task| task.state)
}

#[test]
fn a_dump_has_tasks_in_every_state_and_loses_none() {
    let executor = one_proc()
        .handoff(false)
        .max_blocking_threads(1)
        .build()
        .unwrap();
    let (started, released) = (Count::default(), Count::default());
    let hold = || {
        let (started, released) = (started.clone(), released.clone());
        move || {
            started.add();
            released.wait_for(1);
        }
    };
    let named = task::Builder::new().name("patient");
    let (waiting, line) = (named.spawn_on(pending::<()>(), executor.handle()), line!());
    let (sender, children) = mpsc::channel();
    let hold_proc = hold();
    let running = executor.spawn(async move {
        sender
            .send([(); 4].map(|()| unstall::spawn(async {})))
            .unwrap();
        hold_proc();
    });
    let job = task::Builder::new()
        .name("job")
        .spawn_blocking_on(hold(), executor.handle())
        .unwrap();
    started.wait_for(2);
    let children = children.recv().unwrap();
    let (queued_job, outsider) = (executor.spawn_blocking(|| ()), executor.spawn(async {}));
    let dump = executor.handle().dump();
    released.add();
    let waiting = waiting.unwrap().id();
    let expected = [
        (waiting, TaskState::Waiting),
        (running.id(), TaskState::Running),
        (outsider.id(), TaskState::Queued),
        (job.id(), TaskState::Blocking),
        (queued_job.id(), TaskState::QueuedToBlock),
    ];
    for (id, state) in expected {
        assert_eq!(state_of(&dump, id), Some(state), "{dump}");
    }
    // The children stay in their worker's queue, where they can only be counted.
    assert_eq!((dump.tasks.len(), dump.unlisted), (5, 4), "{dump}");
    let text = dump.to_string();
    let patient = format!(
        "waiting: task {waiting} \"patient\", spawned at {}:{line}",
        file!()
    );
    assert!(
        text.contains(&patient) && text.contains("\"job\""),
        "{text}"
    );
    executor
        .block_on(futures::future::try_join_all(children))
        .unwrap();
}

#[test]
fn a_dump_has_local_tasks_until_they_end() {
    let executor = one_thread().build().unwrap();
    LocalSet::new().block_on(&executor, async {
        let local = task::Builder::new()
            .name("local")
            .spawn_local(pending::<()>())
            .unwrap();
        task::spawn_local(async {}).await.unwrap();
        let fresh = unstall::spawn(async {});
        let (id, dump) = (local.id(), executor.handle().dump());
        assert_eq!(state_of(&dump, id), Some(TaskState::Waiting));
        assert_eq!(state_of(&dump, fresh.id()), Some(TaskState::Queued));
        local.abort();
        local.await.unwrap_err();
        assert_eq!(state_of(&executor.handle().dump(), id), None);
    });
}

#[test]
fn dumping_a_busy_executor_through_its_shutdown_drops_each_task_once() {
    let executor = unstall::Executor::builder().procs(2).build().unwrap();
    let (handle, dropped) = (executor.handle().clone(), Count::default());
    for _ in 0..1000 {
        let guard = dropped.on_drop();
        executor.spawn(async move {
            let _guard = guard;
            loop {
                task::yield_now().await;
            }
        });
    }
    let dumps = Count::default();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while dropped.get() < 1000 {
                assert!(handle.dump().tasks.len() <= 1000);
                dumps.add();
            }
        });
        dumps.wait_for(20);
        drop(executor);
        dropped.wait_for(1000);
    });
}

#[test]
fn a_deadlock_is_reported_and_an_outside_thread_can_still_end_it() {
    for mut builder in [one_proc(), one_thread()] {
        let (reports, reported) = mpsc::channel();
        let executor = builder
            .on_deadlock(move |dump| drop(reports.send(dump.clone())))
            .build()
            .unwrap();
        let (sender, receiver) = unstall::sync::oneshot::channel();
        let task = executor.spawn(receiver);
        let id = task.id();
        std::thread::spawn(move || sender.send(reported.recv_timeout(HANG).unwrap()));
        let dump = executor.block_on(task).unwrap().unwrap();
        assert_eq!(state_of(&dump, id), Some(TaskState::Waiting));
    }
}

#[test]
fn waiting_for_a_timer_a_socket_a_job_or_a_stalled_task_is_no_deadlock() {
    const LONG: Duration = Duration::from_millis(2600);
    let waits: [fn(&unstall::Executor); 5] = [
        |executor| executor.block_on(async { unstall::time::sleep(LONG).await }),
        |executor| {
            executor
                .block_on(executor.spawn_blocking(|| std::thread::sleep(LONG)))
                .unwrap()
        },
        |executor| {
            executor
                .block_on(executor.spawn(async { std::thread::sleep(LONG) }))
                .unwrap()
        },
        |executor| {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
            ours.set_nonblocking(true).unwrap();
            std::thread::spawn(move || (std::thread::sleep(LONG), theirs).0);
            executor
                .block_on(async { unstall::net::UnixStream::from_std(ours)?.readable().await })
                .unwrap();
        },
        |_nobody_waits| std::thread::sleep(LONG),
    ];
    let reports = Count::default();
    std::thread::scope(|scope| {
        for wait in waits {
            let reports = reports.clone();
            scope.spawn(move || {
                wait(
                    &one_proc()
                        .on_deadlock(move |_| reports.add())
                        .build()
                        .unwrap(),
                )
            });
        }
    });
    assert_eq!(reports.get(), 0);
}

#[test]
fn field_09_a_full_pool_holds_its_limit_and_shows_it_while_io_and_timers_go_on() {
    use unstall::io::{AsyncReadExt, AsyncWriteExt};
    // Threads for handoffs come from the same pool, and would be counted.
    let executor = one_proc()
        .handoff(false)
        .max_blocking_threads(4)
        .build()
        .unwrap();
    let (started, nested) = (Count::default(), Count::default());
    let (give_up, given_up) = unstall::sync::watch::channel(false);
    for _ in 0..4 {
        let (started, nested, mut given_up) = (started.clone(), nested.clone(), given_up.clone());
        executor.spawn_blocking(move || {
            started.add();
            started.wait_for(4);
            let job = task::spawn_blocking(move || nested.add());
            let either = futures::future::select(job, Box::pin(given_up.changed()));
            drop(unstall::Handle::current().block_on(either));
        });
    }
    let snapshot = || executor.metrics().snapshot();
    // Until then the four that are queued may be the outer jobs.
    started.wait_for(4);
    eventually(|| snapshot().queued_blocking_jobs == 4);
    let echo = executor.spawn(async {
        let (mut left, mut right) = unstall::net::UnixStream::pair().unwrap();
        unstall::spawn(async move {
            unstall::time::sleep(Duration::from_millis(5)).await;
            left.write_u8(7).await
        });
        right.read_u8().await.unwrap()
    });
    assert_eq!(executor.block_on(echo).unwrap(), 7);
    let full = snapshot();
    assert_eq!((full.blocking_threads, full.idle_blocking_threads), (4, 0));
    assert_eq!((full.queued_blocking_jobs, nested.get()), (4, 0));
    give_up.send(true).unwrap();
    nested.wait_for(4);
}

#[test]
fn the_snapshot_counts_polls_and_batches_and_samples_delays() {
    for mut builder in [one_proc(), one_thread()] {
        let executor = builder.handoff(false).build().unwrap();
        let task = executor.spawn(async {
            // Enough to be sampled, all queued behind this poll.
            let tasks: Vec<_> = (0..3000).map(|_| unstall::spawn(async {})).collect();
            block();
            futures::future::try_join_all(tasks).await.unwrap();
            unstall::time::sleep(STALL).await;
        });
        executor.block_on(task).unwrap();
        let snapshot = executor.metrics().snapshot();
        assert!(
            snapshot.polls > 3000 && snapshot.handoffs() == 0,
            "{snapshot:?}"
        );
        assert_eq!(snapshot.wakeups, 1);
        assert!(snapshot.batch_sizes.sum() <= 1);
        let delays = &snapshot.scheduling_delay;
        let slow = delays
            .buckets()
            .filter(|(bound, _)| u128::from(*bound) >= STALL.as_micros());
        assert!(slow.map(|(_, count)| count).sum::<u64>() >= 2, "{delays:?}");
        assert!(delays.count() < 30, "{delays:?}");
    }
}
