use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt};
use tokio::runtime::Builder;
use tokio::sync::{Barrier, Mutex, Notify, RwLock, Semaphore, broadcast, mpsc, oneshot, watch};
use tokio::task::{
    JoinSet, LocalSet, block_in_place, coop, spawn_blocking, spawn_local, yield_now,
};
use tokio::time::{interval, sleep, timeout};

use crate::program::{Lingerer, Outcome, Place, Program, Ready, Step, Work};

const HOUR: Duration = Duration::from_secs(3600);
const PERMITS: usize = 2;

/// What all tasks of a program share.
struct World {
    counter: Mutex<usize>,
    /// Equal whenever no writer has them.
    pair: RwLock<[usize; 2]>,
    semaphore: Semaphore,
    inside: AtomicUsize,
    barrier: Barrier,
    leaders: AtomicUsize,
    /// Each message is its `Send` step's id, and its place in that step.
    messages: mpsc::WeakSender<(usize, usize)>,
    senders: AtomicUsize,
    /// Lingerers that were dropped, or ran to their end.
    ended: Arc<AtomicUsize>,
}

struct CountsDrop(Arc<AtomicUsize>);

impl Drop for CountsDrop {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

pub fn run(program: &Program) -> Outcome {
    let mut builder = Builder::new_current_thread();
    if let Some(workers) = program.workers {
        builder = Builder::new_multi_thread();
        builder.worker_threads(workers);
    }
    let rt = builder.enable_all().build().unwrap();
    let (messages, inbox) = mpsc::channel(program.capacity);
    let world = Arc::new(World {
        counter: Mutex::new(0),
        pair: RwLock::new([0; 2]),
        semaphore: Semaphore::new(PERMITS),
        inside: AtomicUsize::new(0),
        barrier: Barrier::new(program.tasks.len()),
        leaders: AtomicUsize::new(0),
        messages: messages.downgrade(),
        senders: AtomicUsize::new(0),
        ended: Arc::default(),
    });
    let collector = rt.spawn(collect(inbox));
    let start = |(place, steps): &(Place, Vec<Step>)| {
        let task = perform(world.clone(), steps.clone());
        match place {
            Place::Spawned => tokio::spawn(task).map(Result::unwrap).boxed(),
            Place::Local => spawn_local(task).map(Result::unwrap).boxed(),
            Place::Main => task,
        }
    };
    let main = async { join_all(program.tasks.iter().map(start)).await };
    let mut outcome = LocalSet::new().block_on(&rt, main);
    drop(messages);
    outcome.push(rt.block_on(collector).unwrap());

    let handle = rt.handle().clone();
    drop(rt);
    let late = futures::executor::block_on(handle.spawn(async {}));
    outcome.extend([
        format!(
            "late spawn cancelled: {}",
            late.is_err_and(|error| error.is_cancelled())
        ),
        format!("lingerers ended: {:?}", world.ended),
        format!("counter: {}", world.counter.try_lock().unwrap()),
        format!("pair: {:?}", world.pair.try_read().unwrap()),
        format!("permits: {}", world.semaphore.available_permits()),
        format!("leaders: {:?}", world.leaders),
    ]);
    outcome
}

async fn collect(mut inbox: mpsc::Receiver<(usize, usize)>) -> String {
    let (mut counts, mut in_order) = (BTreeMap::new(), true);
    while let Some((sender, place)) = inbox.recv().await {
        let count = counts.entry(sender).or_insert(0);
        in_order &= place == *count;
        *count += 1;
    }
    let mut counts = Vec::from_iter(counts.into_values());
    counts.sort();
    format!("received {counts:?}, in order: {in_order}")
}

fn perform(world: Arc<World>, steps: Vec<Step>) -> BoxFuture<'static, String> {
    Box::pin(async move {
        let mut seen = Vec::new();
        for step in steps {
            seen.push(take(&world, step).await);
        }
        format!("[{}]", seen.join("; "))
    })
}

/// Runs `future` in a task that is spawned from outside the workers. On tokio, a task that a worker
/// spawns or wakes may inherit what is left of another task's budget.
async fn with_full_budget(future: impl Future<Output = String> + Send + 'static) -> String {
    let task = spawn_blocking(|| tokio::spawn(future)).await.unwrap();
    task.await.unwrap()
}

