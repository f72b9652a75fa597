//! Real threads racing on the channels and locks, more of them than there are cores.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use futures::FutureExt;
use futures::executor::block_on;
use unstall::sync::broadcast::error::RecvError;
use unstall::sync::{Barrier, Mutex, Notify, RwLock, Semaphore, broadcast, mpsc, oneshot, watch};

const THREADS: usize = 6;
const ROUNDS: usize = 5_000;

fn on_threads(work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for id in 0..THREADS {
            let work = &work;
            scope.spawn(move || work(id));
        }
    });
}

/// Receives `(sender, sequence number)` pairs to the end, and checks that none is out of place.
fn expect_all_in_order(mut recv: impl FnMut() -> Option<(usize, Box<usize>)>) {
    let mut next = [0; THREADS];
    while let Some((id, number)) = recv() {
        assert_eq!(*number, next[id]);
        next[id] += 1;
    }
    assert_eq!(next, [ROUNDS; THREADS]);
}

#[test]
fn bounded_keeps_each_senders_order_through_cancellations() {
    for capacity in [1, 7, 1000] {
        let (tx, mut rx) = mpsc::channel(capacity);
        let receiver = thread::spawn(move || {
            expect_all_in_order(|| rx.blocking_recv());
            assert_eq!(rx.capacity(), capacity);
        });
        on_threads(|id| {
            for number in 0..ROUNDS {
                drop(tx.reserve_many(number % 3).now_or_never());
                tx.blocking_send((id, Box::new(number))).unwrap();
            }
        });
        drop(tx);
        receiver.join().unwrap();
    }
}

#[test]
fn unbounded_keeps_each_senders_order() {
    let (tx, mut rx) = mpsc::unbounded_channel();
    let receiver = thread::spawn(move || expect_all_in_order(|| rx.blocking_recv()));
    on_threads(|id| (0..ROUNDS).for_each(|number| tx.send((id, Box::new(number))).unwrap()));
    drop(tx);
    receiver.join().unwrap();
}

#[test]
fn values_may_be_empty_or_highly_aligned() {
    #[repr(align(256))]
    #[derive(Debug, PartialEq)]
    struct Aligned(usize);

    let (empty_tx, mut empty_rx) = mpsc::unbounded_channel();
    let (tx, mut rx) = mpsc::unbounded_channel();
    for number in 0..1000 {
        empty_tx.send(()).unwrap();
        tx.send(Aligned(number)).unwrap();
    }
    assert!((0..1000).all(|number| rx.try_recv() == Ok(Aligned(number))));
    assert_eq!(
        empty_rx.blocking_recv_many(&mut Vec::new(), usize::MAX),
        1000
    );
}

#[test]
fn locks_exclude_through_cancellations() {
    let (mutex, rwlock, semaphore) = (Mutex::new(0), RwLock::new((0, 0)), Semaphore::new(3));
    let inside = AtomicUsize::new(0);
    on_threads(|id| {
        for _ in 0..ROUNDS {
            drop(mutex.lock().now_or_never());
            *mutex.blocking_lock() += 1;

            drop(rwlock.write().now_or_never());
            let mut pair = rwlock.blocking_write();
            *pair = (pair.0 + 1, pair.1 + 1);
            let pair = pair.downgrade();
            assert_eq!(pair.0, pair.1);
            drop(pair);

            let wanted = 1 + id % 3;
            drop(semaphore.acquire_many(3).now_or_never());
            let _permits = semaphore.blocking_acquire_many(wanted as u32).unwrap();
            assert!(inside.fetch_add(wanted, SeqCst) + wanted <= 3);
            inside.fetch_sub(wanted, SeqCst);
        }
    });
    assert_eq!(
        (mutex.into_inner(), rwlock.into_inner().0),
        (THREADS * ROUNDS, THREADS * ROUNDS)
    );
    assert_eq!(semaphore.available_permits(), 3);
}

