//! Tasks that talk through channels and signals.

use harness::{Params, Target, Workload};
use rt::sync::{Barrier, Notify, broadcast, mpsc, oneshot, watch};
use std::sync::Arc;

/// Messages in a lap.
const MESSAGES: usize = 8_000;

fn main() {
    let case = |name, run: fn(Params) -> f64, sizes: &[usize], counted, unit| {
        let workload = Workload::new(name, run).sizes(sizes, counted);
        workload.metric(unit, &[Target::Tokio(2.0)])
    };
    harness::main([
        case(
            "channels/ping-pong",
            ping_pong,
            &[1, 50],
            "pairs",
            "ns/round trip",
        ),
        case(
            "channels/bounded",
            bounded,
            &[4, 100],
            "senders",
            "ns/message",
        ),
        case(
            "channels/unbounded",
            unbounded,
            &[4],
            "senders",
            "ns/message",
        ),
        case(
            "channels/oneshot",
            request_reply,
            &[1, 50],
            "clients",
            "ns/reply",
        ),
        case(
            "channels/broadcast",
            fan_out,
            &[4, 100],
            "receivers",
            "ns/delivery",
        ),
        case(
            "channels/watch",
            follow,
            &[4, 100],
            "receivers",
            "ns/delivery",
        ),
        case("channels/notify", baton, &[1, 50], "pairs", "ns/round trip"),
        Workload::new("channels/barrier", meet)
            .sizes(&[16], "tasks")
            .metric("ns/wait", &[Target::Tokio(1.0)]),
    ]);
}

/// Times `lap`, which does `MESSAGES` operations split among `params.size` parties.
fn laps<F>(params: Params, lap: fn(usize, usize) -> F) -> f64
where
    F: Future<Output = Vec<rt::task::JoinHandle<()>>> + Send + 'static,
{
    rt::run(params, async move {
        let each = MESSAGES.div_ceil(params.size);
        let mut watch = params.stopwatch();
        while watch.lap() {
            for task in lap(params.size, each).await {
                task.await.unwrap();
            }
        }
        watch.nanos_per(params.size * each)
    })
}

/// Pairs of tasks bounce a number over two channels of capacity one.
fn ping_pong(params: Params) -> f64 {
    laps(params, |pairs, each| async move {
        let pair = |_| {
            let (ping, mut pinged) = mpsc::channel(1);
            let (pong, mut ponged) = mpsc::channel(1);
            let server = rt::spawn(async move {
                while let Some(number) = pinged.recv().await {
                    pong.send(number).await.unwrap();
                }
            });
            let client = rt::spawn(async move {
                for number in 0..each {
                    ping.send(number).await.unwrap();
                    assert_eq!(ponged.recv().await, Some(number));
                }
            });
            [server, client]
        };
        (0..pairs).flat_map(pair).collect()
    })
}

/// Many tasks send to one through a channel of capacity 128.
fn bounded(params: Params) -> f64 {
    laps(params, |senders, each| async move {
        let (tx, mut rx) = mpsc::channel(128);
        let sender = |tx: mpsc::Sender<usize>| {
            rt::spawn(async move {
                for _ in 0..each {
                    tx.send(1).await.unwrap();
                }
            })
        };
        let tasks = std::iter::repeat_n(tx, senders).map(sender).collect();
        let mut total = 0;
        while let Some(number) = rx.recv().await {
            total += number;
        }
        assert_eq!(total, senders * each);
        tasks
    })
}

fn unbounded(params: Params) -> f64 {
    laps(params, |senders, each| async move {
        let (tx, mut rx) = mpsc::unbounded_channel();
        let sender = |tx: mpsc::UnboundedSender<usize>| {
            rt::spawn(async move { (0..each).for_each(|_| tx.send(1).unwrap()) })
        };
        let tasks = std::iter::repeat_n(tx, senders).map(sender).collect();
        let mut total = 0;
        while let Some(number) = rx.recv().await {
            total += number;
        }
        assert_eq!(total, senders * each);
        tasks
    })
}

/// Clients ask one actor, which answers each through a new oneshot channel.
fn request_reply(params: Params) -> f64 {
    laps(params, |clients, each| async move {
        let (tx, mut rx) = mpsc::unbounded_channel();
        let client = |tx: mpsc::UnboundedSender<_>| {
            rt::spawn(async move {
                for number in 0..each {
                    let (reply, answer) = oneshot::channel();
                    tx.send((number, reply)).unwrap();
                    assert_eq!(answer.await, Ok(number));
                }
            })
        };
        let tasks = std::iter::repeat_n(tx, clients).map(client).collect();
        while let Some((number, reply)) = rx.recv().await {
            reply.send(number).unwrap();
        }
        tasks
    })
}

/// One task sends bursts of 16 to all the others, and yields after each. Nobody lags.
fn fan_out(params: Params) -> f64 {
    laps(params, |receivers, each| async move {
        let tx = broadcast::Sender::new(each);
        let receiver = |_| {
            let mut rx = tx.subscribe();
            rt::spawn(async move {
                for number in 0..each {
                    assert_eq!(rx.recv().await, Ok(number));
                }
            })
        };
        let tasks = (0..receivers).map(receiver).collect();
        for number in 0..each {
            tx.send(number).unwrap();
            if number % 16 == 15 {
                rt::task::yield_now().await;
            }
        }
        tasks
    })
}

/// One task publishes a value, and the next only when all the others have read it.
fn follow(params: Params) -> f64 {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    laps(params, |receivers, each| async move {
        let tx = watch::Sender::new(0);
        let progress = Arc::new((AtomicUsize::new(0), Notify::new()));
        let receiver = |_| {
            let (mut rx, progress) = (tx.subscribe(), progress.clone());
            rt::spawn(async move {
                while rx.changed().await.is_ok() {
                    let round = *rx.borrow_and_update();
                    if progress.0.fetch_add(1, Relaxed) + 1 == round * receivers {
                        progress.1.notify_one();
                    }
                }
            })
        };
        let tasks = (0..receivers).map(receiver).collect();
        for round in 1..=each {
            tx.send(round).unwrap();
            progress.1.notified().await;
        }
        tasks
    })
}

/// Pairs of tasks wake each other in turn.
fn baton(params: Params) -> f64 {
    laps(params, |pairs, each| async move {
        let pair = |_| {
            let signals = Arc::new([Notify::new(), Notify::new()]);
            signals[0].notify_one();
            [0, 1].map(|side| {
                let signals = signals.clone();
                rt::spawn(async move {
                    for _ in 0..each {
                        signals[side].notified().await;
                        signals[1 - side].notify_one();
                    }
                })
            })
        };
        (0..pairs).flat_map(pair).collect()
    })
}

fn meet(params: Params) -> f64 {
    laps(params, |tasks, each| async move {
        let task = |barrier: Arc<Barrier>| {
            rt::spawn(async move {
                for _ in 0..each {
                    barrier.wait().await;
                }
            })
        };
        std::iter::repeat_n(Arc::new(Barrier::new(tasks)), tasks)
            .map(task)
            .collect()
    })
}