async fn take(world: &Arc<World>, step: Step) -> String {
    let nested = |steps| perform(world.clone(), steps);
    match step {
        Step::Hold(work) => work.run(),
        Step::Yield => yield_now().await,
        Step::Sleep(length) => {
            let start = std::time::Instant::now();
            sleep(length).await;
            return format!("early {}", start.elapsed() < length);
        }
        Step::Ticks(period, count) => {
            let mut ticks = interval(period);
            let (first, mut due) = (ticks.tick().await, Vec::new());
            for _ in 0..count {
                due.push(ticks.tick().await - first);
            }
            return format!("ticks {due:?}");
        }
        Step::Mutex(work) => {
            let mut counter = world.counter.lock().await;
            let read = *counter;
            work.run();
            yield_now().await;
            *counter = read + 1;
        }
        Step::RwLock { write: true, work } => {
            let mut pair = world.pair.write().await;
            pair[0] += 1;
            work.run();
            yield_now().await;
            pair[1] += 1;
        }
        Step::RwLock { write: false, work } => {
            let pair = world.pair.read().await;
            work.run();
            return format!("torn {}", pair[0] != pair[1]);
        }
        Step::Semaphore(work) => {
            let _permit = world.semaphore.acquire().await.unwrap();
            let others = world.inside.fetch_add(1, SeqCst);
            work.run();
            yield_now().await;
            world.inside.fetch_sub(1, SeqCst);
            return format!("crowded {}", others >= PERMITS);
        }
        Step::Send(count) => {
            let (id, messages) = (
                world.senders.fetch_add(1, SeqCst),
                world.messages.upgrade().unwrap(),
            );
            for place in 0..count {
                messages.send((id, place)).await.unwrap();
            }
        }
        Step::Barrier => {
            let is_leader = world.barrier.wait().await.is_leader();
            world.leaders.fetch_add(is_leader.into(), SeqCst);
        }
        Step::NowOrNever(runs) => return with_full_budget(async { now_or_never(runs) }).await,
        Step::Unordered { items, width, work } => {
            return with_full_budget(unordered(items, width, work)).await;
        }
        Step::Select { items, work } => return select(items, work).await,
        Step::TimeoutOfReady(work) => {
            return with_full_budget(async move {
                let (tx, rx) = oneshot::channel();
                tx.send(1).unwrap();
                let receive = async {
                    work.run();
                    rx.await
                };
                format!("{:?}", timeout(Duration::from_micros(100), receive).await)
            })
            .await;
        }
        Step::TimeoutOfPending(length) => {
            return format!("{:?}", timeout(length, pending::<()>()).await);
        }
        Step::Converse(rounds) => return converse(rounds).await,
        Step::SpawnBlocking(work) => {
            let (tx, mut rx) = mpsc::channel(1);
            let job = spawn_blocking(move || {
                work.run();
                (0..2).try_for_each(|number| tx.blocking_send(number))
            });
            return format!(
                "{:?}",
                (rx.recv().await, rx.recv().await, job.await.unwrap())
            );
        }
        Step::BlockInPlace(work) => {
            let child = tokio::spawn(async { 7 });
            let output = block_in_place(|| {
                work.run();
                tokio::runtime::Handle::current().block_on(child)
            });
            return format!("in place {}", output.unwrap());
        }
        Step::Abort => {
            let drops = Arc::new(AtomicUsize::new(0));
            let guard = CountsDrop(drops.clone());
            let task = tokio::spawn(async move { (sleep(HOUR).await, guard).0 });
            yield_now().await;
            task.abort();
            return format!(
                "cancelled {} {drops:?}",
                task.await.unwrap_err().is_cancelled()
            );
        }
        Step::Panic => {
            let task = tokio::spawn(async { std::panic::resume_unwind(Box::new(7_u8)) });
            let payload = task.await.unwrap_err().into_panic();
            return format!("panicked {:?}", payload.downcast_ref::<u8>());
        }
        Step::Linger(kind) => linger(kind, CountsDrop(world.ended.clone())).await,
        Step::Spawn(steps) => return tokio::spawn(nested(steps)).await.unwrap(),
        Step::JoinSet(tasks) => {
            let mut outputs = JoinSet::from_iter(tasks.into_iter().map(nested))
                .join_all()
                .await;
            outputs.sort();
            return outputs.concat();
        }
        Step::Join(left, right) => {
            return format!("{:?}", tokio::join!(nested(left), nested(right)));
        }
        Step::LongTimeout(steps) => return format!("{:?}", timeout(HOUR, nested(steps)).await),
    }
    String::new()
}

