//! A channel keeps no value that nobody can receive.

use std::sync::Arc;

use futures::{FutureExt, executor::block_on};
use unstall::sync::{broadcast, mpsc, oneshot};

#[test]
fn field_24_a_value_sent_with_a_permit_after_the_receiver_has_gone_is_dropped() {
    let (tx, rx) = mpsc::channel(4);
    let borrowed = tx.try_reserve().unwrap();
    let owned = tx.clone().try_reserve_owned().unwrap();
    let mut many = tx.try_reserve_many(2).unwrap();
    drop(rx);

    let value = Arc::new(());
    borrowed.send(value.clone());
    assert_eq!(Arc::strong_count(&value), 1);
    let _sender = owned.send(value.clone());
    assert_eq!(Arc::strong_count(&value), 1);
    many.next().unwrap().send(value.clone());
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn field_24_a_late_value_may_own_a_permit_for_its_own_channel() {
    struct Holds(#[expect(dead_code)] mpsc::OwnedPermit<Holds>);
    let (tx, rx) = mpsc::channel(2);
    let [first, second] = [(); 2].map(|()| tx.clone().try_reserve_owned().unwrap());
    drop(rx);
    first.send(Holds(second));
    assert_eq!(tx.strong_count(), 1);
}

#[test]
fn field_24_a_receiver_that_only_closed_still_gets_the_value() {
    let (tx, mut rx) = mpsc::channel(1);
    let permit = tx.try_reserve().unwrap();
    rx.close();
    permit.send(7);
    assert_eq!(block_on(rx.recv()), Some(7));
    assert_eq!(rx.recv().now_or_never(), Some(None));
}

#[test]
fn other_channels_drop_their_values_with_the_last_receiver() {
    let value = Arc::new(());
    let (unbounded, first) = mpsc::unbounded_channel();
    let (many, second) = broadcast::channel(2);
    let (once, third) = oneshot::channel();
    unbounded.send(value.clone()).unwrap();
    many.send(value.clone()).unwrap();
    once.send(value.clone()).unwrap();
    drop((first, second, third));
    assert!(unbounded.send(value.clone()).is_err() && many.send(value.clone()).is_err());
    assert_eq!(Arc::strong_count(&value), 1);
}
