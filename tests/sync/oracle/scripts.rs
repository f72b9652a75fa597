//! One random walk for each channel and lock. `sync` is ours or tokio's.

#![allow(
    clippy::await_holding_refcell_ref,
    reason = "the borrow marks a handle as busy"
)]

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;

use super::super::world::{Log, Pending};
use super::sync::{self, Barrier, Mutex, Notify, OnceCell, RwLock, Semaphore, SetOnce, mpsc};

/// A handle that at most one pending future uses at a time.
type Shared<T> = Rc<RefCell<T>>;

fn shared<T>(handle: T) -> Shared<T> {
    Rc::new(RefCell::new(handle))
}

fn pick_idle<T>(log: &Log, handles: &mut [Shared<T>]) -> Option<Shared<T>> {
    log.pick(handles)
        .filter(|handle| handle.try_borrow_mut().is_ok())
        .cloned()
}

pub fn semaphore(log: &Log) {
    let semaphore = Arc::new(Semaphore::new(log.below(5)));
    let (mut pending, mut held) = (Pending::new(log), Vec::new());
    for _ in log.steps() {
        let n = log.below(4);
        let acquire = semaphore.clone().acquire_many_owned(n as u32);
        let acquired = match log.below(12) {
            0..=2 => pending.start("acquire", acquire),
            3..=5 => pending.stir(),
            step => {
                match step {
                    6 => match semaphore.clone().try_acquire_many_owned(n as u32) {
                        Ok(permit) => held.push(permit),
                        Err(error) => log.note("try_acquire", error),
                    },
                    7 | 8 => drop(log.remove("release", &mut held)),
                    9 if log.one_in(2) => semaphore.add_permits(n),
                    9 => log.note("forget", semaphore.forget_permits(n)),
                    10 => {
                        let part = log.pick(&mut held).and_then(|permit| permit.split(n));
                        held.extend(part);
                    }
                    _ if log.one_in(8) => semaphore.close(),
                    _ => {}
                }
                None
            }
        };
        log.note(
            "acquired",
            acquired
                .as_ref()
                .map(|result| result.as_ref().map(|p| p.num_permits())),
        );
        held.extend(acquired.and_then(Result::ok));
        log.note(
            "state",
            (semaphore.available_permits(), semaphore.is_closed()),
        );
        pending.note_wakes();
    }
}

pub fn mutex(log: &Log) {
    let mutex = Mutex::new(0);
    let (mut pending, mut held) = (Pending::new(log), Vec::new());
    for _ in log.steps() {
        match log.below(6) {
            0 | 1 => held.extend(pending.start("lock", mutex.lock())),
            2 | 3 => held.extend(pending.stir()),
            4 => held.extend(mutex.try_lock()),
            _ => held.drain(..).for_each(|mut guard| *guard += 1),
        }
        log.note("state", (&mutex, &held));
        pending.note_wakes();
    }
}

pub fn rwlock(log: &Log) {
    use futures::future::Either::{Left as Read, Right as Write};

    let lock = RwLock::with_max_readers(0, 1 + log.below(4) as u32);
    let (mut pending, mut held) = (Pending::new(log), Vec::new());
    for _ in log.steps() {
        match log.below(11) {
            0 | 1 => held.extend(pending.start("read", lock.read().map(Read))),
            2 => held.extend(pending.start("write", lock.write().map(Write))),
            3..=5 => held.extend(pending.stir()),
            6 => held.extend(lock.try_read().map(Read)),
            7 => held.extend(lock.try_write().map(Write)),
            _ => {
                if let Some(Write(mut guard)) = log.remove("unlock", &mut held) {
                    *guard += 1;
                    held.extend(log.one_in(2).then(|| Read(guard.downgrade())));
                }
            }
        }
        log.note("state", (&lock, &held));
        pending.note_wakes();
    }
}

pub fn notify(log: &Log) {
    let notify = Arc::new(Notify::new());
    let mut pending = Pending::new(log);
    for _ in log.steps() {
        match log.below(12) {
            0 => pending.add("create", notify.notified()),
            1 => _ = pending.start("wait", notify.notified()),
            2 => _ = pending.start("wait owned", notify.clone().notified_owned()),
            3 => {
                let mut future = Box::pin(notify.notified());
                log.note("enable", future.as_mut().enable());
                pending.add("enabled", future);
            }
            4..=8 => _ = pending.stir(),
            9 => notify.notify_one(),
            10 => notify.notify_last(),
            _ if log.one_in(2) => notify.notify_waiters(),
            _ => {}
        }
        pending.note_wakes();
    }
}

