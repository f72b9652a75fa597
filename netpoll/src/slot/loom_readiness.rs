//! Models of the readiness protocol. A lost wake-up shows as a deadlock.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use loom::future::block_on;
use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread::{self, JoinHandle};

use super::{Direction, Readiness, ReadyEvent, Slot};
use crate::subscription::Subscription;
use crate::{Interest, Ready};

const TOKEN: usize = 1;

fn slot(assumed: Ready) -> Arc<Slot> {
    let slot = Arc::new(Slot::new());
    slot.occupy(TOKEN, assumed);
    slot
}

/// Runs `step` on another thread, which then wakes what it collected.
fn poller(slot: &Arc<Slot>, step: impl FnOnce(&Slot, &mut Vec<Waker>) + 'static) -> JoinHandle<()> {
    let slot = slot.clone();
    thread::spawn(move || {
        let mut wakers = Vec::new();
        step(&slot, &mut wakers);
        wakers.into_iter().for_each(Waker::wake);
    })
}

fn event(slot: &Arc<Slot>, ready: Ready) -> JoinHandle<()> {
    poller(slot, move |slot, wakers| slot.deliver(TOKEN, ready, wakers))
}

fn poll_until_ready(slot: &Slot, direction: Direction) -> ReadyEvent {
    block_on(poll_fn(|cx| slot.poll_ready(direction, cx.waker())))
}

/// A waker whose clones can be counted.
struct Counted;

impl Wake for Counted {
    fn wake(self: Arc<Self>) {}
}

#[test]
fn an_event_survives_a_racing_clear() {
    loom::model(|| {
        let slot = slot(Ready::READABLE);
        let used = slot.snapshot(Interest::READABLE);
        let event = event(&slot, Ready::READABLE);
        slot.clear(used);
        event.join().unwrap();
        assert_eq!(slot.snapshot(Interest::READABLE).ready(), Ready::READABLE);
    });
}

/// A read that misses the data must leave its event set, whatever a writer clears meanwhile.
#[test]
fn a_reader_gets_its_data_beside_a_writer() {
    loom::model(|| {
        let slot = slot(Ready::READABLE | Ready::WRITABLE);
        let data = Arc::new(AtomicBool::new(false));
        let writer = poller(&slot, |slot, _| {
            slot.clear(slot.snapshot(Interest::WRITABLE))
        });
        let kernel = poller(&slot, {
            let data = data.clone();
            move |slot, wakers| {
                data.store(true, Relaxed);
                slot.deliver(TOKEN, Ready::READABLE, wakers);
            }
        });
        let reader = thread::spawn({
            let slot = slot.clone();
            move || {
                let used = slot.snapshot(Interest::READABLE);
                let missed = !data.load(Relaxed);
                if missed {
                    slot.clear(used);
                }
                missed
            }
        });
        let missed = reader.join().unwrap();
        writer.join().unwrap();
        kernel.join().unwrap();
        assert!(!missed || slot.snapshot(Interest::READABLE).ready().is_readable());
    });
}

#[test]
fn an_event_finds_a_racing_waker() {
    loom::model(|| {
        let slot = slot(Ready::EMPTY);
        let events = [event(&slot, Ready::WRITABLE), event(&slot, Ready::READABLE)];
        assert!(
            poll_until_ready(&slot, Direction::Read)
                .ready()
                .is_readable()
        );
        events.into_iter().for_each(|event| event.join().unwrap());
    });
}

/// The unlocked check must tell our waker from another task's, and from ours once it was taken.
#[test]
fn polling_again_keeps_the_latest_waker() {
    loom::model(|| {
        let slot = slot(Ready::EMPTY);
        let (first, second) = (Arc::new(Counted), Arc::new(Counted));
        let wakers = [&first, &second, &second].map(|task| Waker::from(task.clone()));
        let taken = thread::spawn({
            let slot = slot.clone();
            move || {
                let mut taken = Vec::new();
                slot.deliver(TOKEN, Ready::READABLE, &mut taken);
                taken
            }
        });
        let all_pending =
            (wakers.iter()).all(|waker| slot.poll_ready(Direction::Read, waker).is_pending());
        let taken = taken.join().unwrap();
        assert!(!all_pending || taken[0].will_wake(&wakers[2]));
        assert!(!slot.is_awaited());
        drop((wakers, taken));
        assert_eq!([first, second].each_ref().map(Arc::strong_count), [1, 1]);
    });
}

