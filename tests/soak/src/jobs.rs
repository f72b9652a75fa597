//! The kinds of load. Each job checks its own results.

use std::future::pending;
use std::hash::{DefaultHasher, Hasher};
use std::hint::black_box;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::{FuturesUnordered, StreamExt};
use unstall::Handle;
use unstall::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use unstall::net::{TcpListener, TcpStream, UnixStream};
use unstall::sync::{Mutex, Semaphore, broadcast, mpsc, oneshot};
use unstall::task::{JoinHandle, block_in_place, yield_now};
use unstall::time::{sleep, timeout};

use crate::ledger::{spawn, spawn_blocking};

pub static BYTES_CHECKED: AtomicU64 = AtomicU64::new(0);

/// Runs one job, on an executor that was built with `procs` Ps.
pub async fn any(mut random: Rng, procs: usize) {
    let random = &mut random;
    match random.u8(..100) {
        0..18 => fan_out(random).await,
        18..28 => assert_eq!(tree(9).await, 512),
        28..34 => detached(random).await,
        34..40 => aborts(random).await,
        40..44 => panics(random).await,
        44..50 => timers(random).await,
        50..56 => channels(random).await,
        56..60 => locks(random).await,
        60..65 => unix_echo(random).await,
        65..68 => tcp_echo(random).await,
        68..96 => blocking(random).await,
        96 => computing(random).await,
        _ => {
            let procs = random.usize((procs / 2).max(1)..=2 * procs);
            Handle::current().set_procs(procs).unwrap();
        }
    }
}

fn micros(random: &mut Rng, most: u64) -> Duration {
    Duration::from_micros(random.u64(..=most))
}

async fn join_all<T>(tasks: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    let mut outputs = Vec::new();
    for task in tasks {
        outputs.push(task.await.unwrap());
    }
    outputs
}

fn spawn_many<F>(count: usize, task: impl FnMut(usize) -> F) -> Vec<JoinHandle<F::Output>>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    (0..count).map(task).map(spawn).collect()
}

async fn fan_out(random: &mut Rng) {
    let count = random.usize(1..4000);
    let tasks = spawn_many(count, |index| async move {
        if index % 8 == 0 {
            yield_now().await;
        }
        index
    });
    assert!(join_all(tasks).await.into_iter().eq(0..count));
}

/// Counts the leaves.
fn tree(depth: u32) -> BoxFuture<'static, u32> {
    async move {
        match depth {
            0 => 1,
            _ => join_all(spawn_many(2, |_| tree(depth - 1)))
                .await
                .iter()
                .sum(),
        }
    }
    .boxed()
}

/// Tasks that nobody joins, from a thread with no P. Only the ledger knows whether they ended.
async fn detached(random: &mut Rng) {
    let count = random.usize(1..2000);
    let spawner = spawn_blocking(move || drop(spawn_many(count, |_| async {})));
    spawner.await.unwrap();
}

async fn aborts(random: &mut Rng) {
    let tasks = spawn_many(64, |index| async move {
        match index % 4 {
            0 => pending().await,
            1 => sleep(Duration::from_secs(3600)).await,
            2 => loop {
                yield_now().await;
            },
            // These race with their abort.
            _ => yield_now().await,
        }
    });
    for _ in 0..random.u8(..3) {
        yield_now().await;
    }
    let handles: Vec<_> = tasks.iter().map(JoinHandle::abort_handle).collect();
    let abort = move || handles.iter().for_each(|task| task.abort());
    if random.bool() {
        spawn_blocking(abort);
    } else {
        abort();
    }
    for (index, task) in tasks.into_iter().enumerate() {
        assert!(
            task.await
                .map_or_else(|error| error.is_cancelled(), |()| index % 4 == 3)
        );
    }
}

async fn panics(random: &mut Rng) {
    // Unlike `panic!`, this skips the hook that would fail the run.
    fn unwind(payload: u64) {
        std::panic::resume_unwind(Box::new(payload));
    }
    let payload = random.u64(..);
    let tasks = [
        spawn(async move { unwind(payload) }),
        spawn(yield_now().map(move |()| block_in_place(|| unwind(payload)))),
        spawn_blocking(move || unwind(payload)),
    ];
    for task in tasks {
        let caught = task.await.unwrap_err().into_panic();
        assert_eq!(caught.downcast_ref(), Some(&payload));
    }
}

async fn timers(random: &mut Rng) {
    async fn nap(length: Duration) {
        let start = Instant::now();
        timeout(Duration::from_secs(3600), sleep(length))
            .await
            .unwrap();
        assert!(start.elapsed() >= length, "a timer fired early");
    }
    let tasks = spawn_many(64, |_| nap(micros(random, 2000)));
    // Its wakers are not those of tasks.
    let foreign: FuturesUnordered<_> = (0..16).map(|_| nap(micros(random, 2000))).collect();
    assert_eq!(foreign.count().await, 16);
    timeout(micros(random, 500), pending::<()>())
        .await
        .unwrap_err();
    join_all(tasks).await;
}

