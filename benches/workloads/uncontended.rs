//! What each channel and lock operation costs a single task.

use harness::{Params, Target, Workload};
use rt::sync::{Mutex, Notify, OnceCell, RwLock, Semaphore, broadcast, mpsc, oneshot, watch};
use std::hint::black_box;

const OPERATIONS: usize = 10_000;

/// A workload that runs the statements before `=>` once, and times those after it.
macro_rules! case {
    ($name:literal, $times:literal, { $($setup:tt)* } => $step:expr) => {
        Workload::new(concat!("uncontended/", $name), |params: Params| {
            rt::run(params, async move {
                $($setup)*
                let mut watch = params.stopwatch();
                while watch.lap() {
                    for _ in 0..OPERATIONS {
                        let _ = black_box($step);
                    }
                }
                watch.nanos_per(OPERATIONS)
            })
        })
        .millis(50)
        .metric("ns", &[Target::Tokio($times)])
    };
}

fn main() {
    harness::main([
        case!("mutex", 1.0, { let mutex = Mutex::new(0); } => *mutex.lock().await),
        case!("rwlock", 1.0, { let lock = RwLock::new(0); } => *lock.read().await),
        case!("semaphore", 1.0, { let permits = Semaphore::new(1); } => permits.try_acquire().is_ok()),
        case!("once-cell", 1.0, { let cell = OnceCell::new(); } => {
            *black_box(&cell).get_or_init(|| async { 1 }).await
        }),
        case!("notify", 1.0, { let notify = Notify::new(); } => {
            notify.notify_one();
            notify.notified().await
        }),
        case!("oneshot", 2.0, {} => {
            let (tx, rx) = black_box(oneshot::channel());
            (tx.send(1), rx.await)
        }),
        case!("bounded", 1.0, { let (tx, mut rx) = mpsc::channel(8); } => {
            (tx.send(1).await, rx.recv().await)
        }),
        case!("reserve", 1.0, { let (tx, mut rx) = mpsc::channel(8); } => {
            (tx.reserve().await.unwrap().send(1), rx.try_recv())
        }),
        case!("unbounded", 1.0, { let (tx, mut rx) = mpsc::unbounded_channel(); } => {
            (tx.send(1), rx.recv().await)
        }),
        case!("mpsc-new", 1.0, {} => {
            let (tx, rx) = mpsc::channel(8);
            (tx.try_send(1), rx)
        }),
        case!("sender-clone", 1.0, { let (tx, _rx) = mpsc::channel::<u8>(8); } => tx.clone()),
        case!("broadcast", 1.0, { let (tx, mut rx) = broadcast::channel(8); } => {
            (tx.send(1), rx.recv().await)
        }),
        case!("watch-send", 1.0, { let (tx, mut rx) = watch::channel(0); } => {
            (tx.send(1), rx.changed().await)
        }),
        case!("watch-borrow", 1.0, { let (_tx, rx) = watch::channel(0); } => *rx.borrow()),
        case!("watch-new", 1.0, {} => watch::channel(0)),
    ]);
}
