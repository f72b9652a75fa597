//! Strict mode fails a test that stalls, and only such a test.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use unstall::{Builder, Executor};

use crate::common::Count;
use crate::support::*;

fn strict(mut builder: Builder) -> Executor {
    builder
        .strict(THRESHOLD)
        .report_stalls(false)
        .build()
        .unwrap()
}

fn panic_of(f: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(f))
        .unwrap_err()
        .downcast()
        .unwrap()
}

#[test]
fn a_stall_fails_block_on_even_if_its_task_is_ignored() {
    for builder in [one_proc(), one_thread()] {
        let executor = strict(builder);
        let (_, line) = (executor.spawn(async { block() }), line!());
        let message = panic_of(|| executor.block_on(std::future::pending()));
        assert!(message.contains("strict mode allows 30ms"), "{message}");
        assert!(
            message.contains(&format!("{}:{line}", file!())),
            "{message}"
        );
    }
}

#[test]
fn a_stall_in_the_last_poll_of_block_on_fails_it() {
    let message = panic_of(|| strict(one_thread()).block_on(async { compute() }));
    assert!(message.contains("block_on computed for"), "{message}");
}

#[test]
fn a_stall_that_no_block_on_saw_fails_the_drop() {
    let (executor, started) = (strict(one_proc()), Count::default());
    let count = started.clone();
    executor.spawn(async move {
        count.add();
        block();
    });
    started.wait_for(1);
    assert!(panic_of(|| drop(executor)).contains("blocked"));
}

#[test]
fn a_poll_that_never_returns_fails_instead_of_hanging() {
    let (_release, stuck) = mpsc::channel::<()>();
    let message = panic_of(|| {
        let executor = strict(one_proc());
        let _ = executor.block_on(executor.spawn(async move { stuck.recv() }));
    });
    assert!(message.contains("is still blocked"), "{message}");
}

#[test]
fn waiting_properly_passes() {
    for builder in [one_proc(), one_thread()] {
        let answer = strict(builder).block_on(async {
            unstall::task::spawn_blocking(block).await.unwrap();
            unstall::spawn(unstall::time::sleep(STALL)).await.unwrap();
            42
        });
        assert_eq!(answer, 42);
    }
}