fn now_or_never(runs: Vec<(Work, Ready, usize)>) -> String {
    fn is_ready(future: impl Future) -> bool {
        future.now_or_never().is_some()
    }
    let attempt = |kind| match kind {
        Ready::Receive => {
            let (tx, mut rx) = mpsc::unbounded_channel();
            tx.send(()).is_ok() && is_ready(rx.recv())
        }
        Ready::Send => {
            let (tx, _rx) = mpsc::channel(1);
            is_ready(tx.send(()))
        }
        Ready::Lock => is_ready(Mutex::new(()).lock()),
        Ready::Oneshot => {
            let (tx, rx) = oneshot::channel();
            tx.send(()).is_ok() && is_ready(rx)
        }
        Ready::Watch => is_ready(watch::channel(()).1.wait_for(|()| true)),
        Ready::ClosedSemaphore => {
            let semaphore = Semaphore::new(0);
            semaphore.close();
            is_ready(semaphore.acquire())
        }
        Ready::Unconstrained => is_ready(coop::unconstrained(Mutex::new(()).lock())),
    };
    let count = |(work, kind, count): (Work, Ready, usize)| {
        work.run();
        (0..count).filter(|_| attempt(kind)).count()
    };
    format!("ready {:?}", Vec::from_iter(runs.into_iter().map(count)))
}

/// This deadlocks if the budget ends while a buffered future has the lock's permit.
async fn unordered(items: usize, width: usize, work: Work) -> String {
    let sum = &Mutex::new(0);
    let add = |item| async move {
        work.run();
        *sum.lock().await += item;
    };
    let mut added = futures::stream::iter(0..items)
        .map(add)
        .buffer_unordered(width)
        .boxed();
    while added.next().await.is_some() {
        *sum.lock().await += 100;
    }
    format!("sum {}", sum.lock().await)
}

async fn select(items: usize, work: Work) -> String {
    let [mut left, mut right] = [1, 1000].map(|value| {
        let (tx, rx) = mpsc::channel(3);
        tokio::spawn(async move {
            work.run();
            for _ in 0..items {
                tx.send(value).await.unwrap();
            }
        });
        rx
    });
    let mut sum = 0;
    while sum < 1001 * items {
        tokio::select! {
            Some(value) = left.recv() => sum += value,
            Some(value) = right.recv() => sum += value,
            () = sleep(HOUR) => break,
        }
    }
    format!("selected {sum}")
}

async fn converse(rounds: usize) -> String {
    let (ask, mut questions) = watch::channel(0);
    let (answer, mut answers) = broadcast::channel(1);
    let notify = Arc::new(Notify::new());
    let (notified, (bye, farewell)) = (notify.clone(), oneshot::channel());
    tokio::spawn(async move {
        while questions.changed().await.is_ok() {
            answer.send(*questions.borrow_and_update() * 2).unwrap();
        }
        notified.notified().await;
        bye.send(())
    });
    let mut heard = Vec::new();
    for round in 0..rounds {
        ask.send(round).unwrap();
        heard.push(answers.recv().await);
    }
    drop(ask);
    notify.notify_one();
    format!("{heard:?} {:?}", farewell.await)
}

async fn linger(kind: Lingerer, guard: CountsDrop) {
    if let Lingerer::Job(work) = kind {
        let (started, has_started) = oneshot::channel();
        spawn_blocking(move || {
            started.send(()).unwrap();
            work.run();
            drop(guard);
        });
        return has_started.await.unwrap();
    }
    tokio::spawn(async move {
        let _guard = guard;
        let (_tx, mut rx) = mpsc::channel::<()>(1);
        loop {
            match kind {
                Lingerer::Asleep => sleep(HOUR).await,
                Lingerer::Receiving => _ = rx.recv().await,
                _ => yield_now().await,
            }
        }
    });
}