async fn channels(random: &mut Rng) {
    const SENDERS: usize = 4;
    const MESSAGES: usize = 64;
    let (sender, mut receiver) = mpsc::channel(random.usize(1..32));
    let (news, _) = broadcast::channel(1);
    let tasks = spawn_many(SENDERS, |from| {
        let (sender, mut news) = (sender.clone(), news.subscribe());
        async move {
            let key: usize = news.recv().await.unwrap();
            for number in 0..MESSAGES {
                sender.send((from, number ^ key)).await.unwrap();
            }
        }
    });
    drop(sender);
    let (key, mut expected) = (random.usize(..), [0; SENDERS]);
    news.send(key).unwrap();
    while let Some((from, number)) = receiver.recv().await {
        assert_eq!(number ^ key, expected[from]);
        expected[from] += 1;
    }
    assert_eq!(expected, [MESSAGES; SENDERS]);
    join_all(tasks).await;
}

async fn locks(random: &mut Rng) {
    let shared = Arc::new((Semaphore::new(random.usize(1..4)), Mutex::new(0)));
    let tasks = spawn_many(32, |_| {
        let (shared, patience) = (Arc::clone(&shared), micros(random, 200));
        async move {
            drop(timeout(patience, shared.1.lock()).await);
            let _permit = shared.0.acquire().await.unwrap();
            let mut count = shared.1.lock().await;
            let seen = *count;
            yield_now().await;
            *count = seen + 1;
        }
    });
    join_all(tasks).await;
    assert_eq!(*shared.1.lock().await, 32);
}

/// Sends random bytes from `near` to `far` and back, and compares checksums.
async fn echo<S: AsyncRead + AsyncWrite + Send + 'static>(random: &mut Rng, near: S, far: S) {
    let (length, mut random) = (random.u64(1..400_000), random.fork());
    let (mut reader, mut writer) = io::split(near);
    let server = spawn(async move {
        let (reader, mut writer) = io::split(far);
        let copied = io::copy(&mut reader.take(length), &mut writer).await;
        // Still open, since closing may discard what is in flight.
        (copied.unwrap(), writer)
    });
    let sender = spawn(async move {
        let (mut sum, mut chunk, mut left) = (DefaultHasher::new(), vec![0; 1 << 16], length);
        while left > 0 {
            let chunk = &mut chunk[..random.u64(1..=left.min(1 << 16)) as usize];
            random.fill(chunk);
            sum.write(chunk);
            writer.write_all(chunk).await.unwrap();
            left -= chunk.len() as u64;
        }
        sum.finish()
    });
    let (mut sum, mut echoed) = (DefaultHasher::new(), vec![0; length as usize]);
    reader.read_exact(&mut echoed).await.unwrap();
    sum.write(&echoed);
    assert_eq!(sum.finish(), sender.await.unwrap());
    assert_eq!(server.await.unwrap().0, length);
    BYTES_CHECKED.fetch_add(length, Relaxed);
}

async fn unix_echo(random: &mut Rng) {
    let (near, far) = UnixStream::pair().unwrap();
    echo(random, near, far).await;
}

async fn tcp_echo(random: &mut Rng) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let near = spawn(TcpStream::connect(listener.local_addr().unwrap()));
    let (far, _) = listener.accept().await.unwrap();
    let near = near.await.unwrap().unwrap();
    for stream in [&near, &far] {
        stream.set_nodelay(true).unwrap();
        // Or closed connections would use up the ports.
        stream.set_zero_linger().unwrap();
    }
    echo(random, near, far).await;
}

async fn blocking(random: &mut Rng) {
    let tasks = spawn_many(12, |_| {
        let (kind, nap, value) = (random.u8(..6), micros(random, 500), random.u64(..));
        async move {
            let slowly = move || {
                std::thread::sleep(nap);
                value
            };
            let got = match kind {
                0 => slowly(),
                1 => block_in_place(slowly),
                2 => spawn_blocking(slowly).await.unwrap(),
                3 => Handle::current()
                    .block_on(spawn(async move { value }))
                    .unwrap(),
                4 => {
                    let (sender, receiver) = oneshot::channel();
                    spawn(async move { sender.send(value) });
                    receiver.blocking_recv().unwrap()
                }
                _ => {
                    // Only a handoff lets the child run.
                    let (sender, receiver) = std::sync::mpsc::channel();
                    spawn(async move { sender.send(value) });
                    receiver.recv().unwrap()
                }
            };
            assert_eq!(got, value);
            // Its next poll may be sent aside.
            yield_now().await;
        }
    });
    join_all(tasks).await;
}

async fn computing(random: &mut Rng) {
    let (end, mut random) = (Instant::now() + micros(random, 6000), random.fork());
    let task = spawn(async move {
        while Instant::now() < end {
            black_box(random.u64(..));
        }
        yield_now().await;
    });
    task.await.unwrap();
}
