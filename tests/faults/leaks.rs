//! What is left after an executor has been dropped.

use std::alloc::{GlobalAlloc, Layout, System};
use std::future::{pending, poll_fn};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use unstall::Executor;
use unstall::net::UnixStream;

use crate::common::{current_thread, entries, eventually, every_kind, with_procs};
use crate::support::{alone, join};

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Builds an executor, and drops it with a timer set and a socket awaited.
fn use_once(round: usize) {
    let executor = match round % 4 {
        0 => current_thread(),
        _ => with_procs(1 + usize::from(round % 16 == 1)),
    };
    executor.spawn(async { unstall::time::sleep(Duration::from_secs(3600)).await });
    executor.spawn(async {
        let (near, _far) = UnixStream::pair()?;
        near.readable().await
    });
    if round % 8 < 2 {
        executor.spawn_blocking(|| {});
        join(&executor, [executor.spawn(async {})]);
    }
}

/// In several threads, since most of the time goes in waiting for others to start and end.
fn bytes_after(rounds: usize) -> isize {
    const THREADS: usize = 4;
    let threads =
        [(); THREADS].map(|()| thread::spawn(move || (0..rounds / THREADS).for_each(use_once)));
    threads
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
    (0..rounds).for_each(|_| crossbeam_epoch::pin().flush());
    LIVE_BYTES.load(Relaxed)
}

#[test]
fn ten_thousand_executors_leave_no_thread_descriptor_or_memory() {
    alone(|| {
        let held = || ["/proc/self/task", "/proc/self/fd"].map(entries);
        let (before, warm) = (held(), bytes_after(200));
        let grown = bytes_after(10_000) - warm;
        assert!(grown < 10_000, "{grown} bytes were left");
        // The kernel lists a joined thread for a moment longer.
        eventually(|| held() == before);
    });
}

/// Returns once every leftover has been used, on another thread, and dropped.
fn outlive(executor: Executor) {
    let own_waker = || poll_fn(|cx| Poll::Ready(cx.waker().clone()));
    let (sender, waker) = unstall::sync::oneshot::channel();
    let task = executor.spawn(async move {
        sender.send(own_waker().await).unwrap();
        pending::<()>().await;
    });
    let (wakers, socket, timer) = executor.block_on(async {
        let main_waker = own_waker().await;
        (
            [waker.await.unwrap(), main_waker],
            UnixStream::pair().unwrap(),
            unstall::time::sleep(Duration::MAX),
        )
    });
    let handle = executor.handle().clone();
    drop(executor);
    let leftovers = move || {
        for waker in wakers {
            waker.wake_by_ref();
            [waker.clone(), waker].into_iter().for_each(|w| w.wake());
        }
        task.abort_handle().abort();
        assert!(handle.block_on(task).unwrap_err().is_cancelled());
        assert!(handle.spawn(pending::<()>()).is_finished());
        assert!(unstall::is_shutdown_error(
            &handle.block_on(socket.0.readable()).unwrap_err()
        ));
        handle.set_procs(1).unwrap();
        assert_eq!(handle.metrics().snapshot().alive_tasks, 0);
        drop((timer, socket));
    };
    thread::spawn(leftovers).join().unwrap();
}

#[test]
fn wakers_and_handles_that_outlive_their_executor_are_harmless() {
    every_kind().into_iter().for_each(outlive);
}