#[test]
fn an_event_wakes_every_future() {
    loom::model(|| {
        let slot = slot(Ready::EMPTY);
        let wait =
            |slot: &Slot| assert!(block_on(Readiness::new(slot, Interest::READABLE)).is_ok());
        let other = poller(&slot, move |slot, _| wait(slot));
        let event = event(&slot, Ready::READABLE);
        wait(&slot);
        other.join().unwrap();
        event.join().unwrap();
        assert!(!slot.is_awaited());
    });
}

/// A future that an event has dequeued goes on without the lock, so it needs the event's writes.
#[test]
fn a_future_is_cancelled_while_an_event_dequeues_it() {
    loom::model(|| {
        let slot = slot(Ready::EMPTY);
        let task = Arc::new(Counted);
        let waker = Waker::from(task.clone());
        let mut future = Box::pin(Readiness::new(&slot, Interest::READABLE));
        assert!(
            future
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        let event = event(&slot, Ready::READABLE);
        drop((future, waker));
        event.join().unwrap();
        assert!(!slot.is_awaited());
        assert_eq!(Arc::strong_count(&task), 1);
    });
}

#[test]
fn a_stale_event_misses_the_next_source() {
    loom::model(|| {
        let slot = slot(Ready::EMPTY);
        let task = Arc::new(Counted);
        assert!(
            slot.poll_ready(Direction::Read, &task.clone().into())
                .is_pending()
        );
        let stale = event(&slot, Ready::READ_CLOSED);
        drop(slot.vacate());
        slot.occupy(TOKEN + 1, Ready::EMPTY);
        stale.join().unwrap();
        assert!(slot.snapshot(Interest::READABLE).ready().is_empty());
        assert_eq!(Arc::strong_count(&task), 1);
    });
}

#[test]
fn shutdown_ends_every_wait() {
    loom::model(|| {
        let slot = slot(Ready::WRITABLE);
        let future = poller(&slot, |slot, _| {
            assert!(block_on(pin!(Readiness::new(slot, Interest::ERROR))).is_err())
        });
        let shutdown = poller(&slot, Slot::shut_down);
        slot.clear(slot.snapshot(Interest::WRITABLE));
        assert!(poll_until_ready(&slot, Direction::Read).is_shut_down());
        future.join().unwrap();
        shutdown.join().unwrap();
    });
}

/// A direction that is neither ready nor watched would never get another event.
#[test]
fn a_cleared_direction_is_never_left_suspended() {
    loom::model(|| {
        let slot = slot(Ready::READABLE);
        let subscription = Arc::new(Subscription::new(Interest::READABLE, Ready::EMPTY));
        let kernel = Arc::new(loom::sync::Mutex::new(Interest::READABLE));
        let tell = |kernel: Arc<loom::sync::Mutex<Interest>>| {
            move |interest| {
                *kernel.lock().unwrap() = interest;
                Ok(())
            }
        };
        let suspender = poller(&slot, {
            let (subscription, tell) = (subscription.clone(), tell(kernel.clone()));
            move |slot, wakers| {
                subscription
                    .suspend(Direction::Read, (slot, TOKEN), wakers, tell)
                    .unwrap()
            }
        });
        let clearer = poller(&slot, {
            let tell = tell(kernel.clone());
            move |slot, _| {
                let used = slot.snapshot(Interest::READABLE);
                subscription.resume(used, tell).unwrap();
                slot.clear(used);
            }
        });
        suspender.join().unwrap();
        clearer.join().unwrap();
        assert!(
            slot.snapshot(Interest::READABLE).ready().is_readable()
                || kernel.lock().unwrap().is_readable()
        );
    });
}
