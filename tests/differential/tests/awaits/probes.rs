use std::future::ready;
use std::io::Write;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Builder;
use tokio::sync::{Barrier, Mutex, Notify, OnceCell, RwLock, Semaphore, SetOnce};
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::task::{JoinSet, coop, yield_now};
use tokio::time::{Duration, Instant, MissedTickBehavior};
use tokio::time::{interval, interval_at, sleep, sleep_until, timeout, timeout_at};

const MILLI: Duration = Duration::from_millis(1);

/// On one thread, where nothing can fire a timer during a poll.
pub fn run<T>(probe: impl Future<Output = T>) -> T {
    let rt = Builder::new_current_thread().enable_all().build().unwrap();
    rt.block_on(probe)
}

fn work() {
    std::thread::sleep(4 * MILLI);
}

fn is_ready(future: impl Future) -> bool {
    future.now_or_never().is_some()
}

/// Uses up the budget, and returns how much there was.
fn drain_budget() -> usize {
    (0..)
        .take_while(|_| is_ready(coop::consume_budget()))
        .count()
}

/// For each operation: whether it is ready and what it leaves of a full budget, and then whether it
/// is ready with none.
pub async fn budget_spent_by_each_operation() -> Vec<(&'static str, bool, usize, bool)> {
    let mut found = Vec::new();
    macro_rules! probe {
        ($($setup:stmt),* => $operation:expr) => {{
            let mut results = Vec::new();
            for drained in [false, true] {
                $($setup)*
                sleep(2 * MILLI).await;
                if drained {
                    drain_budget();
                }
                results.push((is_ready($operation), drain_budget()));
                yield_now().await;
            }
            let name = stringify!($($setup;)* $operation);
            found.push((name, results[0].0, results[0].1, results[1].0));
        }};
    }
    probe!(let m = Mutex::new(()) => m.lock());
    probe!(let m = Mutex::new(()), let _held = m.try_lock() => m.lock());
    probe!(let m = Arc::new(Mutex::new(())) => m.lock_owned());
    probe!(let l = RwLock::new(()) => l.read());
    probe!(let l = RwLock::new(()) => l.write());
    probe!(let s = Semaphore::new(3) => s.acquire_many(2));
    probe!(let s = Semaphore::new(0) => s.acquire_many(0));
    probe!(let s = Semaphore::new(1), let () = s.close() => s.acquire());
    probe!(let n = Notify::new(), let () = n.notify_one() => n.notified());
    probe!(let b = Barrier::new(1) => b.wait());
    probe!(let b = Barrier::new(2), let mut w = pin!(b.wait()), let _ = is_ready(&mut w), let _ = b.wait().await => w);
    probe!(let c = OnceCell::new() => c.get_or_init(|| ready(1)));
    probe!(let c = OnceCell::from(1) => c.get_or_init(|| ready(1)));
    probe!(let c = SetOnce::from(1) => c.wait());

    probe!(let (tx, _rx) = mpsc::channel(1) => tx.send(1));
    probe!(let (tx, _) = mpsc::channel(1) => tx.send(1));
    probe!(let (tx, _rx) = mpsc::channel(1) => tx.send_timeout(1, MILLI));
    probe!(let (tx, _rx) = mpsc::channel::<u8>(2) => tx.reserve());
    probe!(let (tx, _) = mpsc::channel::<u8>(2) => tx.reserve_owned());
    probe!(let (tx, _rx) = mpsc::channel::<u8>(2) => tx.reserve_many(2));
    probe!(let (tx, _rx) = mpsc::channel::<u8>(2) => tx.reserve_many(0));
    probe!(let (tx, _rx) = mpsc::channel::<u8>(2) => tx.reserve_many(3));
    probe!(let (tx, _) = mpsc::channel::<u8>(1) => tx.closed());
    probe!(let (tx, mut rx) = mpsc::channel(1), let _ = tx.try_send(1) => rx.recv());
    probe!(let (_tx, mut rx) = mpsc::channel::<u8>(1) => rx.recv());
    probe!(let (_, mut rx) = mpsc::unbounded_channel::<u8>() => rx.recv());
    probe!(let (tx, mut rx) = mpsc::unbounded_channel(), let _ = (tx.send(1), tx.send(2)) => rx.recv_many(&mut Vec::new(), 5));
    probe!(let (_tx, mut rx) = mpsc::unbounded_channel::<u8>() => rx.recv_many(&mut Vec::new(), 0));
    probe!(let (tx, rx) = oneshot::channel(), let _ = tx.send(1) => rx);
    probe!(let (_, rx) = oneshot::channel::<u8>() => rx);
    probe!(let (mut tx, _) = oneshot::channel::<u8>() => tx.closed());
    probe!(let (tx, mut rx) = broadcast::channel(1), let _ = tx.send(1) => rx.recv());
    probe!(let (_, mut rx) = broadcast::channel::<u8>(1) => rx.recv());
    probe!(let (tx, _) = broadcast::channel::<u8>(1) => tx.closed());
    probe!(let (tx, mut rx) = watch::channel(0), let _ = tx.send(1) => rx.changed());
    probe!(let (_tx, mut rx) = watch::channel(0) => rx.wait_for(|_| true));
    probe!(let (tx, _) = watch::channel(0) => tx.closed());

    probe!(let task = tokio::spawn(ready(())) => task);
    probe!(let mut set = JoinSet::from_iter([ready(())]) => set.join_next());
    probe!(let mut set = JoinSet::<()>::new() => set.join_next());
    probe!(let mut set = JoinSet::from_iter([ready(())]) => async { set.try_join_next() });
    probe!({} => yield_now());
    probe!({} => coop::cooperative(ready(())));
    probe!({} => coop::unconstrained(coop::consume_budget()));
    probe!({} => async { tokio::select!(() = ready(()) => {}) });
    probe!({} => async { tokio::join!(ready(()), ready(())) });
    probe!({} => async { tokio::try_join!(ready(Ok::<_, ()>(()))) });

    probe!(let past = Instant::now() => sleep_until(past));
    probe!(let mut ticks = interval(MILLI) => ticks.tick());
    probe!({} => timeout(MILLI, ready(())));
    probe!(let past = Instant::now() => timeout_at(past, std::future::pending::<()>()));

    probe!(let (mut a, _b) = tokio::io::duplex(8) => a.write_u8(1));
    probe!(let (mut a, _b) = tokio::io::duplex(8) => a.flush());
    probe!(let (mut a, _) = tokio::io::duplex(8) => a.read_u8());
    probe!({} => tokio::io::empty().read_u8());
    probe!({} => tokio::io::repeat(1).read_u8());
    probe!({} => tokio::io::sink().write_u8(1));
    probe!(let long = vec![0; 2 << 20] => tokio::io::copy(&mut &long[..], &mut Vec::new()));
    probe!({} => tokio::io::copy(&mut &b""[..], &mut Vec::new()));
    probe!({} => tokio::io::copy_buf(&mut &b"x"[..], &mut Vec::new()));
    probe!(let (mut a, _b) = tokio::io::duplex(8) => tokio::io::copy(&mut a, &mut Vec::new()));
    found
}

