//! Which polls get a record, and what it says.

use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use unstall::diagnostics::{Response, StallKind};
use unstall::task::{self, LocalSet};

use crate::common::{Count, OnDrop, entries, eventually, in_own_process};
use crate::support::*;

#[test]
fn a_record_names_the_task_and_what_was_done() {
    let (executor, records) = Records::of(&mut one_proc());
    let sleeper = async {
        // Only a handoff lets the other task run.
        let (sender, receiver) = mpsc::channel();
        unstall::spawn(async move { sender.send(()) });
        receiver.recv().unwrap();
        block();
    };
    let named = task::Builder::new().name("orders");
    let (task, line) = (named.spawn_on(sleeper, executor.handle()), line!());
    let id = task.unwrap().id();
    let stall = std::iter::repeat_with(|| records.next())
        .find(|stall| stall.finished)
        .unwrap();
    assert_eq!(
        (stall.task, stall.name.as_deref()),
        (Some(id), Some("orders"))
    );
    assert_eq!(
        (stall.spawned_at.file(), stall.spawned_at.line()),
        (file!(), line)
    );
    assert_eq!(
        (stall.kind, stall.response),
        (StallKind::Blocked, Response::HandedOff)
    );
    assert!(stall.wall >= STALL && stall.cpu < STALL / 2, "{stall}");
    assert_eq!(stall.executor, executor.handle().id());
    assert!(stall.stack.is_empty());
    assert_eq!(executor.metrics().snapshot().stalls, 1);
}

#[test]
fn computing_is_told_from_blocking() {
    let (executor, records) = Records::of(&mut one_proc());
    executor
        .block_on(executor.spawn(async { compute() }))
        .unwrap();
    drop(executor);
    let [stall] = &records.finished()[..] else {
        panic!("not one stall")
    };
    assert_eq!(stall.kind, StallKind::Long);
    assert!(stall.cpu >= STALL / 2 && stall.cpu <= stall.wall, "{stall}");
}

#[test]
fn a_poll_at_the_cap_says_so() {
    let (executor, records) = Records::of(one_proc().max_blocked_threads(0));
    let (release, stuck) = mpsc::channel::<()>();
    let task = executor.spawn(async move { (block(), stuck.recv()) });
    eventually(|| executor.metrics().snapshot().polls > 0);
    // Sysmon does not look at a poll that holds nothing up.
    executor.spawn(async {});
    eventually(|| executor.metrics().snapshot().cap_hits > 0);
    drop(release);
    executor.block_on(task).unwrap().1.unwrap_err();
    drop(executor);
    assert_eq!(records.finished()[0].response, Response::AtCap);
}

#[test]
fn polls_sent_aside_are_recorded() {
    let (executor, records) = Records::of(&mut one_proc());
    let metrics = executor.metrics();
    let task = executor.spawn(async move {
        let mut polls = 0;
        while polls == 0 || metrics.snapshot().polls_aside == 0 {
            block();
            polls += 1;
            task::yield_now().await;
        }
        block();
        polls + 1
    });
    let polls = executor.block_on(task).unwrap();
    drop(executor);
    let stalls = records.finished();
    assert_eq!(stalls.len(), polls);
    assert_eq!(stalls[polls - 1].response, Response::NoProc);
}

#[test]
fn field_16_a_local_task_that_blocks_is_reported_once() {
    for mut builder in [one_proc(), one_thread()] {
        let (executor, records) = Records::of(&mut builder);
        let (set, here) = (LocalSet::new(), Rc::new(std::thread::current().id()));
        let task = set.spawn_local(async move {
            block();
            assert_eq!(*here, std::thread::current().id());
        });
        let id = task.id();
        set.block_on(&executor, task).unwrap();
        drop(executor);
        let [stall] = &records.finished()[..] else {
            panic!("not one stall")
        };
        assert_eq!((stall.task, stall.response), (Some(id), Response::Pinned));
    }
}

#[test]
fn the_future_of_block_on_is_recorded() {
    for (mut builder, response) in [
        (one_proc(), Response::NoProc),
        (one_thread(), Response::Pinned),
    ] {
        let (executor, records) = Records::of(&mut builder);
        let ((), line) = (executor.block_on(async { block() }), line!());
        drop(executor);
        let [stall] = &records.finished()[..] else {
            panic!("not one stall")
        };
        assert_eq!((stall.task, stall.spawned_at.line()), (None, line));
        assert_eq!(stall.response, response);
    }
}

