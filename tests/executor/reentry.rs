//! Wakers, destructors and hooks that panic, block or call back into the executor.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use unstall::time::sleep;
use unstall::{Executor, spawn};

use crate::support::*;

struct Calls<F>(F);

impl<F: Fn()> Wake for Calls<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

fn still_works(executor: &Executor) {
    let task = executor.spawn(async { sleep(Duration::from_millis(1)).await });
    executor.block_on(task).unwrap();
}

/// Has `waker` woken by a timer and by a task's end, and waits until both have called it.
fn wake_twice(executor: &Executor, waker: impl Fn() + Send + Sync + 'static, then: impl FnOnce()) {
    let called = Count::default();
    let count = called.clone();
    let waker = Waker::from(Arc::new(Calls(move || (count.add(), waker()).0)));
    let cx = &mut Context::from_waker(&waker);
    let _entered = executor.enter();
    let (finish, finished) = unstall::sync::oneshot::channel::<()>();
    let (mut timer, task) = (pin!(sleep(HANG)), pin!(spawn(finished)));
    assert!(timer.as_mut().poll(cx).is_pending());
    let mut task = task;
    assert!(task.as_mut().poll(cx).is_pending());
    // The timer may fire before it is polled again, so make sure that one poll is in time.
    for millis in 1.. {
        timer
            .as_mut()
            .reset(unstall::time::Instant::now() + Duration::from_millis(millis));
        if timer.as_mut().poll(cx).is_pending() {
            break;
        }
    }
    drop(finish);
    called.wait_for(2);
    still_works(executor);
    then();
}

#[test]
fn field_18_a_waker_panics() {
    wake_twice(&with_procs(1), || panic!("waker"), || {});
}

#[test]
fn field_18_a_poll_and_then_its_destructor_panic() {
    for executor in every_kind() {
        let bomb = OnDrop(|| panic!("destructor"));
        let task = executor.spawn(std::future::poll_fn::<(), _>(move |_| {
            let _owned = &bomb;
            panic!("poll")
        }));
        let payload = executor.block_on(task).unwrap_err().into_panic();
        assert_eq!(payload.downcast_ref(), Some(&"poll"));
        still_works(&executor);
    }
}

#[test]
fn field_18_a_waker_calls_back() {
    let executor = with_procs(1);
    let (handle, done) = (executor.handle().clone(), Count::default());
    let count = done.clone();
    let waker = move || {
        handle
            .block_on(handle.spawn(async { sleep(Duration::from_millis(1)).await }))
            .unwrap();
        count.add();
    };
    wake_twice(&executor, waker, || done.wait_for(2));
}

#[test]
fn field_18_a_waker_blocks() {
    let release = Count::default();
    let released = release.clone();
    wake_twice(
        &with_procs(1),
        move || released.wait_for(1),
        || release.add(),
    );
}

#[test]
fn field_18_destructors_panic_or_spawn() {
    for executor in every_kind() {
        let bomb = OnDrop(|| panic!("future"));
        let task = executor.spawn(async move { (std::future::pending::<()>().await, bomb).0 });
        task.abort();
        assert!(executor.block_on(task).unwrap_err().is_panic());

        executor.spawn(async { OnDrop(|| panic!("output")) });
        executor.spawn(async { std::panic::panic_any(OnDrop(|| panic!("payload"))) });
        still_works(&executor);

        let dropped = Count::default();
        let count = dropped.clone();
        let spawner = OnDrop(move || {
            let guard = count.on_drop();
            spawn(async move { drop(guard) });
        });
        executor.spawn(async move { (std::future::pending::<()>().await, spawner).0 });
        drop(executor);
        assert_eq!(dropped.get(), 1);
    }
}

#[test]
fn field_18_hooks_panic() {
    let mut builder = Executor::builder();
    builder
        .on_thread_start(|| panic!("start"))
        .on_thread_stop(|| panic!("stop"));
    builder
        .on_thread_park(|| panic!("park"))
        .on_thread_unpark(|| panic!("unpark"));
    let executor = builder
        .procs(2)
        .thread_name_fn(|| panic!("name"))
        .build()
        .unwrap();
    still_works(&executor);
    assert_eq!(executor.block_on(executor.spawn_blocking(|| 4)).unwrap(), 4);
}

#[test]
fn field_18_a_park_hook_blocks_on_a_task_that_it_spawns() {
    let (first, done) = (std::sync::atomic::AtomicBool::new(true), Count::default());
    let count = done.clone();
    let hook = move || {
        if first.swap(false, std::sync::atomic::Ordering::Relaxed) {
            let other = count.clone();
            spawn(async move { other.add() });
            count.wait_for(1);
            count.add();
        }
    };
    let executor = Executor::builder()
        .procs(2)
        .on_thread_park(hook)
        .build()
        .unwrap();
    done.wait_for(2);
    still_works(&executor);
}

#[test]
fn field_06_a_task_builds_uses_and_drops_other_executors() {
    let executor = with_procs(1);
    let task = executor.spawn(async { every_kind().iter().for_each(still_works) });
    executor.block_on(task).unwrap();
}

#[test]
fn field_06_an_executor_is_dropped_on_its_own_thread() {
    for in_pool in [false, true] {
        let (started, stopped, dropped) = (Count::default(), Count::default(), Count::default());
        let (on_start, on_stop, count) = (started.clone(), stopped.clone(), dropped.clone());
        let mut builder = Executor::builder();
        builder
            .on_thread_start(move || on_start.add())
            .on_thread_stop(move || on_stop.add());
        let executor = builder.procs(2).build().unwrap();
        let handle = executor.handle().clone();
        let finish = move || (drop(executor), count.add());
        match in_pool {
            true => drop(handle.spawn_blocking(finish)),
            false => drop(handle.spawn(async move { finish() })),
        }
        dropped.wait_for(1);
        eventually(|| stopped.get() >= 2 && stopped.get() == started.get());
    }
}