#[test]
fn a_baton_goes_round_by_notify_and_watch_and_barrier() {
    let batons: [Notify; THREADS] = Default::default();
    let (turn, barrier, leaders) = (
        watch::Sender::new(0),
        Barrier::new(THREADS),
        AtomicUsize::new(0),
    );
    batons[0].notify_one();
    on_threads(|id| {
        let mut turns = turn.subscribe();
        block_on(async {
            for round in 0..ROUNDS / 10 {
                batons[id].notified().await;
                batons[(id + 1) % THREADS].notify_one();
                drop(turns.wait_for(|&turn| turn == round * THREADS + id).await);
                turn.send_modify(|turn| *turn += 1);
                leaders.fetch_add(barrier.wait().await.is_leader().into(), SeqCst);
            }
        });
    });
    assert_eq!(leaders.into_inner(), ROUNDS / 10);
}

#[test]
fn broadcast_accounts_for_every_value_as_received_or_missed() {
    let tx = broadcast::Sender::<(usize, usize)>::new(8);
    let receivers = [(); 3].map(|()| {
        let mut rx = tx.subscribe();
        thread::spawn(move || {
            let (mut total, mut next) = (0, [0; THREADS]);
            loop {
                total += match rx.blocking_recv() {
                    Ok((id, number)) => {
                        assert!(number >= std::mem::replace(&mut next[id], number + 1));
                        1
                    }
                    Err(RecvError::Lagged(missed)) => missed as usize,
                    Err(RecvError::Closed) => return total,
                };
            }
        })
    });
    on_threads(|id| (0..ROUNDS).for_each(|number| assert_eq!(tx.send((id, number)).unwrap(), 3)));
    drop(tx);
    assert_eq!(
        receivers.map(|receiver| receiver.join().unwrap()),
        [THREADS * ROUNDS; 3]
    );
}

#[test]
fn field_17_a_oneshot_value_that_races_close_ends_up_on_exactly_one_side() {
    let value = Arc::new(());
    let (senders, receivers): (Vec<_>, Vec<_>) =
        (0..20 * ROUNDS).map(|_| oneshot::channel()).unzip();
    // Each side waits for the other now and then, so that they stay on the same channels.
    let in_step = std::sync::Barrier::new(2);
    let keep_step = |index: usize| _ = (index % 256 == 0).then(|| in_step.wait());
    thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let send = |(index, tx): (_, oneshot::Sender<_>)| {
                keep_step(index);
                tx.send(value.clone()).is_ok()
            };
            senders
                .into_iter()
                .enumerate()
                .map(send)
                .collect::<Vec<_>>()
        });
        let receive = |(index, mut rx): (_, oneshot::Receiver<_>)| {
            keep_step(index);
            rx.close();
            rx.try_recv().is_ok()
        };
        let received: Vec<_> = receivers.into_iter().enumerate().map(receive).collect();
        assert!(received == sender.join().unwrap());
    });
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn field_17_a_broadcast_value_that_is_not_sync_is_cloned_by_one_thread_at_a_time() {
    struct CountsClones(Cell<usize>);

    impl Clone for CountsClones {
        fn clone(&self) -> Self {
            let before = self.0.get();
            // Long enough for the others to arrive, and to give up spinning.
            thread::sleep(std::time::Duration::from_micros(200));
            self.0.set(before + 1);
            Self(Cell::new(before))
        }
    }

    let tx = broadcast::Sender::new(16);
    let receivers = [(); THREADS].map(|()| Mutex::new(tx.subscribe()));
    assert!((0..16).all(|_| tx.send(CountsClones(Cell::new(0))).is_ok()));
    let ranks = [const { AtomicUsize::new(0) }; 16];
    on_threads(|id| {
        for ranks in &ranks {
            let rank = receivers[id].blocking_lock().try_recv().unwrap().0.get();
            ranks.fetch_or(1 << rank, SeqCst);
        }
    });
    assert_eq!(ranks.map(AtomicUsize::into_inner), [(1 << THREADS) - 1; 16]);
}