pub fn barrier(log: &Log) {
    let barrier = Barrier::new(log.below(5));
    let mut pending = Pending::new(log);
    for _ in log.steps() {
        let passed = if log.one_in(2) {
            pending.start("wait", barrier.wait())
        } else {
            pending.stir()
        };
        log.note("passed", passed);
        pending.note_wakes();
    }
}

pub fn once_cell(log: &Log) {
    let (cell, go_on) = (OnceCell::new(), Notify::new());
    let mut pending = Pending::new(log);
    let compute = || async {
        go_on.notified().await;
        log.one_in(4).then(|| log.value()).ok_or("failed")
    };
    for _ in log.steps() {
        match log.below(8) {
            0 | 1 => log.note("init", pending.start("init", cell.get_or_try_init(compute))),
            2..=5 => log.note("init", pending.stir()),
            6 => go_on.notify_one(),
            _ if log.one_in(4) => log.note("set", cell.set(log.value())),
            _ => {}
        }
        log.note("state", (&cell, cell.initialized(), log.live_values()));
        pending.note_wakes();
    }
}

pub fn set_once(log: &Log) {
    let cell = SetOnce::new();
    let mut pending = Pending::new(log);
    for _ in log.steps() {
        match log.below(16) {
            0 => log.note("set", cell.set(log.value())),
            1..=6 => log.note("wait", pending.start("wait", cell.wait())),
            _ => log.note("wait", pending.stir()),
        }
        log.note("state", (&cell, cell.initialized(), log.live_values()));
        pending.note_wakes();
    }
}

pub fn oneshot(log: &Log) {
    let (tx, rx) = sync::oneshot::channel();
    let (mut tx, mut rx) = (vec![shared(Some(tx))], vec![shared(rx)]);
    let mut pending = Pending::new(log);
    for _ in log.steps() {
        match (
            log.below(12),
            pick_idle(log, &mut tx),
            pick_idle(log, &mut rx),
        ) {
            (0, Some(tx), _) => log.note("send", tx.take().map(|tx| tx.send(log.value()))),
            (1, Some(tx), _) if log.one_in(2) => drop(tx.take()),
            (2 | 3, Some(tx), _) if tx.borrow().is_some() => {
                pending.start("closed", async move {
                    tx.borrow_mut().as_mut().unwrap().closed().await
                });
            }
            (4 | 5, _, Some(rx)) if !rx.borrow().is_terminated() => {
                pending.start("recv", async move {
                    log.note("got", (&mut *rx.borrow_mut()).await)
                });
            }
            (6, _, Some(rx)) => log.note("try_recv", rx.borrow_mut().try_recv()),
            (7, _, Some(rx)) if log.one_in(2) => rx.borrow_mut().close(),
            (8, ..) if log.one_in(2) => rx.clear(),
            (9, Some(tx), Some(rx)) => {
                log.note("sender", tx.borrow().as_ref().map(|tx| tx.is_closed()));
                log.note(
                    "receiver",
                    (rx.borrow().is_empty(), rx.borrow().is_terminated()),
                );
            }
            _ => _ = pending.stir(),
        }
        log.note("live", log.live_values());
        pending.note_wakes();
    }
}

/// A step that is the same for both kinds of mpsc channel.
macro_rules! mpsc_step {
    ($log:ident, $pending:ident, $senders:ident, $weak:ident, $receivers:ident) => {
        match (
            $log.below(16),
            $log.pick(&mut $senders).cloned(),
            pick_idle($log, &mut $receivers),
        ) {
            (0, Some(tx), _) => $senders.push(tx),
            (1, ..) => drop($log.remove("drop sender", &mut $senders)),
            (2, Some(tx), _) if $log.one_in(2) => $weak.push(tx.downgrade()),
            (2, ..) => $senders.extend($weak.pop().and_then(|weak| weak.upgrade())),
            (3, Some(tx), _) if $log.one_in(3) => {
                $pending.start("closed", async move { tx.closed().await });
            }
            (4 | 5, _, Some(rx)) => {
                $pending.start("recv", async move {
                    $log.note("got", rx.borrow_mut().recv().await)
                });
            }
            (6, _, Some(rx)) => {
                $pending.start("recv_many", async move {
                    let mut values = Vec::new();
                    let count = rx.borrow_mut().recv_many(&mut values, $log.below(5)).await;
                    $log.note("got", (count, values));
                });
            }
            (7, _, Some(rx)) => $log.note("try_recv", rx.borrow_mut().try_recv()),
            (8, _, Some(rx)) if $log.one_in(4) => rx.borrow_mut().close(),
            (9, ..) if $log.one_in(8) => {
                $log.note("drop receiver", ());
                $receivers.clear()
            }
            (10, tx, Some(rx)) => {
                let rx = rx.borrow();
                $log.note("receiver", (rx.len(), rx.is_empty(), rx.is_closed()));
                $log.note("counts", (rx.sender_strong_count(), rx.sender_weak_count()));
                $log.note("sender", tx.map(|tx| tx.is_closed()));
            }
            _ => _ = $pending.stir(),
        }
    };
}

