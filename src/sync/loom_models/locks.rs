//! Models of everything that is built on a bare wait queue.

use std::pin::pin;

use loom::future::block_on;
use loom::sync::Arc;

use super::{Plain, poll_once, spawn_with};
use crate::sync::{Barrier, Mutex, Notify, OnceCell, RwLock, Semaphore, SetOnce};

#[test]
fn mutex_excludes_and_hands_over() {
    loom::model(|| {
        let mutex = Arc::new(Mutex::<Plain>::default());
        let bump = |mutex: &Mutex<Plain>| block_on(mutex.lock()).bump();
        let other = spawn_with(&mutex, bump);
        bump(&mutex);
        bump(&mutex);
        other.join().unwrap();
        assert_eq!(mutex.try_lock().unwrap().get(), 3);
    });
}

#[test]
fn mutex_wakes_the_latest_waker() {
    loom::model(|| {
        let mutex = Arc::new(Mutex::<Plain>::default());
        let guard = mutex.try_lock().unwrap();
        let other = spawn_with(&mutex, |mutex| {
            let mut lock = pin!(mutex.lock());
            match poll_once(lock.as_mut()) {
                std::task::Poll::Ready(guard) => guard.get(),
                std::task::Poll::Pending => block_on(lock).get(),
            }
        });
        guard.bump();
        drop(guard);
        assert_eq!(other.join().unwrap(), 1);
    });
}

#[test]
fn rwlock_downgrade_admits_a_reader() {
    loom::model(|| {
        let lock = Arc::new(RwLock::<Plain>::default());
        let reader = spawn_with(&lock, |lock| block_on(lock.read()).get());
        let guard = block_on(lock.write());
        guard.bump();
        let guard = guard.downgrade();
        assert!(reader.join().unwrap() <= guard.get());
    });
}

#[test]
fn semaphore_cancel_races_grant() {
    loom::model(|| {
        let semaphore = Arc::new(Semaphore::new(1));
        let mut greedy = Box::pin(semaphore.acquire_many(2));
        assert!(poll_once(greedy.as_mut()).is_pending());
        let other = spawn_with(&semaphore, |semaphore| {
            semaphore.add_permits(1);
            drop(block_on(semaphore.acquire_many(2)).unwrap());
        });
        drop(greedy);
        other.join().unwrap();
        assert_eq!(semaphore.available_permits(), 2);
    });
}

#[test]
fn semaphore_close_races_acquire() {
    loom::model(|| {
        let semaphore = Arc::new(Semaphore::new(1));
        let closer = spawn_with(&semaphore, Semaphore::close);
        let mut acquire = Box::pin(semaphore.acquire_many(2));
        // The second poll may come between the dequeuing and the unlocking.
        let polled = (0..2)
            .map(|_| poll_once(acquire.as_mut()))
            .find(|poll| poll.is_ready());
        match polled {
            Some(std::task::Poll::Ready(result)) => assert!(result.is_err()),
            _ => assert!(block_on(acquire).is_err()),
        }
        closer.join().unwrap();
        assert_eq!(semaphore.available_permits(), 1);
    });
}

#[test]
fn notify_one_survives_a_cancelled_waiter() {
    loom::model(|| {
        let shared = Arc::new((Notify::new(), Plain::default()));
        let mut cancelled = Box::pin(shared.0.notified());
        assert!(!cancelled.as_mut().enable());
        let notifier = spawn_with(&shared, |(notify, data)| {
            data.bump();
            notify.notify_one();
        });
        drop(cancelled);
        block_on(shared.0.notified());
        assert_eq!(shared.1.get(), 1);
        notifier.join().unwrap();
    });
}

#[test]
fn notify_waiters_reaches_a_future_that_is_joining() {
    loom::model(|| {
        let notify = Arc::new(Notify::new());
        let notified = notify.notified();
        let notifier = spawn_with(&notify, Notify::notify_waiters);
        block_on(notified);
        notifier.join().unwrap();
    });
}

#[test]
fn barrier_has_one_leader_each_time() {
    loom::model(|| {
        let barrier = Arc::new(Barrier::new(2));
        let twice = |barrier: &Barrier| [(); 2].map(|()| block_on(barrier.wait()).is_leader());
        let other = spawn_with(&barrier, twice);
        assert_eq!(twice(&barrier).map(|leader| !leader), other.join().unwrap());
    });
}

#[test]
fn once_cell_initialises_once() {
    loom::model(|| {
        let shared = Arc::new((OnceCell::new(), Plain::default()));
        let get = |(cell, runs): &(OnceCell<Box<Plain>>, Plain)| {
            let compute = || async {
                runs.bump();
                Plain::one()
            };
            block_on(cell.get_or_init(compute)).get()
        };
        let other = spawn_with(&shared, get);
        assert_eq!(
            (get(&shared), other.join().unwrap(), shared.1.get()),
            (1, 1, 1)
        );
    });
}

#[test]
fn set_once_has_one_winner() {
    loom::model(|| {
        let cell = Arc::new(SetOnce::new());
        let set = |cell: &SetOnce<Box<Plain>>| cell.set(Plain::one()).is_ok();
        let other = spawn_with(&cell, set);
        let won = set(&cell);
        assert_eq!(block_on(cell.wait()).get(), 1);
        assert_ne!(won, other.join().unwrap());
    });
}

#[test]
fn set_once_wakes_a_waiter() {
    loom::model(|| {
        let cell = Arc::new(SetOnce::new());
        let waiter = spawn_with(&cell, |cell: &SetOnce<Box<Plain>>| {
            block_on(cell.wait()).get()
        });
        cell.set(Plain::one()).unwrap();
        assert_eq!(waiter.join().unwrap(), 1);
    });
}
