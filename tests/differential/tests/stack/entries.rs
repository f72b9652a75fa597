use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::runtime::{Builder, LocalRuntime, Runtime};
use tokio::task::coop::{cooperative, unconstrained};
use tokio::task::{JoinSet, LocalSet, spawn_blocking, spawn_local};
use tokio::time::{Instant, timeout, timeout_at};

use crate::{LARGE, STACK, measure, paint};

const LONG: Duration = Duration::from_secs(3600);

tokio::task_local!(static KEY: u8);

pub async fn future() {
    let mut bytes = std::mem::MaybeUninit::<[u8; LARGE]>::uninit();
    black_box(&mut bytes);
    tokio::task::yield_now().await;
    black_box(&mut bytes);
}

pub fn closure() -> impl FnOnce() + Send {
    let bytes = output();
    move || _ = black_box(&bytes)
}

fn output() -> [u8; LARGE] {
    [0; LARGE]
}

fn single() -> Runtime {
    Builder::new_current_thread().build().unwrap()
}

fn finish<T>(rt: &Runtime, task: impl Future<Output = T>) {
    rt.block_on(task);
}

fn in_set<T: 'static>(rt: &Runtime, spawn: impl FnOnce(&mut JoinSet<T>, &LocalSet)) {
    let (mut tasks, set) = (JoinSet::new(), LocalSet::new());
    let _entered = set.enter();
    spawn(&mut tasks, &set);
    set.block_on(rt, tasks.join_next());
}

macro_rules! entries {
    ($($entry:expr,)*) => { &[$((stringify!($entry), $entry)),*] };
}

type Entry = fn(&Runtime);

pub const ENTRIES: &[(&str, Entry)] = entries![
    |rt| finish(rt, tokio::spawn(future())),
    |rt| finish(rt, rt.spawn(future())),
    |rt| finish(rt, rt.handle().spawn(future())),
    |rt| rt.block_on(future()),
    |rt| rt.handle().block_on(future()),
    |_| single().block_on(future()),
    |_| LocalRuntime::new().unwrap().block_on(future()),
    |_| drop(LocalRuntime::new().unwrap().spawn_local(future())),
    |_| drop(LocalRuntime::new().unwrap().spawn_blocking(closure())),
    |rt| LocalSet::new().block_on(rt, future()),
    |rt| rt.block_on(LocalSet::new().run_until(future())),
    |_| drop(LocalSet::new().spawn_local(future())),
    |rt| in_set::<()>(rt, |_, _| drop(spawn_local(future()))),
    |rt| in_set(rt, |tasks, _| drop(tasks.spawn(future()))),
    |rt| in_set(rt, |tasks, _| drop(tasks.spawn_on(future(), rt.handle()))),
    |rt| in_set(rt, |tasks, _| drop(tasks.spawn_local(future()))),
    |rt| in_set(rt, |tasks, set| drop(tasks.spawn_local_on(future(), set))),
    |rt| in_set(rt, |tasks, _| drop(tasks.spawn_blocking(closure()))),
    |rt| in_set(rt, |tasks, _| drop(
        tasks.spawn_blocking_on(closure(), rt.handle())
    )),
    |rt| in_set(rt, |tasks, _| tasks.extend(std::iter::once_with(future))),
    |rt| finish(rt, spawn_blocking(closure())),
    |rt| finish(rt, rt.spawn_blocking(closure())),
    |rt| finish(rt, rt.handle().spawn_blocking(closure())),
    |_| tokio::task::block_in_place(closure()),
    |rt| finish(
        rt,
        rt.spawn(async { tokio::task::block_in_place(closure()) })
    ),
    |_| drop(timeout(LONG, future())),
    |_| drop(timeout_at(Instant::now(), future())),
    |_| drop(KEY.scope(1, future())),
    |_| drop(unconstrained(future())),
    |_| drop(cooperative(future())),
    |_| KEY.sync_scope(1, closure()),
    |rt| finish(rt, rt.spawn(timeout(LONG, future()))),
    |rt| finish(rt, rt.spawn(KEY.scope(1, future()))),
    |rt| finish(rt, rt.spawn(unconstrained(future()))),
    |rt| finish(rt, rt.spawn(async { tokio::join!(future(), async {}) })),
    |rt| finish(rt, rt.spawn(async { tokio::select!(() = future() => {}) })),
    |rt| finish(rt, async { output() }),
    |_| finish(&single(), async { output() }),
    |rt| _ = rt.handle().block_on(async { output() }),
    |rt| _ = LocalSet::new().block_on(rt, async { output() }),
    |rt| finish(rt, rt.spawn(async { output() })),
    |rt| finish(rt, rt.spawn_blocking(output)),
    |rt| in_set(rt, |tasks, _| drop(tasks.spawn(async { output() }))),
    |rt| in_set(rt, |tasks, _| drop(tasks.spawn_local(async { output() }))),
    |rt| finish(rt, timeout(LONG, async { output() })),
    |rt| finish(rt, KEY.scope(1, async { output() })),
    |rt| finish(rt, unconstrained(async { output() })),
];

/// The most copies of the large value on the caller's stack, and on any of the runtime's threads.
pub fn copies(entry: Entry) -> [usize; 2] {
    let (caller, workers) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let most = workers.clone();
    let rt = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .thread_stack_size(STACK)
        .on_thread_start(paint)
        .on_thread_stop(move || measure(&most))
        .build()
        .unwrap();
    std::thread::scope(|scope| {
        let call = || {
            let _entered = rt.enter();
            paint();
            entry(&rt);
            measure(&caller);
        };
        let thread = std::thread::Builder::new().stack_size(STACK);
        thread.spawn_scoped(scope, call).unwrap();
    });
    drop(rt);
    [
        caller.into_inner(),
        workers.load(std::sync::atomic::Ordering::SeqCst),
    ]
}
