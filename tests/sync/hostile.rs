//! Wakers, destructors and clones that panic, or that call back into the channel or lock they came
//! from. A call made under an internal lock would hang these tests.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{RawWaker, RawWakerVTable, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use unstall::sync::{
    Barrier, Mutex, Notify, OnceCell, RwLock, Semaphore, SetOnce, broadcast, mpsc, oneshot, watch,
};

use crate::probe::{Counter, OnDrop, Task};

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Clone,
    Wake,
    Drop,
}

/// A waker that tells `hook` of each call on it or on its clones.
fn hooked(hook: impl Fn(Call) + Send + Sync + 'static) -> Waker {
    type Hook = Box<dyn Fn(Call) + Send + Sync>;
    static VTABLE: RawWakerVTable = RawWakerVTable::new(
        |data| {
            // SAFETY: each waker owns one count of the `Arc`.
            unsafe {
                (*data.cast::<Hook>())(Call::Clone);
                Arc::increment_strong_count(data.cast::<Hook>());
            }
            RawWaker::new(data, &VTABLE)
        },
        // SAFETY: as above.
        |data| unsafe { Arc::from_raw(data.cast::<Hook>())(Call::Wake) },
        // SAFETY: as above.
        |data| unsafe { (*data.cast::<Hook>())(Call::Wake) },
        // SAFETY: as above.
        |data| unsafe { Arc::from_raw(data.cast::<Hook>())(Call::Drop) },
    );
    let hook: Arc<Hook> = Arc::new(Box::new(hook));
    // SAFETY: the table counts references correctly, and the hook is thread safe.
    unsafe { Waker::new(Arc::into_raw(hook).cast(), &VTABLE) }
}

fn panics_on(call: Call) -> Waker {
    hooked(move |seen| assert!(seen != call, "a waker panicked on purpose"))
}

#[track_caller]
fn assert_panics<T>(action: impl FnOnce() -> T) {
    assert!(catch_unwind(AssertUnwindSafe(action)).is_err());
}

/// Something that any number of futures can wait for, and one call that lets them all finish.
struct Gate {
    wait: Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>,
    open: Box<dyn FnOnce()>,
}

