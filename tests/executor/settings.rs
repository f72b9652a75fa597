//! Settings as people type them, and the errors for bad ones.

use unstall::{Builder, Executor};

use crate::support::*;

fn error_of(builder: &Builder) -> String {
    builder.build().unwrap_err().to_string()
}

#[test]
fn bad_builder_settings_are_named() {
    let new = Executor::builder;
    assert_eq!(
        error_of(new().procs(0)),
        "procs is \"0\", but must be a whole number from 1 to 1024"
    );
    assert!(error_of(new().procs(1_000_000)).starts_with("procs is \"1000000\""));
    assert!(error_of(new().current_thread().procs(2)).contains("current-thread"));
    assert!(error_of(new().start_paused(true)).starts_with("start_paused"));
    assert!(error_of(new().max_blocking_threads(0)).starts_with("max_blocking_threads"));
    assert!(error_of(new().event_interval(0)).starts_with("event_interval"));
    assert!(error_of(new().thread_stack_size(usize::MAX)).starts_with("could not start a thread"));
    assert!(
        with_procs(1)
            .set_procs(0)
            .unwrap_err()
            .to_string()
            .starts_with("procs")
    );
}

#[test]
fn procs_come_from_the_builder_then_the_environment_then_the_cpus() {
    let cpus = std::thread::available_parallelism().unwrap().get();
    for (ours, tokios, expected) in [(" 3 ", "5", 3), ("", "5", 5), ("", "", cpus)] {
        in_own_process(
            &[("UNSTALL_PROCS", ours), ("TOKIO_WORKER_THREADS", tokios)],
            || {
                assert_eq!(Executor::new().unwrap().metrics().num_workers(), expected);
                assert_eq!(with_procs(7).metrics().num_workers(), 7);
            },
        );
    }
}

#[test]
fn bad_variables_are_named() {
    let procs = ["0", "-1", "two", "2.5", "99999"].map(|value| ("UNSTALL_PROCS", value));
    let others = [
        ("UNSTALL_HANDOFF", "maybe"),
        ("UNSTALL_TRUST_SECCOMP", "docker"),
        ("UNSTALL_MAX_BLOCKED_THREADS", "lots"),
    ];
    for (name, value) in procs.into_iter().chain(others) {
        in_own_process(&[(name, value)], || {
            let error = error_of(&Executor::builder());
            assert!(
                error.starts_with(&format!("{name} is {value:?}, but must be")),
                "{error}"
            );
        });
    }
}

#[test]
fn unknown_variables_get_one_warning() {
    if std::env::var_os("UNSTALL_PORT").is_some() {
        return drop(every_kind());
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("UNSTALL_PORT", "tcp://127.0.0.1:80")
        .env("UNSTALL_SERVICE_HOST", "127.0.0.1")
        .output()
        .unwrap();
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warning}");
    assert_eq!(warning.lines().count(), 1, "{warning}");
    for name in ["UNSTALL_PORT", "UNSTALL_SERVICE_HOST", "UNSTALL_PROCS"] {
        assert!(warning.contains(name), "{warning}");
    }
}

#[test]
fn handoff_is_switched_off_in_any_case() {
    in_own_process(&[("UNSTALL_HANDOFF", " Off ")], || {
        let executor = with_procs(1);
        let nap = async { std::thread::sleep(std::time::Duration::from_millis(30)) };
        executor.block_on(executor.spawn(nap)).unwrap();
        assert_eq!(executor.metrics().snapshot().handoffs_blocked, 0);
    });
}