pub fn bounded(log: &Log) {
    let (tx, rx) = mpsc::channel(1 + log.below(6));
    let (mut senders, mut weak, mut receivers) =
        (vec![tx.clone(), tx], Vec::new(), vec![shared(rx)]);
    let permits = &RefCell::new(Vec::new());
    // tokio keeps a value that is sent after the receiver has gone, and unstall drops it.
    let mut sent_late = false;
    let mut pending = Pending::new(log);
    for _ in log.steps() {
        match (log.below(24), log.pick(&mut senders).cloned()) {
            (0..=2, Some(tx)) => {
                pending.start("send", async move {
                    log.note("sent", tx.send(log.value()).await)
                });
            }
            (3, Some(tx)) => log.note("try_send", tx.try_send(log.value())),
            (4, Some(tx)) => {
                pending.start("reserve", async move {
                    let reserved = tx.reserve_owned().await;
                    log.note(
                        "reserved",
                        reserved.map(|permit| permits.borrow_mut().push(permit)),
                    );
                });
            }
            (5, Some(tx)) => {
                pending.start("reserve_many", async move {
                    let used = log.below(4);
                    let reserved = tx.reserve_many(log.below(5)).await;
                    let sent = reserved.map(|all| all.take(used).for_each(|p| p.send(log.value())));
                    log.note("reserved", sent);
                });
            }
            (6, Some(tx)) => log.note(
                "try_reserve_many",
                tx.try_reserve_many(log.below(5)).map(|all| all.len()),
            ),
            (7, _) => {
                let permit = log.remove("permit", &mut permits.borrow_mut());
                if let Some(permit) = permit.filter(|_| log.one_in(2)) {
                    sent_late |= receivers.is_empty();
                    permit.send(log.value());
                }
            }
            (_, tx) => {
                drop(tx);
                mpsc_step!(log, pending, senders, weak, receivers);
            }
        }
        log.note(
            "state",
            (
                senders.first().map(mpsc::Sender::capacity),
                (!sent_late).then(|| log.live_values()),
            ),
        );
        pending.note_wakes();
    }
}

pub fn unbounded(log: &Log) {
    let (tx, rx) = mpsc::unbounded_channel();
    let (mut senders, mut weak, mut receivers) =
        (vec![tx.clone(), tx], Vec::new(), vec![shared(rx)]);
    let mut pending = Pending::new(log);
    for _ in log.steps() {
        match senders.first().filter(|_| log.one_in(6)) {
            Some(tx) => (0..log.below(6)).for_each(|_| log.note("send", tx.send(log.value()))),
            None => mpsc_step!(log, pending, senders, weak, receivers),
        }
        log.note("live", log.live_values());
        pending.note_wakes();
    }
}

pub fn broadcast(log: &Log) {
    let (tx, rx) = sync::broadcast::channel(1 + log.below(5));
    let weak = tx.downgrade();
    let (mut senders, mut receivers) = (vec![tx.clone(), tx], vec![shared(rx)]);
    let mut pending = Pending::new(log);
    for _ in log.steps() {
        match (
            log.below(20),
            senders.first().cloned(),
            pick_idle(log, &mut receivers),
        ) {
            (0..=3, Some(tx), _) => log.note("send", tx.send(log.value())),
            (4, Some(tx), _) => receivers.push(shared(tx.subscribe())),
            (5, _, Some(rx)) => receivers.push(shared(rx.borrow().resubscribe())),
            (6 | 7, ..) => drop(log.remove("drop receiver", &mut receivers)),
            (8, ..) if log.one_in(3) => senders.extend(weak.upgrade()),
            (8, ..) => drop(senders.pop()),
            (9, Some(tx), _) if log.one_in(2) => {
                _ = pending.start("closed", async move { tx.closed().await })
            }
            (10..=12, _, Some(rx)) => {
                pending.start("recv", async move {
                    log.note("got", rx.borrow_mut().recv().await)
                });
            }
            (13, _, Some(rx)) => log.note("try_recv", rx.borrow_mut().try_recv()),
            (14, _, Some(rx)) => {
                let rx = rx.borrow();
                log.note("receiver", (rx.len(), rx.is_empty(), rx.is_closed()));
            }
            _ => _ = pending.stir(),
        }
        log.note(
            "sender",
            senders
                .first()
                .map(|tx| (tx.len(), tx.is_empty(), tx.receiver_count())),
        );
        log.note(
            "state",
            (weak.strong_count(), weak.weak_count(), log.live_values()),
        );
        pending.note_wakes();
    }
}

