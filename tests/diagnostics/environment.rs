//! Programs that ask for nothing, run with variables set, and ended in different ways.

use std::io::Write;
use std::time::Duration;

use nix::sys::signal::{SIGUSR1, kill};
use nix::unistd::Pid;
use unstall::Executor;

use crate::common::{Count, eventually, in_own_process};
use crate::support::*;

const REPORT: [(&str, &str); 2] = [
    ("UNSTALL_STALLS", "on"),
    ("UNSTALL_STALL_THRESHOLD", "30ms"),
];

fn stall_on(executor: &Executor) {
    executor
        .block_on(executor.spawn(async { block() }))
        .unwrap();
}

#[test]
fn nothing_is_printed_by_default() {
    let mut program = Program::start(&[], || stall_on(&Executor::new().unwrap()));
    assert_eq!(program.succeed(), "");
}

#[test]
fn two_executors_give_one_summary_at_process_exit() {
    let mut program = Program::start(&REPORT, || {
        let executors = [one_proc(), one_thread()].map(|builder| builder.build().unwrap());
        (0..4).for_each(|turn| stall_on(&executors[turn % 2]));
        std::process::exit(0);
    });
    let text = program.succeed();
    assert!(text.starts_with("unstall: task "), "{text}");
    assert_eq!(text.matches("the worst first").count(), 1, "{text}");
    assert!(text.contains("stalls: 4, sites: 1,"), "{text}");
}

#[test]
fn field_15_work_that_shutdown_leaves_behind_is_named() {
    let mut program = Program::start(&REPORT, || {
        let (executor, started) = (one_proc().build().unwrap(), Count::default());
        let stuck = || {
            let started = started.clone();
            move || {
                started.add();
                started.wait_for(3);
            }
        };
        let (named, in_poll) = (unstall::task::Builder::new(), stuck());
        named
            .name("endless")
            .spawn_on(async move { in_poll() }, executor.handle())
            .unwrap();
        named
            .name("reader")
            .spawn_blocking_on(stuck(), executor.handle())
            .unwrap();
        started.wait_for(2);
        executor.shutdown_timeout(STALL);
    });
    let text = program.succeed();
    let (_, left) = text
        .split_once("shutdown did not wait for 2 tasks")
        .expect(&text);
    assert!(
        left.contains("\"endless\"") && left.contains("\"reader\""),
        "{text}"
    );
    assert!(text.contains("never returned"), "{text}");
}

#[test]
fn a_shutdown_that_hangs_says_what_it_waits_for() {
    let mut program = Program::start(&REPORT, || {
        let (executor, started) = (one_proc().build().unwrap(), Count::default());
        let count = started.clone();
        executor.spawn_blocking(move || (count.add(), wait_for_the_test()));
        started.wait_for(1);
    });
    program.line_with("shutdown is waiting for 1 task");
    assert!(program.line_with("blocking: task").contains(file!()));
    program.succeed();
}

#[test]
fn a_full_stderr_delays_no_handoff_and_not_the_exit_for_ever() {
    let variables = [REPORT[0], ("UNSTALL_SCHEDTRACE", "1ms")];
    let mut program = Program::start(&variables, || {
        let pipe_size = nix::fcntl::fcntl(std::io::stderr(), nix::fcntl::F_GETPIPE_SZ).unwrap();
        std::io::stderr()
            .write_all(&vec![b'.'; pipe_size as usize])
            .unwrap();
        let (executor, all) = (one_proc().build().unwrap(), Count::default());
        stall_on(&executor);
        for _ in 0..8 {
            let all = all.clone();
            executor.spawn(async move { (all.add(), all.wait_for(8)) });
        }
        all.wait_for(8);
        std::process::exit(0);
    });
    assert!(program.child.wait().unwrap().success());
}

#[test]
fn holding_the_lock_of_stderr_hangs_no_drop_and_loses_no_report() {
    let mut program = Program::start(&REPORT, || {
        let _held = std::io::stderr().lock();
        for builder in [one_proc(), one_thread()] {
            stall_on(&builder.build().unwrap());
        }
    });
    let text = program.succeed();
    assert_eq!(text.matches("stalls: 1, sites: 1,").count(), 2, "{text}");
}

