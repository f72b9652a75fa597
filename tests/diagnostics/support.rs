//! What these tests share.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use unstall::diagnostics::Stall;
use unstall::{Builder, Executor};

use crate::common::HANG;

/// Far above what a healthy poll takes in a debug build.
pub const THRESHOLD: Duration = Duration::from_millis(30);
pub const STALL: Duration = Duration::from_millis(90);

pub fn block() {
    std::thread::sleep(STALL);
}

/// Uses `STALL` of CPU time, however long that takes.
pub fn compute() {
    let cpu = || {
        let usage = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_THREAD);
        let time = usage
            .map(|usage| usage.user_time() + usage.system_time())
            .unwrap();
        Duration::new(time.tv_sec() as u64, time.tv_usec() as u32 * 1000)
    };
    let start = cpu();
    while cpu() - start < STALL {}
}

/// The number after `field` in a file of procfs.
pub fn number_in(file: impl AsRef<std::path::Path>, field: &str) -> Option<i64> {
    let status = std::fs::read_to_string(file).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    line.split_whitespace().next()?.parse().ok()
}

pub fn one_proc() -> Builder {
    Executor::builder().procs(1).clone()
}

pub fn one_thread() -> Builder {
    Executor::builder().current_thread().clone()
}

pub struct Records(Receiver<Stall>);

impl Records {
    /// Builds an executor that sends its stalls here.
    pub fn of(builder: &mut Builder) -> (Executor, Self) {
        let (sender, receiver) = mpsc::channel();
        builder.stall_threshold(THRESHOLD);
        let mut builder = builder.clone();
        builder.on_stall(move |stall| drop(sender.send(stall.clone())));
        (builder.build().unwrap(), Self(receiver))
    }

    pub fn next(&self) -> Stall {
        self.0.recv_timeout(HANG).expect("a stall is recorded")
    }

    /// Those of polls that have returned. It is all of them once the executor has been dropped.
    pub fn finished(&self) -> Vec<Stall> {
        self.0.try_iter().filter(|stall| stall.finished).collect()
    }
}

/// The calling test, run again as a program of its own.
pub struct Program {
    pub child: Child,
    stderr: BufReader<ChildStderr>,
}

impl Program {
    /// In the new process this runs `main` and exits.
    pub fn start(variables: &[(&str, &str)], main: impl FnOnce()) -> Self {
        const MARK: &str = "UNSTALL_TEST_PROGRAM";
        if std::env::var_os(MARK).is_some() {
            // Ends a program that a failed test has left behind.
            std::thread::spawn(|| {
                std::thread::sleep(HANG);
                std::process::abort();
            });
            main();
            std::process::exit(0);
        }
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--nocapture",
                "--exact",
                std::thread::current().name().unwrap(),
            ])
            .envs(variables.iter().copied())
            .env(MARK, "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self { child, stderr }
    }

    /// The next line on stderr that holds `text`.
    #[track_caller]
    pub fn line_with(&mut self, text: &str) -> String {
        let mut lines = (&mut self.stderr).lines().map(Result::unwrap);
        let line = lines.find(|line| line.contains(text));
        line.unwrap_or_else(|| panic!("the program never printed {text:?}"))
    }

    /// Whether it succeeded, and the rest of its stderr.
    pub fn finish(&mut self) -> (bool, String) {
        drop(self.child.stdin.take());
        let mut text = String::new();
        self.stderr.read_to_string(&mut text).unwrap();
        (self.child.wait().unwrap().success(), text)
    }

    /// The rest of its stderr.
    #[track_caller]
    pub fn succeed(&mut self) -> String {
        let (succeeded, text) = self.finish();
        assert!(succeeded, "{text}");
        text
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// From now on, any of `calls` kills the process.
pub fn forbid(calls: &[libc::c_long]) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let filter = SeccompFilter::new(
        calls.iter().map(|&call| (call, Vec::new())).collect(),
        SeccompAction::Allow,
        SeccompAction::KillProcess,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    seccompiler::apply_filter_all_threads(&program).unwrap();
}

/// Runs `body` in a process that was loaded under a filter, as in a container.
pub fn in_container(body: impl FnOnce()) {
    const MARK: &str = "UNSTALL_TEST_CONTAINER";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    crate::common::in_own_process(&[], || {
        forbid(&[libc::SYS_acct, libc::SYS_mincore]);
        Program::start(&[(MARK, "1")], || {}).succeed();
    });
}

/// In a [`Program`]: blocks until the test calls `finish`.
pub fn wait_for_the_test() {
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}
