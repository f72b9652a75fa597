//! The standard streams. A test that needs them to itself runs half in a child process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use unstall::io::{AsyncReadExt, AsyncWriteExt, stderr, stdin};

use crate::support::{child_for, poll_once, run};

/// In the child, runs `body` and returns `None`. In the parent, starts the child.
fn in_child(test: &str, body: impl Future<Output = ()>) -> Option<Child> {
    let Some(mut command) = child_for(test) else {
        run(body);
        return None;
    };
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    Some(command.spawn().unwrap())
}

#[test]
fn field_15_a_pending_read_of_stdin_does_not_hold_up_exit() {
    let name = "stdio::field_15_a_pending_read_of_stdin_does_not_hold_up_exit";
    let Some(mut child) = in_child(name, async {
        let mut input = stdin();
        assert_eq!(input.read_u8().await.unwrap(), 7);
        assert!(poll_once(input.read_u8()).is_pending());
        unstall::spawn(async move { input.read_u8().await });
        // Not flushed: the executor's shutdown has to finish the write.
        stderr().write_all(b"leaving\n").await.unwrap();
    }) else {
        return;
    };
    let mut still_open = child.stdin.take().unwrap();
    still_open.write_all(&[7]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(output.stderr, b"leaving\n");
}

#[test]
fn a_cancelled_read_of_stdin_leaves_its_bytes_to_the_next() {
    let name = "stdio::a_cancelled_read_of_stdin_leaves_its_bytes_to_the_next";
    let Some(mut child) = in_child(name, async {
        assert!(poll_once(stdin().read(&mut [0; 4])).is_pending());
        let mut output = stderr();
        output.write_all(b"cancelled\n").await.unwrap();
        unstall::io::copy(&mut stdin(), &mut output).await.unwrap();
    }) else {
        return;
    };
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "cancelled");
    child.stdin.take().unwrap().write_all(b"all of it").unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "all of it");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_write_after_shutdown_fails_at_once() {
    let executor = unstall::Executor::builder().procs(1).build().unwrap();
    let handle = executor.handle().clone();
    drop(executor);
    let error = handle.block_on(stderr().write_all(b"lost")).unwrap_err();
    assert!(unstall::is_shutdown_error(&error));
}

#[test]
#[cfg(feature = "test-util")]
fn a_paused_clock_waits_for_stdin() {
    let name = "stdio::a_paused_clock_waits_for_stdin";
    let Some(mut child) = in_child(name, async {
        unstall::time::pause();
        let metrics = unstall::Handle::current().metrics();
        // The input comes only once the executor has chosen to sleep, or the clock has jumped.
        std::thread::spawn(move || {
            while metrics.worker_park_count(0) == 0 {
                std::thread::yield_now();
            }
            std::io::stderr().write_all(b"asleep\n").unwrap();
        });
        let minute = std::time::Duration::from_secs(60);
        let read = unstall::time::timeout(minute, stdin().read_u8()).await;
        assert_eq!(read.unwrap().unwrap(), 7);
        assert!(poll_once(stdin().read_u8()).is_pending());
        unstall::time::sleep(minute).await;
    }) else {
        return;
    };
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "asleep");
    let mut input = child.stdin.take().unwrap();
    input.write_all(&[7]).unwrap();
    assert!(child.wait().unwrap().success());
}