pub fn watch(log: &Log) {
    let (tx, rx) = sync::watch::channel(log.value());
    let (mut senders, mut receivers) = (vec![tx.clone(), tx], vec![shared(rx)]);
    let mut pending = Pending::new(log);
    let seen = |value: sync::watch::Ref<'_, Rc<usize>>| (**value, value.has_changed());
    for _ in log.steps() {
        match (
            log.below(24),
            senders.first().cloned(),
            pick_idle(log, &mut receivers),
        ) {
            (0 | 1, Some(tx), _) => log.note("send", tx.send(log.value())),
            (2, Some(tx), _) => log.note("replace", tx.send_replace(log.value())),
            (3, Some(tx), _) => {
                let modified = tx.send_if_modified(|value| {
                    *value = log.value();
                    log.one_in(2)
                });
                log.note("modify", modified);
            }
            (4, Some(tx), _) => receivers.push(shared(tx.subscribe())),
            (5, _, Some(rx)) => receivers.push(shared(rx.borrow().clone())),
            (6 | 7, ..) => drop(log.remove("drop receiver", &mut receivers)),
            (8, ..) if log.one_in(2) => drop(senders.pop()),
            (9, Some(tx), _) if log.one_in(2) => {
                _ = pending.start("closed", async move { tx.closed().await })
            }
            (10 | 11, _, Some(rx)) => {
                pending.start("changed", async move {
                    log.note("changed", rx.borrow_mut().changed().await)
                });
            }
            (12, _, Some(rx)) => {
                pending.start("wait_for", async move {
                    let accept = |value: &Rc<usize>| {
                        log.note("offered", value);
                        log.one_in(3)
                    };
                    log.note("accepted", rx.borrow_mut().wait_for(accept).await.map(seen));
                });
            }
            (13, _, Some(rx)) => log.note("update", seen(rx.borrow_mut().borrow_and_update())),
            (14, _, Some(rx)) if log.one_in(2) => rx.borrow_mut().mark_changed(),
            (14, _, Some(rx)) => rx.borrow_mut().mark_unchanged(),
            (15 | 16, _, Some(rx)) => {
                let rx = rx.borrow();
                log.note(
                    "receiver",
                    (rx.has_changed(), rx.is_closed(), seen(rx.borrow())),
                );
            }
            _ => _ = pending.stir(),
        }
        log.note(
            "sender",
            senders
                .first()
                .map(|tx| (seen(tx.borrow()), tx.receiver_count(), tx.sender_count())),
        );
        log.note("live", log.live_values());
        pending.note_wakes();
    }
}

/// The text of every error.
pub fn messages(log: &Log) {
    use sync::{broadcast, oneshot, watch};

    let closed = Semaphore::new(0);
    closed.close();
    let mutex = Mutex::new(());
    let _locked = mutex.try_lock();
    let (_, unanswered) = oneshot::channel::<()>();
    let (_, unwatched) = watch::channel(());
    let errors: [&dyn Error; 22] = [
        &closed.acquire().now_or_never().unwrap().unwrap_err(),
        &sync::TryAcquireError::Closed,
        &sync::TryAcquireError::NoPermits,
        &mutex.try_lock().unwrap_err(),
        &sync::SetError::AlreadyInitializedError(1),
        &sync::SetError::InitializingError(1),
        &sync::SetOnceError(1),
        &mpsc::error::SendError(1),
        &mpsc::error::TrySendError::Full(1),
        &mpsc::error::TrySendError::Closed(1),
        &mpsc::error::TryRecvError::Empty,
        &mpsc::error::TryRecvError::Disconnected,
        &unanswered.now_or_never().unwrap().unwrap_err(),
        &oneshot::error::TryRecvError::Empty,
        &oneshot::error::TryRecvError::Closed,
        &broadcast::error::SendError(1),
        &broadcast::error::RecvError::Closed,
        &broadcast::error::RecvError::Lagged(2),
        &broadcast::error::TryRecvError::Empty,
        &broadcast::error::TryRecvError::Lagged(2),
        &watch::error::SendError(1),
        &unwatched.has_changed().unwrap_err(),
    ];
    for error in errors {
        log.note(&error.to_string(), error);
    }
}
