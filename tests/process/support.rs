//! Executors, shell commands, and a process of its own for a test that changes process-wide state.

use std::process::Stdio;

use unstall::Executor;
use unstall::process::Command;

pub fn two_procs() -> Executor {
    Executor::builder().procs(2).build().unwrap()
}

pub fn one_thread() -> Executor {
    Executor::builder().current_thread().build().unwrap()
}

/// A shell that runs `script` with its standard input and output piped.
pub fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// Runs the calling test again in a new process, and there runs `test`.
pub fn alone(test: impl FnOnce()) {
    const IS_ALONE: &str = "PROCESS_TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_some() {
        return test();
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(IS_ALONE, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{}\n{report}", output.status);
}

/// Runs this process's handler for `signal` before it returns.
pub fn raise(signal: libc::c_int) {
    // SAFETY: `raise` touches no memory.
    assert_eq!(unsafe { libc::raise(signal) }, 0);
}
