//! Models of a timer's owner racing the thread that fires it, and of the alarm.

use std::sync::Arc;

use unstall_primitives::thread;

use super::ClockMode;
use super::testing::{FAR, Rig, wake_all};
use super::tick::Tick;

/// Far enough apart that the real time a model takes cannot blur two settings of the alarm.
const SOON: Tick = FAR;
const LATER: Tick = 2 * FAR;
const LATEST: Tick = 3 * FAR;

fn model(queues: usize, check: impl Fn(&Arc<Rig>) + Send + Sync + 'static) {
    let check = Arc::new(check);
    loom::model(move || {
        // A wheel is built on the stack, and that of loom's first thread is tiny.
        let check = Arc::clone(&check);
        let run = move || check(&Arc::new(Rig::new(queues, ClockMode::Real)));
        let roomy = thread::Builder::new().stack_size(1 << 16);
        roomy.spawn(run).unwrap().join().unwrap();
    });
}

fn beside(rig: &Arc<Rig>, work: fn(&Rig)) -> thread::JoinHandle<()> {
    let rig = Arc::clone(rig);
    thread::spawn(move || work(&rig))
}

#[test]
fn cancel_against_fire() {
    model(1, |rig| {
        let (first, second) = (rig.start(0, SOON), rig.start(0, SOON));
        let firing = beside(rig, |rig| rig.fire(SOON));
        let wakes = first.cancel();
        firing.join().unwrap();
        assert_eq!(Arc::strong_count(&wakes), 1);
        assert_eq!(second.woken(), 1);
        assert!(rig.timers.is_empty());
    });
}

#[test]
fn reset_against_fire() {
    model(1, |rig| {
        let mut waiter = rig.start(0, SOON);
        let firing = beside(rig, |rig| rig.fire(SOON));
        waiter.timer.as_mut().reset_to(LATER);
        assert!(waiter.poll().is_pending());
        firing.join().unwrap();
        assert!(rig.alarm_covers(LATER));

        let woken = waiter.woken();
        rig.fire(LATER);
        assert_eq!(waiter.woken(), woken + 1);
        assert!(waiter.poll().is_ready());
    });
}

#[test]
fn new_waker_against_fire() {
    model(1, |rig| {
        let mut waiter = rig.start(0, SOON);
        let firing = beside(rig, |rig| rig.fire(SOON));
        let old = std::mem::take(&mut waiter.wakes);
        let ready = waiter.poll().is_ready();
        firing.join().unwrap();
        assert_eq!(waiter.woken(), usize::from(!ready));
        assert_eq!(Arc::strong_count(&old), 1);
    });
}

#[test]
fn alarm_covers_a_timer_armed_during_a_sweep() {
    for queue in 0..2 {
        model(2, move |rig| {
            let _others = (rig.start(0, SOON), rig.start(0, LATEST));
            let sweep = beside(rig, |rig| rig.fire(SOON));
            let _waiter = rig.start(queue, LATER);
            sweep.join().unwrap();
            assert!(rig.alarm_covers(LATER));
        });
    }
}

#[test]
fn alarm_survives_two_sweeps_and_a_worker_firing() {
    model(1, |rig| {
        let (due, _waiting) = (rig.start(0, SOON), rig.start(0, LATER));
        let sweep = beside(rig, |rig| rig.fire(SOON));
        wake_all(|wakers| rig.timers.queue(0).fire(SOON, wakers));
        rig.fire(SOON);
        sweep.join().unwrap();
        assert_eq!(due.woken(), 1);
        assert!(rig.alarm_covers(LATER));
    });
}

#[test]
fn arm_against_shutdown() {
    model(1, |rig| {
        let closing = beside(rig, |rig| wake_all(|wakers| rig.timers.shutdown(wakers)));
        let mut waiter = rig.start(0, SOON);
        let refused = waiter.poll().is_ready();
        closing.join().unwrap();
        assert!(refused || waiter.woken() == 1);
        assert!(rig.timers.is_empty());
    });
}