impl Gate {
    fn new<S, F>(shared: S, wait: fn(Arc<S>) -> F, open: impl FnOnce(&S) + 'static) -> Self
    where
        S: Send + Sync + 'static,
        F: Future<Output: Sized> + Send + 'static,
    {
        let shared = Arc::new(shared);
        let opener = shared.clone();
        Self {
            wait: Arc::new(move || wait(shared.clone()).map(drop).boxed()),
            open: Box::new(move || open(&opener)),
        }
    }

    fn each() -> Vec<Self> {
        let rwlock = Arc::new(RwLock::new(()));
        let writer = rwlock.clone().try_write_owned().unwrap();
        let (full, mut full_rx) = mpsc::channel(1);
        full.try_send(()).unwrap();
        let (open, open_rx) = mpsc::unbounded_channel::<()>();
        let (watched, watcher) = watch::channel(());
        let (heard, hearer) = broadcast::channel::<()>(1);
        vec![
            Self::new(Semaphore::new(0), Semaphore::acquire_owned, |s| {
                s.add_permits(100)
            }),
            Self::new(
                Semaphore::new(0),
                Semaphore::acquire_owned,
                Semaphore::close,
            ),
            Self::new(rwlock, |l| Arc::clone(&*l).read_owned(), |_| drop(writer)),
            Self::new(
                Notify::new(),
                Notify::notified_owned,
                Notify::notify_waiters,
            ),
            Self::new(
                SetOnce::new(),
                |c| async move { *c.wait().await },
                |c| c.set(()).unwrap(),
            ),
            Self::new(
                full,
                |tx| async move { tx.send(()).await },
                move |_| full_rx.close(),
            ),
            Self::new(
                open,
                |tx| async move { tx.closed().await },
                |_| drop(open_rx),
            ),
            Self::new(
                watched,
                |tx| async move { tx.closed().await },
                |_| drop(watcher),
            ),
            Self::new(
                heard,
                |tx| async move { tx.closed().await },
                |_| drop(hearer),
            ),
            Self::new(
                watch::Sender::new(()),
                |tx| async move { tx.subscribe().changed().await },
                |tx| tx.send_replace(()),
            ),
            Self::new(
                broadcast::Sender::new(1),
                |tx| async move { tx.subscribe().recv().await },
                |tx| _ = tx.send(()),
            ),
        ]
    }
}

#[test]
fn field_18_a_panicking_waker_does_not_strand_the_other_waiters() {
    for gate in Gate::each() {
        let before = Task::waiting((gate.wait)());
        let mut hostile = [(); 2].map(|()| Task::new((gate.wait)()));
        for task in &mut hostile {
            assert!(task.poll_with(&panics_on(Call::Wake)).is_pending());
        }
        let after: Vec<_> = (0..40).map(|_| Task::waiting((gate.wait)())).collect();
        assert_panics(gate.open);
        before.finish();
        after.into_iter().for_each(Task::finish);
        assert!(hostile.iter_mut().all(|task| task.poll().is_ready()));
    }
}

#[test]
fn field_18_a_waker_that_panics_when_cloned_leaves_the_line_intact() {
    for gate in Gate::each() {
        let mut replaced = Task::waiting((gate.wait)());
        assert_panics(|| Task::new((gate.wait)()).poll_with(&panics_on(Call::Clone)));
        assert_panics(|| replaced.poll_with(&panics_on(Call::Clone)));
        let other = Task::waiting((gate.wait)());
        drop(replaced);
        (gate.open)();
        other.finish();
    }
}

#[test]
fn field_18_a_waker_may_use_what_it_waits_on() {
    for gate in Gate::each() {
        let (wait, wakes) = (gate.wait.clone(), Arc::new(Counter::default()));
        let reentrant = || {
            let (wait, wakes) = (wait.clone(), wakes.clone());
            hooked(move |call| {
                wait().now_or_never();
                if call == Call::Wake {
                    wakes.add();
                }
            })
        };
        let [mut kept, mut cancelled] = [(); 2].map(|()| Task::new(wait()));
        for _ in 0..2 {
            assert!(kept.poll_with(&reentrant()).is_pending());
            assert!(cancelled.poll_with(&reentrant()).is_pending());
        }
        drop(cancelled);
        (gate.open)();
        assert_eq!(wakes.get(), 1);
        assert!(kept.poll().is_ready());
    }
}

#[test]
fn field_18_a_lock_is_handed_on_when_the_waker_panics() {
    let mutex = Mutex::new(());
    let guard = mutex.try_lock().unwrap();
    let mut first = Task::new(mutex.lock());
    assert!(first.poll_with(&panics_on(Call::Wake)).is_pending());
    let second = Task::waiting(mutex.lock());
    assert_panics(|| drop(guard));
    drop(first);
    drop(second.finish());
    assert!(mutex.try_lock().is_ok());
}

#[test]
fn field_18_a_cancelled_request_returns_its_permits_when_its_waker_panics_on_drop() {
    let semaphore = Semaphore::new(1);
    let mut greedy = Task::new(semaphore.acquire_many(2));
    let waker = panics_on(Call::Drop);
    assert!(greedy.poll_with(&waker).is_pending());
    waker.wake();
    let modest = Task::waiting(semaphore.acquire());
    assert_panics(|| drop(greedy));
    assert!(modest.finish().is_ok());
}

#[test]
fn field_18_a_barrier_is_reusable_after_a_waker_panics() {
    let barrier = Barrier::new(2);
    let mut early = Task::new(barrier.wait());
    assert!(early.poll_with(&panics_on(Call::Wake)).is_pending());
    assert_panics(|| barrier.wait().now_or_never());
    assert!(early.poll().is_ready());
    let next = Task::waiting(barrier.wait());
    assert!(barrier.wait().now_or_never().unwrap().is_leader());
    next.finish();
}

#[test]
fn field_18_a_panicking_initialiser_lets_the_next_one_run() {
    let (cell, go_on) = (OnceCell::new(), Notify::new());
    let first = Task::waiting(cell.get_or_init(|| go_on.notified().map(|()| panic!("on purpose"))));
    let second = Task::waiting(cell.get_or_init(|| async { 2 }));
    go_on.notify_one();
    assert_panics(|| first.finish());
    assert_eq!(*second.finish(), 2);
}

#[test]
fn field_18_a_value_is_delivered_when_the_receivers_waker_panics() {
    let (tx, rx) = oneshot::channel();
    let mut receiver = Task::new(rx);
    assert!(receiver.poll_with(&panics_on(Call::Wake)).is_pending());
    assert_panics(|| tx.send(1));
    assert_eq!(receiver.poll(), Ok(1).into());

    let (tx, mut rx) = mpsc::channel(1);
    assert!(
        Task::new(rx.recv())
            .poll_with(&panics_on(Call::Wake))
            .is_pending()
    );
    assert_panics(|| tx.blocking_send(1));
    assert_eq!((rx.try_recv(), tx.capacity()), (Ok(1), 1));
}

#[test]
fn field_18_a_receivers_waker_may_use_the_sender() {
    let (tx, mut rx) = mpsc::channel::<()>(1);
    let reentrant = || {
        let tx = tx.clone();
        hooked(move |_| drop(tx.try_reserve_many(0)))
    };
    for _ in 0..2 {
        assert!(Task::new(rx.recv()).poll_with(&reentrant()).is_pending());
    }
    tx.try_send(()).unwrap();
    assert_eq!(rx.try_recv(), Ok(()));
    assert!(Task::new(rx.recv()).poll_with(&reentrant()).is_pending());
    drop(rx);
    assert_eq!(tx.strong_count(), 1);
}

/// Three values that count their drops. The first then panics.
fn touchy_values(drops: &Arc<Counter>) -> [OnDrop; 3] {
    [true, false, false].map(|panics| {
        let drops = drops.clone();
        OnDrop::new(move || {
            drops.add();
            assert!(!panics, "a destructor panicked on purpose");
        })
    })
}

#[test]
fn field_18_a_panicking_destructor_leaks_no_other_value() {
    let drops = Arc::new(Counter::default());
    let (tx, rx) = mpsc::channel(3);
    assert!(
        touchy_values(&drops)
            .into_iter()
            .all(|value| tx.try_send(value).is_ok())
    );
    let closed = Task::waiting(tx.closed());
    assert_panics(|| drop(rx));
    closed.finish();
    assert_eq!(drops.get(), 3);

    let (tx, rx) = broadcast::channel(4);
    assert!(
        touchy_values(&drops)
            .into_iter()
            .all(|value| tx.send(value).is_ok())
    );
    let closed = Task::waiting(tx.closed());
    assert_panics(|| drop(rx));
    closed.finish();
    assert_eq!(drops.get(), 6);
}

#[test]
fn field_18_a_destructor_may_use_its_own_channel() {
    let (tx, rx) = mpsc::unbounded_channel();
    let inner = tx.clone();
    let value = OnDrop::new(move || assert!(inner.send(OnDrop::default()).is_err()));
    assert!(tx.send(value).is_ok());
    drop(rx);
    assert_eq!(tx.strong_count(), 1);

    let (tx, rx) = watch::channel(OnDrop::default());
    tx.send_replace(OnDrop::new(move || assert!(rx.borrow().has_changed())));
    assert!(tx.send(OnDrop::default()).is_ok());
    assert!(tx.is_closed());

    // The first is overwritten, the second received and the third abandoned.
    let (tx, mut rx) = broadcast::channel(1);
    let sends_again = || {
        let inner = tx.clone();
        assert!(
            tx.send(OnDrop::new(move || drop(inner.send(OnDrop::default()))))
                .is_ok()
        );
    };
    sends_again();
    assert!(tx.send(OnDrop::default()).is_ok());
    sends_again();
    while !rx.is_empty() {
        drop(rx.try_recv());
    }
    sends_again();
    drop(rx);
    assert_eq!(tx.strong_count(), 1);
}

#[test]
fn field_18_a_broadcast_value_may_subscribe_or_panic_when_cloned() {
    struct Value(Option<broadcast::WeakSender<Value>>);

    impl Clone for Value {
        fn clone(&self) -> Self {
            let tx = self.0.as_ref().expect("a clone panicked on purpose");
            drop(tx.upgrade().unwrap().subscribe());
            Self(None)
        }
    }

    let (tx, mut rx) = broadcast::channel(2);
    assert!(tx.send(Value(None)).is_ok() && tx.send(Value(Some(tx.downgrade()))).is_ok());
    assert_panics(|| rx.try_recv());
    assert!(rx.try_recv().is_ok());
    assert_eq!((tx.len(), tx.weak_count()), (0, 0));
}

/// Polls through a waker that only borrows `current`, and whose clones are clones of that. Some
/// combinators lend such a waker from their stack, so one address stands for many tasks in turn.
fn poll_lent<T>(task: &mut Task<'_, T>, current: &Waker) {
    static VTABLE: RawWakerVTable = RawWakerVTable::new(
        |data| {
            // SAFETY: `data` is the borrowed waker, which outlives the poll.
            let clone = ManuallyDrop::new(unsafe { &*data.cast::<Waker>() }.clone());
            RawWaker::new(clone.data(), clone.vtable())
        },
        |_| unreachable!("a lent waker is never owned"),
        // SAFETY: as above.
        |data| unsafe { &*data.cast::<Waker>() }.wake_by_ref(),
        |_| {},
    );
    // SAFETY: the table only borrows `current`, and a clone does not refer to it.
    let lent = unsafe { Waker::new(std::ptr::from_ref(current).cast(), &VTABLE) };
    assert!(task.poll_with(&lent).is_pending());
}

#[test]
fn a_new_waker_at_an_old_address_is_the_one_woken() {
    fn check<T>(mut task: Task<'_, T>, polls: usize, open: impl FnOnce()) {
        let wakes = [(); 3].map(|()| Arc::new(Counter::default()));
        let mut current = Waker::noop().clone();
        for counter in &wakes[..polls] {
            current.clone_from(&counter.clone().into());
            poll_lent(&mut task, &current);
        }
        open();
        assert_eq!(wakes[polls - 1].get(), 1);
    }

    for polls in [2, 3] {
        for gate in Gate::each() {
            check(Task::new((gate.wait)()), polls, gate.open);
        }
        let (tx, mut rx) = mpsc::unbounded_channel();
        check(Task::new(rx.recv()), polls, || tx.send(()).unwrap());
        let (tx, rx) = oneshot::channel();
        check(Task::new(rx), polls, || tx.send(()).unwrap());
    }
}
