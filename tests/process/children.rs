//! Starting children, talking to them and waiting for them.

use std::io::{ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::Stdio;

use futures::future::{join, join_all};
use futures::poll;
use unstall::io::{AsyncReadExt, AsyncWriteExt};
use unstall::process::{ChildStdout, Command};

use crate::support::{one_thread, shell, two_procs};

#[test]
fn settings_reach_the_child() {
    let mut command = shell(r#"echo "$0 $A $B $C $HOME $(pwd)"; exit 3"#);
    command.arg0("name").current_dir("/").env_clear();
    command
        .env("A", "1")
        .envs([("B", "2"), ("C", "3")])
        .env_remove("B");
    let output = one_thread().block_on(async { command.output().await.unwrap() });
    assert_eq!(output.stdout, b"name 1  3  /\n");
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn a_missing_program_and_a_failing_pre_exec_are_errors() {
    one_thread().block_on(async {
        let missing = Command::new("/no/such/program").status().await;
        assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);

        let mut command = Command::new("true");
        // SAFETY: the closure only makes an error code.
        unsafe { command.pre_exec(|| Err(std::io::Error::from_raw_os_error(libc::EDOM))) };
        assert_eq!(
            command.spawn().unwrap_err().raw_os_error(),
            Some(libc::EDOM)
        );
    });
}

#[test]
fn output_drains_both_pipes_at_once() {
    let mut command = shell("head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero");
    let output = two_procs().block_on(async { command.output().await.unwrap() });
    assert_eq!(
        (output.stdout.len(), output.stderr.len()),
        (200_000, 300_000)
    );
}

#[test]
fn status_closes_the_pipes_and_does_not_borrow_the_command() {
    two_procs().block_on(async {
        let status = unstall::spawn(shell("cat; exec yes").status());
        assert_eq!(status.await.unwrap().unwrap().signal(), Some(libc::SIGPIPE));
    });
}

#[test]
fn a_pipeline_carries_every_byte_and_shutdown_ends_its_input() {
    two_procs().block_on(async {
        let mut first = shell("cat").spawn().unwrap();
        let link: Stdio = first.stdout.take().unwrap().try_into().unwrap();
        let second = shell("cat").stdin(link).output();

        let sent: Vec<u8> = (0..1_000_000).map(|i| (i % 251) as u8).collect();
        let mut stdin = first.stdin.take().unwrap();
        let feed = async {
            stdin.write_all(&sent).await.unwrap();
            stdin.shutdown().await.unwrap();
        };
        assert!(join(feed, second).await.1.unwrap().stdout == sent);
        assert!(first.wait().await.unwrap().success());
        assert_eq!(
            stdin.write(b"x").await.unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
        assert_eq!(
            stdin.into_owned_fd().unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
    });
}

#[test]
fn pipes_convert_from_std_and_back_to_blocking() {
    one_thread().block_on(async {
        let mut command = shell("printf a; sleep 0.05; printf b").into_std();
        let mut child = command.spawn().unwrap();
        let mut stdout = ChildStdout::from_std(child.stdout.take().unwrap()).unwrap();
        assert_eq!(stdout.read_u8().await.unwrap(), b'a');
        let mut rest = String::new();
        let mut file = std::fs::File::from(stdout.into_owned_fd().unwrap());
        file.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "b");
        child.wait().unwrap();
    });
}

#[test]
fn a_cancelled_wait_loses_nothing_and_the_status_is_kept() {
    one_thread().block_on(async {
        let mut child = shell("read line").spawn().unwrap();
        let _stdin = child.stdin.take();
        assert!(poll!(pin!(child.wait())).is_pending());
        assert!(child.try_wait().unwrap().is_none() && child.id().is_some());

        child.kill().await.unwrap();
        let status = child.wait().await.unwrap();
        assert_eq!(status.signal(), Some(libc::SIGKILL));
        assert_eq!(
            (child.try_wait().unwrap(), child.id()),
            (Some(status), None)
        );
        child.start_kill().unwrap();
    });
}

#[test]
pub fn each_of_many_children_gets_its_own_status() {
    two_procs().block_on(async {
        let tasks =
            (0..40).map(|code| unstall::spawn(shell(&format!("cat; exit {code}")).status()));
        let statuses = join_all(tasks).await.into_iter();
        assert!(
            statuses
                .map(|s| s.unwrap().unwrap().code().unwrap())
                .eq(0..40)
        );
    });
}

#[test]
pub fn a_child_outlives_its_executor() {
    let mut child = two_procs().block_on(async { shell("cat; exit 7").spawn().unwrap() });
    let stdin = child.stdin.take();
    one_thread().block_on(async {
        let mut wait = pin!(child.wait());
        assert!(poll!(&mut wait).is_pending());
        drop(stdin);
        assert_eq!(wait.await.unwrap().code(), Some(7));
    });
}

#[test]
fn waiting_with_no_executor_left_is_an_error() {
    let mut child = two_procs().block_on(async { shell("cat").spawn().unwrap() });
    let _stdin = child.stdin.take();
    let error = futures::executor::block_on(child.wait()).unwrap_err();
    assert!(error.to_string().contains("shutdown"), "{error}");
}