#[test]
fn a_callback_that_waits_for_the_dropping_thread_is_left_behind() {
    let mut program = Program::start(&[], || {
        let told = Count::default();
        let (mut builder, count) = (one_proc(), told.clone());
        builder.stall_threshold(THRESHOLD).on_stall(move |_| {
            writeln!(std::io::stderr(), "called back").unwrap();
            count.add();
        });
        let mut held = std::io::stderr().lock();
        stall_on(&builder.build().unwrap());
        writeln!(held, "dropped").unwrap();
        drop(held);
        told.wait_for(1);
    });
    let text = program.succeed();
    assert!(text.starts_with("dropped\ncalled back\n"), "{text}");
}

#[test]
fn schedtrace_a_dump_and_a_deadlock_are_printed() {
    let variables = [
        ("UNSTALL_PROCS", "3"),
        ("UNSTALL_SCHEDTRACE", "50ms"),
        ("UNSTALL_DUMP", "SIGUSR1"),
        ("UNSTALL_DEADLOCKS", "on"),
    ];
    let mut program = Program::start(&variables, || {
        let executor = Executor::new().unwrap();
        let (sender, receiver) = unstall::sync::oneshot::channel();
        std::thread::spawn(move || {
            wait_for_the_test();
            sender.send(())
        });
        executor
            .block_on(executor.spawn(receiver))
            .unwrap()
            .unwrap();
    });
    let trace = program.line_with("procs=3 idle=3 spinning=0");
    assert!(
        trace.contains("local=[0, 0, 0]") && trace.ends_with("MiB"),
        "{trace}"
    );
    program.line_with("possible deadlock");
    assert!(program.line_with("waiting: task").contains(file!()));
    kill(Pid::from_raw(program.child.id() as i32), SIGUSR1).unwrap();
    program.line_with(": 1 task");
    assert!(program.line_with("waiting: task").contains(file!()));
    assert!(!program.succeed().contains("deadlock"));
}

#[test]
fn strict_mode_fails_an_unchanged_test() {
    let mut program = Program::start(&[("UNSTALL_STRICT", "30ms")], || {
        stall_on(&one_thread().build().unwrap())
    });
    let (succeeded, text) = program.finish();
    assert!(
        !succeeded && text.contains("strict mode allows 30ms"),
        "{text}"
    );
}

#[test]
fn the_timeline_survives_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let program = Program::start(&[("UNSTALL_TIMELINE", path.to_str().unwrap())], || {
        let executor = Executor::new().unwrap();
        stall_on(&executor);
        wait_for_the_test();
    });
    let read = || std::fs::read_to_string(&path).unwrap_or_default();
    eventually(|| read().contains("environment.rs:"));
    drop(program);
    assert!(serde_json::from_str::<serde_json::Value>(&read()).is_ok());
}

#[test]
fn a_bad_variable_is_named_with_its_valid_forms() {
    let cases = [
        ("UNSTALL_STALLS", "loud", "lines"),
        ("UNSTALL_STALLS", "off,lines", "lines"),
        ("UNSTALL_STALL_THRESHOLD", "5", "such as 500us"),
        ("UNSTALL_STRICT", "on", "such as 500us"),
        ("UNSTALL_SCHEDTRACE", "0s", "from 100us"),
        ("UNSTALL_UPKEEP_INTERVAL", "999999999999years", "to 24h"),
        ("UNSTALL_TIMELINE_POLLS", "0", "from 1"),
        ("UNSTALL_DUMP", "SIGKILL", "SIGUSR1"),
        ("UNSTALL_DEADLOCKS", "maybe", "on or off"),
        ("UNSTALL_SCAVENGE", "2", "on or off"),
    ];
    for (name, value, forms) in cases {
        in_own_process(&[(name, value)], || {
            for builder in [one_proc(), one_thread()] {
                let error = builder.build().unwrap_err().to_string();
                assert!(
                    error.starts_with(&format!("{name} is")) && error.contains(forms),
                    "{error}"
                );
            }
        });
    }
}

#[test]
fn a_bad_builder_setting_is_named() {
    let error = |builder: &mut unstall::Builder| builder.build().unwrap_err().to_string();
    assert!(error(one_proc().schedtrace(Duration::ZERO)).starts_with("schedtrace is"));
    assert!(error(one_proc().strict(Duration::MAX)).starts_with("strict is"));
    assert!(error(one_proc().timeline_polls(0)).starts_with("timeline_polls is"));
}

#[test]
fn the_manual_lists_every_variable() {
    let warning = Program::start(&[("UNSTALL_HELP", "1")], || drop(Executor::new())).succeed();
    for name in warning.trim().split_once("are ").unwrap().1.split(", ") {
        let listed = include_str!("../../docs/settings.md").contains(&format!("`{name}`"));
        assert!(listed, "{name}");
    }
}
