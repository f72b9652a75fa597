//! What the threads of diagnostics may run, and the end of the process.

use std::cell::Cell;
use std::sync::mpsc;

use crate::common::{Count, HANG, eventually, in_own_process};
use crate::support::*;

#[test]
fn field_27_a_callback_runs_between_the_thread_hooks() {
    thread_local! {
        static PREPARED: Cell<bool> = const { Cell::new(false) };
        static CALLED: Cell<bool> = const { Cell::new(false) };
    }
    let (sender, calls) = mpsc::channel();
    let (starts, stops_after_a_call) = (Count::default(), Count::default());
    let counts = (starts.clone(), stops_after_a_call.clone());
    let executor = one_thread()
        .stall_threshold(THRESHOLD)
        .on_thread_start(move || {
            PREPARED.set(true);
            counts.0.add();
        })
        .on_thread_stop(move || _ = CALLED.get().then(|| counts.1.add()))
        .on_stall(move |_| {
            CALLED.set(true);
            let _ = sender.send(PREPARED.get());
        })
        .build()
        .unwrap();
    assert_eq!(starts.get(), 0);
    executor.block_on(async { block() });
    assert_eq!(calls.recv_timeout(HANG), Ok(true));
    drop(executor);
    assert_eq!((starts.get(), stops_after_a_call.get()), (1, 1));
}

#[test]
fn field_27_the_reporter_and_the_watchdog_take_no_signal() {
    in_own_process(&[], || {
        let _executor = one_thread().report_stalls(true).build().unwrap();
        let mask_of = |name: &str| {
            let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
            let status = threads
                .filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok())
                .find(|status| status.contains(name))?;
            let mask = status.split_once("SigBlk:\t")?.1.lines().next()?;
            u64::from_str_radix(mask, 16).ok()
        };
        for name in ["unstall-report", "unstall-watch"] {
            eventually(|| mask_of(name).is_some());
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGCHLD] {
                assert_eq!(mask_of(name).unwrap() >> (signal - 1) & 1, 1, "{name}");
            }
        }
    });
}

#[test]
fn exit_from_a_task_prints_the_summary_and_waits_for_no_hook_or_destructor() {
    struct Stuck;
    impl Drop for Stuck {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    thread_local!(static STUCK: Stuck = const { Stuck });
    let folder = tempfile::tempdir().unwrap();
    let timeline = folder.path().join("trace.json");
    let variables = [("UNSTALL_TIMELINE", timeline.to_str().unwrap())];
    let mut program = Program::start(&variables, || {
        let executor = one_proc()
            .report_stalls(true)
            .stall_threshold(THRESHOLD)
            .on_stall(|_| STUCK.with(|_| {}))
            .on_thread_stop(|| drop(Stuck))
            .build()
            .unwrap();
        let task = executor.spawn(async {
            block();
            unstall::task::yield_now().await;
            std::process::exit(0);
        });
        let _ = executor.block_on(task);
        std::process::abort();
    });
    assert!(program.succeed().contains("threads.rs"));
    let trace = std::fs::read_to_string(timeline).unwrap();
    assert!(trace.contains("threads.rs"));
}
