//! Models of the channels. Under loom an mpsc block has one slot, so each value crosses a block.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Wake, Waker};

use loom::future::block_on;
use loom::sync::Arc;
use loom::thread;

use super::{Plain, poll_once};
use crate::sync::broadcast::error::RecvError;
use crate::sync::{broadcast, mpsc, oneshot, watch};

#[test]
fn oneshot_send_races_a_new_waker() {
    struct Counted(#[allow(dead_code, reason = "loom reports it if it leaks")] Arc<()>);

    impl Wake for Counted {
        fn wake(self: std::sync::Arc<Self>) {}
    }

    loom::model(|| {
        let (tx, mut rx) = oneshot::channel();
        let first = Waker::from(std::sync::Arc::new(Counted(Arc::new(()))));
        assert!(
            Pin::new(&mut rx)
                .poll(&mut Context::from_waker(&first))
                .is_pending()
        );
        let sender = thread::spawn(|| tx.send(Plain::one()).unwrap());
        assert_eq!(block_on(rx).unwrap().get(), 1);
        sender.join().unwrap();
    });
}

#[test]
fn field_17_oneshot_close_races_send() {
    loom::model(|| {
        let (tx, mut rx) = oneshot::channel();
        let sender = thread::spawn(|| tx.send(Plain::one()).map_err(|value| value.get()));
        rx.close();
        let was_empty = rx.is_empty();
        let received = rx.try_recv().map(|value| value.get());
        assert_eq!(was_empty, received.is_err());
        assert!(matches!(
            (sender.join().unwrap(), received),
            (Ok(()), Ok(1)) | (Err(1), Err(_))
        ));
    });
}

#[test]
fn oneshot_closed_races_the_receivers_drop() {
    loom::model(|| {
        let (mut tx, rx) = oneshot::channel();
        let receiver = thread::spawn(|| drop(rx));
        block_on(tx.closed());
        assert!(tx.send(Arc::new(())).is_err());
        receiver.join().unwrap();
    });
}

#[test]
fn unbounded_recycles_a_block() {
    loom::model(|| {
        let (tx, mut rx) = mpsc::unbounded_channel();
        (0..2).for_each(|_| tx.send(Plain::one()).unwrap());
        assert!(rx.try_recv().is_ok());
        let sender = thread::spawn(move || (0..2).for_each(|_| tx.send(Plain::one()).unwrap()));
        // This retires the first block while the sender looks for one.
        assert_eq!(rx.try_recv().unwrap().get(), 1);
        let third = rx.try_recv().map_or(0, |value| value.get());
        sender.join().unwrap();
        assert_eq!(third + rx.len(), 2);
    });
}

#[test]
fn unbounded_ends_after_the_last_value() {
    loom::model(|| {
        let (tx, mut rx) = mpsc::unbounded_channel();
        let sender = thread::spawn(move || tx.send(1).unwrap());
        assert_eq!([(); 2].map(|()| block_on(rx.recv())), [Some(1), None]);
        sender.join().unwrap();
    });
}

#[test]
fn unbounded_close_loses_no_accepted_value() {
    loom::model(|| {
        let (tx, mut rx) = mpsc::unbounded_channel();
        let sender = thread::spawn(move || tx.send(Arc::new(())).is_ok());
        rx.close();
        assert_eq!(block_on(rx.recv()).is_some(), sender.join().unwrap());
    });
}

#[test]
fn bounded_receive_wakes_a_sender() {
    loom::model(|| {
        let (tx, mut rx) = mpsc::channel(1);
        tx.try_send(Plain::one()).unwrap();
        let sender = thread::spawn(move || block_on(tx.send(Plain::one())).unwrap());
        assert_eq!(rx.try_recv().unwrap().get(), 1);
        // The receiver does nothing more that could make up for a missed wake-up.
        sender.join().unwrap();
        assert_eq!(rx.try_recv().unwrap().get(), 1);
    });
}

#[test]
fn bounded_cancel_races_grant() {
    loom::model(|| {
        let (tx, mut rx) = mpsc::channel(1);
        tx.try_send(1).unwrap();
        let mut cancelled = Box::pin(tx.reserve());
        assert!(poll_once(cancelled.as_mut()).is_pending());
        let receiver = thread::spawn(move || rx.try_recv().map(|_| rx));
        drop(cancelled);
        block_on(tx.send(2)).unwrap();
        let mut rx = receiver.join().unwrap().unwrap();
        assert_eq!((rx.try_recv(), tx.capacity()), (Ok(2), 1));
    });
}

#[test]
fn bounded_close_waits_for_permits() {
    for value in [Some(1), None] {
        loom::model(move || {
            let (tx, mut rx) = mpsc::channel(1);
            let permit = tx.try_reserve_owned().unwrap();
            let sender = thread::spawn(move || match value {
                Some(value) => permit.send(value),
                None => permit.release(),
            });
            rx.close();
            assert_eq!(block_on(rx.recv()), value);
            sender.join().unwrap();
        });
    }
}

#[test]
fn field_24_a_permit_races_the_receivers_drop() {
    loom::model(|| {
        let (tx, rx) = mpsc::channel(1);
        let permit = tx.try_reserve_owned().unwrap();
        let value = std::sync::Arc::new(());
        let sent = value.clone();
        let sender = thread::spawn(move || permit.send(sent));
        drop(rx);
        let _tx = sender.join().unwrap();
        assert_eq!(std::sync::Arc::strong_count(&value), 1);
    });
}

#[test]
fn field_17_broadcast_clones_exclusively() {
    loom::model(|| {
        let (tx, mut first) = broadcast::channel(1);
        let mut second = tx.subscribe();
        tx.send(Plain::default()).unwrap();
        let other = thread::spawn(move || second.try_recv().is_ok());
        assert!(first.try_recv().is_ok() && other.join().unwrap());
        assert!(tx.is_empty());
    });
}

#[test]
fn broadcast_overwrite_races_receive() {
    loom::model(|| {
        let (tx, mut rx) = broadcast::channel(1);
        tx.send(1).unwrap();
        let sender = thread::spawn(move || tx.send(2).map(|_| tx));
        let first = block_on(rx.recv());
        assert!(matches!(first, Ok(1) | Err(RecvError::Lagged(1))));
        assert_eq!(block_on(rx.recv()), Ok(2));
        assert!(rx.is_empty());
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn broadcast_unsubscribe_races_send() {
    loom::model(|| {
        let (tx, rx) = broadcast::channel(2);
        let receiver = thread::spawn(|| drop(rx));
        drop(tx.send(Arc::new(())));
        block_on(tx.closed());
        receiver.join().unwrap();
        assert_eq!(tx.len(), 0);
    });
}

#[test]
fn watch_version_matches_value() {
    loom::model(|| {
        let (tx, mut rx) = watch::channel(0);
        let sender = thread::spawn(move || tx.send(1).unwrap());
        let value = rx.borrow_and_update();
        let seen_already = value.has_changed();
        assert_eq!(seen_already, *value == 1);
        drop(value);
        assert_eq!(block_on(rx.changed()).is_err(), seen_already);
        assert_eq!(*rx.borrow(), 1);
        sender.join().unwrap();
    });
}

#[test]
fn watch_closed_races_the_receivers_drop() {
    loom::model(|| {
        let (tx, rx) = watch::channel(0);
        let receiver = thread::spawn(|| drop(rx));
        let mut closed = pin!(tx.closed());
        if poll_once(closed.as_mut()) == Poll::Pending {
            block_on(closed);
        }
        assert!(tx.is_closed());
        receiver.join().unwrap();
    });
}