#[test]
fn a_destructor_that_blocks_on_abort_is_recorded() {
    let (executor, records) = Records::of(&mut one_thread());
    let slow = OnDrop(block);
    let task = executor.spawn(async move { drop(slow) });
    let id = task.id();
    task.abort();
    assert!(executor.block_on(task).unwrap_err().is_cancelled());
    drop(executor);
    assert_eq!(records.finished()[0].task, Some(id));
}

#[test]
fn declared_blocking_and_waiting_are_no_stalls() {
    let (executor, records) = Records::of(&mut one_proc());
    let task = executor.spawn(async {
        let handle = unstall::Handle::current();
        task::block_in_place(block);
        task::block_in_place(|| handle.block_on(async { block() }));
        task::spawn_blocking(block).await.unwrap();
        handle.block_on(unstall::time::sleep(STALL));
        let (sender, receiver) = unstall::sync::oneshot::channel();
        task::spawn_blocking(move || {
            block();
            sender.send(())
        });
        receiver.blocking_recv().unwrap();
        unstall::time::sleep(STALL).await;
    });
    executor.block_on(task).unwrap();
    drop(executor);
    assert_eq!(records.finished().len(), 0);
}

#[test]
fn field_15_a_poll_that_never_returns_is_reported_while_stuck() {
    for mut builder in [one_proc(), one_thread()] {
        let (executor, records) = Records::of(builder.stall_lines(true));
        let (release, stuck) = mpsc::channel::<()>();
        let (task, line) = (executor.spawn(async move { stuck.recv() }), line!());
        let id = task.id();
        std::thread::scope(|scope| {
            scope.spawn(|| executor.block_on(task));
            let stall = records.next();
            drop(release);
            assert_eq!((stall.task, stall.finished), (Some(id), false));
            assert_eq!(stall.line().unwrap().line, Some(line));
        });
        drop(executor);
        assert_eq!(records.finished().len(), 1);
    }
}

#[test]
fn a_stuck_callback_delays_no_handoff_and_a_panicking_one_loses_nothing() {
    let (entered, released) = (Count::default(), Count::default());
    let counts = (entered.clone(), released.clone());
    let mut builder = one_proc();
    builder.stall_threshold(THRESHOLD).on_stall(move |stall| {
        if stall.finished {
            counts.0.add();
            counts.1.wait_for(1);
            std::panic::resume_unwind(Box::new(()));
        }
    });
    let executor = builder.build().unwrap();
    executor
        .block_on(executor.spawn(async { block() }))
        .unwrap();
    entered.wait_for(1);
    let both = Count::default();
    let tasks = [both.clone(), both].map(|both| {
        executor.spawn(async move {
            both.add();
            both.wait_for(2);
            block();
        })
    });
    executor
        .block_on(futures::future::try_join_all(tasks))
        .unwrap();
    released.add();
    drop(executor);
    assert_eq!(entered.get(), 3);
}

#[test]
fn every_report_together_leaves_no_thread_or_descriptor() {
    in_own_process(&[], || {
        let folder = tempfile::tempdir().unwrap();
        let census = || ["/proc/self/task", "/proc/self/fd"].map(entries);
        let before = census();
        for mut builder in [one_proc(), one_thread()] {
            builder
                .stall_lines(true)
                .on_deadlock(|_| {})
                .schedtrace(Duration::from_secs(60));
            builder.timeline(folder.path().join("trace.json"));
            let (executor, records) = Records::of(&mut builder);
            executor
                .block_on(executor.spawn(async { block() }))
                .unwrap();
            drop(executor);
            assert_eq!(records.finished().len(), 1);
        }
        eventually(|| census() == before);
    });
}

#[cfg(feature = "tracing")]
#[test]
fn stalls_become_tracing_events() {
    let mut program = Program::start(&[("UNSTALL_STALLS", "tracing")], || {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .init();
        let executor = one_proc().build().unwrap();
        let task = task::Builder::new()
            .name("orders")
            .spawn_on(async { block() }, executor.handle());
        executor.block_on(task.unwrap()).unwrap();
    });
    let line = program.line_with("task_name=\"orders\"");
    assert!(
        line.contains("WARN unstall") && line.contains("kind=blocked"),
        "{line}"
    );
    assert!(
        !program
            .succeed()
            .lines()
            .any(|line| line.starts_with("unstall: "))
    );
}
