//! At shutdown, a destructor or a running poll that waits for something gets an answer or an error.

use std::future::pending;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream as StdStream;
use std::sync::mpsc::channel;
use std::time::Duration;

use unstall::io::{AsyncReadExt, AsyncWriteExt};
use unstall::net::UnixStream;
use unstall::sync::oneshot;
use unstall::task::{block_in_place, spawn_blocking};
use unstall::time::sleep;
use unstall::{Executor, Handle, spawn};

use crate::support::*;

const MS: Duration = Duration::from_millis(1);

fn socket_pair(executor: &Executor) -> (UnixStream, StdStream) {
    let _entered = executor.enter();
    let (ours, theirs) = StdStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    (UnixStream::from_std(ours).unwrap(), theirs)
}

/// Leaves a task pending with `value` in it.
fn hold(executor: &Executor, value: impl Send + 'static) {
    let (polled, wait) = oneshot::channel();
    executor.spawn(async move {
        let _value = value;
        polled.send(()).unwrap();
        pending::<()>().await;
    });
    executor.block_on(wait).unwrap();
}

/// Has a task's destructor block on `future`. The result is there after shutdown.
fn await_in_drop<T: Send + 'static>(
    executor: &Executor,
    future: impl Future<Output = T> + Send + 'static,
) -> Box<dyn FnOnce() -> T> {
    let ((sender, receiver), mut future) = (channel(), Some(future));
    let wait = move || {
        let output = block_in_place(|| Handle::current().block_on(future.take().unwrap()));
        sender.send(output).unwrap();
    };
    hold(executor, OnDrop(wait));
    Box::new(move || receiver.try_recv().unwrap())
}

#[test]
fn a_destructor_may_join_a_thread_that_ends_with_other_tasks() {
    let no_handoff = Executor::builder().procs(1).handoff(false).build().unwrap();
    for executor in [with_procs(1), with_procs(2), no_handoff] {
        let (sender, receiver) = channel::<()>();
        let mut writer = Some(std::thread::spawn(move || receiver.iter().count()));
        let joined = Count::default();
        let done = joined.clone();
        hold(&executor, sender.clone());
        hold(
            &executor,
            OnDrop(move || (writer.take().unwrap().join(), done.add()).1),
        );
        hold(&executor, sender);
        drop(executor);
        assert_eq!(joined.get(), 1);
    }
}

#[test]
fn a_destructor_has_timers_and_sockets() {
    for executor in every_kind() {
        let (mut ours, mut theirs) = socket_pair(&executor);
        let peer = std::thread::spawn(move || {
            theirs.read_exact(&mut [0]).unwrap();
            theirs.write_all(&[7]).unwrap();
        });
        let answer = await_in_drop(&executor, async move {
            sleep(5 * MS).await;
            ours.write_u8(0).await.unwrap();
            ours.read_u8().await.unwrap()
        });
        drop(executor);
        assert_eq!(answer(), 7);
        peer.join().unwrap();
    }
}

#[test]
fn a_destructor_that_waits_for_other_tasks_gets_errors() {
    for executor in every_kind() {
        let ((first, before), (last, after)) = (oneshot::channel::<()>(), oneshot::channel::<()>());
        hold(&executor, first);
        let failed = await_in_drop(&executor, async move {
            let new = spawn(async {}).await;
            [new.is_err(), before.await.is_err(), after.await.is_err()]
        });
        hold(&executor, last);
        let job = await_in_drop(&executor, async { spawn_blocking(|| 7).await.ok() });
        drop(executor);
        assert_eq!(failed(), [true; 3]);
        assert!(matches!(job(), None | Some(7)));
    }
}

#[test]
fn a_destructor_that_waits_for_a_silent_peer_gets_an_error() {
    for executor in [current_thread(), with_procs(1)] {
        let (mut ours, _theirs) = socket_pair(&executor);
        let failed = await_in_drop(&executor, async move { ours.read_u8().await.is_err() });
        drop(executor);
        assert!(failed());
    }
}

#[test]
fn a_nested_block_on_of_a_silent_peer_does_not_hold_up_shutdown() {
    let executor = with_procs(1);
    let ((mut ours, _theirs), inside) = (socket_pair(&executor), Count::default());
    let entered = inside.clone();
    let task = executor.spawn(async move {
        entered.add();
        block_in_place(|| Handle::current().block_on(ours.read_u8()))
    });
    inside.wait_for(1);
    drop(executor);
    assert!(futures::executor::block_on(task).unwrap().is_err());
}

#[test]
fn a_running_poll_keeps_its_sockets_and_timers_for_as_long_as_it_runs() {
    let executor = with_procs(2);
    let (mut ours, theirs) = socket_pair(&executor);
    let (inside, shutting_down) = (Count::default(), Count::default());
    hold(&executor, shutting_down.on_drop());
    let entered = inside.clone();
    let task = executor.spawn(async move {
        ours.write_all(b"head ").await.unwrap();
        let _awaited = sleep(HANG);
        entered.add();
        shutting_down.wait_for(1);
        // Longer than shutdown waits for code that has said that it blocks.
        std::thread::sleep(2200 * MS);
        ours.write_all(b"result").await.unwrap();
        sleep(HANG).await;
    });
    inside.wait_for(1);
    drop(executor);
    assert_eq!(std::io::read_to_string(theirs).unwrap(), "head result");
    assert!(
        futures::executor::block_on(task)
            .unwrap_err()
            .is_cancelled()
    );
}

#[test]
fn exit_from_a_task_ends_a_process_that_keeps_its_executor_in_a_thread_local() {
    thread_local!(static EXECUTOR: Executor = current_thread());
    in_own_process(&[], || {
        EXECUTOR.with(|executor| {
            let task = executor.spawn(async {
                unstall::task::yield_now().await;
                // What the parent looks for, which the test harness will have no chance to say.
                writeln!(std::io::stdout(), "1 passed").unwrap();
                std::process::exit(0)
            });
            executor.block_on(task).unwrap()
        })
    });
}