/// For each loop: whether a task, a timer and a socket all had a turn within a few rounds of it.
pub async fn a_loop_that_yields_inside_a_combinator_lets_others_run() -> Vec<bool> {
    async fn lets_others_run<F: Future>(rounds: usize, round: impl Fn() -> F) -> bool {
        let (mut near, mut far) = tokio::net::UnixStream::pair().unwrap();
        let other = tokio::spawn(async move {
            sleep(MILLI).await;
            near.write_u8(1).await.unwrap();
            far.read_u8().await.unwrap();
        });
        yield_now().await;
        work();
        for _ in 0..rounds {
            round().await;
        }
        other.is_finished()
    }
    async fn yields_if_first(index: usize) {
        if index == 0 {
            yield_now().await;
        }
    }
    async fn spends_if_first(index: usize) {
        if index == 0 {
            coop::consume_budget().await;
        }
    }
    let unordered = |len| FuturesUnordered::from_iter((0..len).map(yields_if_first)).count();
    vec![
        lets_others_run(50, || unordered(1)).await,
        lets_others_run(50, || unordered(2)).await,
        lets_others_run(50, || join_all((0..2).map(yields_if_first))).await,
        // Past 30 futures, `join_all` gives each a waker of its own.
        lets_others_run(50, || join_all((0..40).map(yields_if_first))).await,
        lets_others_run(1000, || join_all((0..40).map(spends_if_first))).await,
    ]
}

