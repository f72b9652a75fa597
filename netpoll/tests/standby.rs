//! The standby, and the alarm that needs no timerfd, against the real kernel.
#![cfg(not(unstall_loom))]

use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use unstall_netpoll::{
    Events, Interest, Poller, Ready, Signals, Source, Standby, is_shutdown_error,
};

const MS: Duration = Duration::from_millis(1);
/// Only a hang takes this long.
const HANG: Duration = Duration::from_secs(60);

fn both_kinds() -> [Arc<Poller>; 2] {
    [Poller::new().unwrap(), Poller::without_io()]
}

fn turn(poller: &Poller, timeout: Duration) -> Signals {
    let mut events = Events::with_capacity(8);
    poller.wait(&mut events, Some(timeout));
    poller.dispatch(&mut events, &mut Vec::new())
}

fn register(poller: &Arc<Poller>, socket: &UnixStream) -> std::io::Result<Source> {
    let fd = socket.as_raw_fd();
    Source::register(poller.clone(), fd, Interest::READABLE, Ready::EMPTY)
}

#[test]
fn each_alarm_reaches_one_of_two_waiters_and_is_never_early() {
    for poller in both_kinds() {
        let (ring, rings) = mpsc::channel();
        let waiters = [ring.clone(), ring].map(|ring| {
            let poller = poller.clone();
            thread::spawn(move || {
                while turn(&poller, 2 * HANG).alarm {
                    ring.send(Instant::now()).unwrap();
                }
            })
        });
        for _ in 0..20 {
            poller.set_alarm(2 * HANG);
            let start = Instant::now();
            poller.set_alarm(MS);
            assert!(rings.recv_timeout(HANG).unwrap() >= start + MS);
        }
        while !waiters.iter().all(thread::JoinHandle::is_finished) {
            poller.notify();
            thread::yield_now();
        }
        assert_eq!(rings.try_iter().count(), 0);
    }
}

#[test]
fn a_waiter_gets_the_alarm_when_the_other_has_left() {
    for poller in both_kinds() {
        let (report, reports) = mpsc::channel();
        poller.set_alarm(50 * MS);
        for _ in 0..2 {
            let (poller, report) = (poller.clone(), report.clone());
            thread::spawn(move || report.send(turn(&poller, 2 * HANG)));
        }
        thread::sleep(5 * MS);
        poller.notify();
        let (mut notified, mut alarm) = (false, false);
        while !(notified && alarm) {
            let signals = reports.recv_timeout(HANG).unwrap();
            (notified, alarm) = (notified | signals.notified, alarm | signals.alarm);
        }
    }
}

#[test]
fn the_standby_hears_only_while_listening_and_collects_nothing() {
    for poller in both_kinds() {
        let standby = Standby::new(poller.clone()).unwrap();
        let events: [fn(&Poller); 2] = [Poller::notify, |poller| poller.set_alarm(MS)];
        for event in events {
            event(&poller);
            assert!(standby.wait(Some(25 * MS)));
            standby.listen(true);
            assert!(!standby.wait(Some(HANG)));
            assert_ne!(turn(&poller, Duration::ZERO), Signals::default());
            assert!(standby.wait(Some(MS)));

            thread::scope(|scope| {
                let waiting = scope.spawn(|| standby.wait(Some(HANG)));
                thread::sleep(MS);
                event(&poller);
                assert!(!waiting.join().unwrap());
            });
            assert_ne!(turn(&poller, Duration::ZERO), Signals::default());
            standby.listen(false);
        }
    }
}

#[test]
fn the_standby_hears_a_socket() {
    let poller = Poller::new().unwrap();
    let standby = Standby::new(poller.clone()).unwrap();
    let (near, mut far) = UnixStream::pair().unwrap();
    let _source = register(&poller, &near).unwrap();
    standby.listen(true);
    assert!(standby.wait(Some(MS)));
    far.write_all(b"x").unwrap();
    assert!(!standby.wait(Some(HANG)));
}

#[test]
fn a_ring_is_kept_and_outlives_the_poller() {
    for poller in both_kinds() {
        let standby = Standby::new(poller.clone()).unwrap();
        standby.ring();
        assert!(!standby.wait(Some(HANG)));
        assert!(standby.wait(Some(MS)));
        thread::scope(|scope| {
            let waiting = scope.spawn(|| standby.wait(Some(HANG)));
            thread::sleep(MS);
            poller.shutdown(&mut Vec::new());
            standby.listen(true);
            standby.ring();
            assert!(!waiting.join().unwrap());
        });
    }
}

#[test]
fn sources_fail_while_a_thread_goes_on_waiting() {
    let poller = Poller::new().unwrap();
    let (near, far) = UnixStream::pair().unwrap();
    let source = register(&poller, &near).unwrap();
    thread::scope(|scope| {
        let waiting = scope.spawn(|| turn(&poller, HANG));
        poller.fail_sources(&mut Vec::new());
        let old = source.snapshot(Interest::READABLE).unwrap_err();
        let new = register(&poller, &far).unwrap_err();
        assert!(is_shutdown_error(&old) && is_shutdown_error(&new));
        poller.notify();
        assert!(waiting.join().unwrap().notified);
    });
}