pub async fn a_yield_that_is_polled_by_hand_is_pending_once() -> [bool; 2] {
    let mut yielding = pin!(yield_now());
    [is_ready(&mut yielding), is_ready(&mut yielding)]
}

pub async fn a_deadline_that_passes_during_the_poll_is_pending() -> Vec<bool> {
    let start = Instant::now();
    let (unpolled, mut ticks) = (sleep(MILLI), interval(MILLI));
    let mut moved = pin!(sleep(1000 * MILLI));
    work();
    moved.as_mut().reset(start + MILLI);
    let mut twice = pin!(sleep_until(start + MILLI));
    vec![
        is_ready(unpolled),
        is_ready(ticks.tick()),
        is_ready(sleep(Duration::ZERO)),
        is_ready(&mut twice),
        is_ready(&mut twice),
        moved.is_elapsed(),
        is_ready(moved),
    ]
}

pub async fn a_deadline_that_passed_before_the_poll_is_ready() -> Vec<bool> {
    let start = Instant::now();
    work();
    yield_now().await;
    let mut ticks = interval_at(start, MILLI);
    let mut moved = pin!(sleep(1000 * MILLI));
    moved.as_mut().reset(start);
    vec![
        moved.is_elapsed(),
        is_ready(sleep_until(start)),
        is_ready(ticks.tick()),
        is_ready(ticks.tick()),
        timeout_at(start, yield_now()).await.is_err(),
    ]
}

pub async fn a_timeout_does_not_fire_in_the_poll_that_used_up_its_time() -> Vec<bool> {
    let slow = || async {
        work();
        tokio::spawn(ready(())).await
    };
    vec![
        timeout(MILLI, slow()).await.is_ok(),
        timeout_at(Instant::now() + MILLI, slow()).await.is_ok(),
        timeout(Duration::ZERO, yield_now()).await.is_ok(),
    ]
}

/// Whether each kind of loop saw the socket served within a few frames.
pub async fn a_loop_that_overruns_its_frames_lets_a_socket_be_served() -> Vec<bool> {
    let mut served_in_time = Vec::new();
    for kind in 0..5 {
        let (mut client, server) = std::os::unix::net::UnixStream::pair().unwrap();
        server.set_nonblocking(true).unwrap();
        let mut server = tokio::net::UnixStream::from_std(server).unwrap();
        let served = Arc::new(AtomicBool::new(false));
        let flag = served.clone();
        tokio::spawn(async move { flag.store(server.read_u8().await.is_ok(), SeqCst) });
        yield_now().await;
        let frames = tokio::spawn(async move {
            let (mut ticks, mut reused) = (interval(MILLI), pin!(sleep(MILLI)));
            if kind == 1 {
                ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            }
            client.write_all(&[1]).unwrap();
            // Well short of the budget.
            for _ in 0..40 {
                let end = Instant::from_std(std::time::Instant::now()) + MILLI;
                work();
                match kind {
                    0 | 1 => _ = ticks.tick().await,
                    2 => sleep_until(end).await,
                    3 => _ = timeout_at(end, std::future::pending::<()>()).await,
                    _ => {
                        reused.as_mut().reset(end);
                        reused.as_mut().await;
                    }
                }
                if served.load(SeqCst) {
                    return true;
                }
            }
            false
        });
        served_in_time.push(frames.await.unwrap());
    }
    served_in_time
}

pub async fn a_loop_that_keeps_remaking_its_timer_ends() -> bool {
    // This leaves the alarm set for a timer that is gone.
    assert!(!is_ready(sleep(10 * MILLI)));
    let deadline = Instant::now() + 20 * MILLI;
    for _ in 0..1_000_000 {
        tokio::select! {
            biased;
            () = sleep_until(deadline) => return true,
            () = coop::consume_budget() => {}
        }
    }
    false
}

pub fn advance_without_timers() -> Duration {
    Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async {
            tokio::time::pause();
            let start = Instant::now();
            tokio::time::advance(5 * MILLI).await;
            start.elapsed()
        })
}
