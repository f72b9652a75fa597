//! The poller against the real kernel, without an executor.
#![cfg(not(unstall_loom))]

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use unstall_netpoll::{
    Direction, Events, Interest, Poller, Ready, Signals, Source, is_shutdown_error,
};

const NOW: Option<Duration> = Some(Duration::ZERO);

struct Task;

impl Wake for Task {
    fn wake(self: Arc<Self>) {}
}

fn waker() -> Waker {
    Arc::new(Task).into()
}

fn register(poller: &Arc<Poller>, socket: &UnixStream) -> Source {
    let interest = Interest::READABLE | Interest::WRITABLE;
    Source::register(poller.clone(), socket.as_raw_fd(), interest, Ready::EMPTY).unwrap()
}

fn turn(poller: &Poller, timeout: Option<Duration>) -> (Signals, Vec<Waker>) {
    let (mut events, mut wakers) = (Events::with_capacity(1024), Vec::new());
    poller.wait(&mut events, timeout);
    (poller.dispatch(&mut events, &mut wakers), wakers)
}

fn readable(source: &Source) -> Ready {
    source.snapshot(Interest::READABLE).unwrap().ready()
}

#[test]
fn each_notification_and_alarm_is_one_edge() {
    let poller = Poller::new().unwrap();
    for _ in 0..3 {
        poller.notify();
        assert_eq!(
            turn(&poller, None).0,
            Signals {
                notified: true,
                alarm: false
            }
        );
        poller.set_alarm(Duration::ZERO);
        assert_eq!(
            turn(&poller, None).0,
            Signals {
                notified: false,
                alarm: true
            }
        );
        assert_eq!(turn(&poller, NOW).0, Signals::default());
    }
}

#[test]
fn an_alarm_replaces_the_last_and_is_never_early() {
    let poller = Poller::new().unwrap();
    poller.set_alarm(Duration::ZERO);
    poller.set_alarm(Duration::MAX);
    assert!(!turn(&poller, Some(Duration::from_micros(1))).0.alarm);
    let (start, after) = (Instant::now(), Duration::from_micros(300));
    poller.set_alarm(after);
    assert!(turn(&poller, Some(Duration::MAX)).0.alarm);
    assert!(start.elapsed() >= after);
}

#[test]
fn several_threads_wait_at_once() {
    let poller = Poller::new().unwrap();
    let (done, finished) = mpsc::channel();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| done.send(turn(&poller, None).0.notified));
        }
        for _ in 0..4 {
            poller.notify();
            assert!(finished.recv().unwrap());
        }
    });
}

#[test]
fn an_event_takes_only_the_wakers_it_is_for() {
    let poller = Poller::new().unwrap();
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    assert!(!poller.has_sources());
    let source = register(&poller, &ours);
    assert!(poller.has_sources() && !poller.is_awaited());

    let [polling, waiting, failing] = [waker(), waker(), waker()];
    let mut data = pin!(source.readiness(Interest::READABLE));
    let mut error = pin!(source.readiness(Interest::ERROR));
    assert!(
        source
            .poll_ready(&mut Context::from_waker(&polling), Direction::Read)
            .is_pending()
    );
    assert!(
        error
            .as_mut()
            .poll(&mut Context::from_waker(&failing))
            .is_pending()
    );
    assert!(
        data.as_mut()
            .poll(&mut Context::from_waker(&waiting))
            .is_pending()
    );
    assert!(turn(&poller, NOW).1.is_empty(), "it is only writable");

    theirs.write_all(b"x").unwrap();
    let woken = turn(&poller, None).1;
    assert!(matches!(&woken[..], [a, b] if a.will_wake(&polling) && b.will_wake(&waiting)));
    assert!(poller.is_awaited());
}

#[test]
fn clearing_spares_newer_events_and_closed_states() {
    let poller = Poller::new().unwrap();
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    let source = register(&poller, &ours);
    let mut send = || {
        theirs.write_all(b"x").unwrap();
        turn(&poller, None);
        source.snapshot(Interest::READABLE).unwrap()
    };
    let (older, newer) = (send(), send());
    source.clear(older);
    assert_eq!(readable(&source), Ready::READABLE);
    source.clear(newer);
    source.clear(older);
    assert_eq!(readable(&source), Ready::EMPTY);

    ours.read_exact(&mut [0; 2]).unwrap();
    drop(theirs);
    turn(&poller, None);
    source.clear(source.snapshot(Interest::READABLE).unwrap());
    assert_eq!(readable(&source), Ready::READ_CLOSED);
}

#[test]
fn a_batch_in_flight_cannot_reach_a_later_source() {
    for free_the_page in [false, true] {
        let poller = Poller::new().unwrap();
        let hung_up = UnixStream::pair().unwrap().0;
        let old = register(&poller, &hung_up);
        let mut in_flight = Events::with_capacity(8);
        poller.wait(&mut in_flight, None);
        drop(old);
        if free_the_page {
            poller.shrink();
        }

        let (quiet, _peer) = UnixStream::pair().unwrap();
        let new = register(&poller, &quiet);
        assert_eq!(in_flight.len(), 1);
        poller.dispatch(&mut in_flight, &mut Vec::new());
        assert_eq!(readable(&new), Ready::EMPTY);
    }
}

#[test]
fn shrinking_keeps_live_sources() {
    let poller = Poller::new().unwrap();
    let mut kept = Vec::new();
    for _ in 0..2 {
        let open = |_| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            (register(&poller, &ours), ours, theirs)
        };
        let burst: Vec<_> = (0..300).map(open).collect();
        kept.extend(burst.into_iter().step_by(140));
        poller.shrink();
    }
    for (source, _, theirs) in &mut kept {
        assert_eq!(readable(source), Ready::EMPTY);
        theirs.write_all(b"x").unwrap();
        turn(&poller, None);
        assert_eq!(readable(source), Ready::READABLE);
    }
}

#[test]
fn a_refused_descriptor_leaves_nothing_behind() {
    let poller = Poller::new().unwrap();
    let file = std::fs::File::open(env!("CARGO_MANIFEST_PATH")).unwrap();
    let refused = Source::register(
        poller.clone(),
        file.as_raw_fd(),
        Interest::READABLE,
        Ready::EMPTY,
    );
    assert_eq!(
        refused.unwrap_err().kind(),
        std::io::ErrorKind::PermissionDenied
    );
    assert!(!poller.has_sources());
}

#[test]
fn shutdown_fails_sources_and_leaves_the_poller_harmless() {
    let poller = Poller::new().unwrap();
    let (ours, theirs) = UnixStream::pair().unwrap();
    let source = register(&poller, &ours);
    let waker = waker();
    let poll = || source.poll_ready(&mut Context::from_waker(&waker), Direction::Read);
    assert!(poll().is_pending());

    let mut woken = Vec::new();
    poller.shutdown(&mut woken);
    poller.shutdown(&mut woken);
    assert_eq!(woken.len(), 1);
    assert!(matches!(poll(), Poll::Ready(Err(error)) if is_shutdown_error(&error)));
    let late = Source::register(
        poller.clone(),
        theirs.as_raw_fd(),
        Interest::READABLE,
        Ready::EMPTY,
    );
    assert!(is_shutdown_error(&late.unwrap_err()));

    poller.notify();
    poller.set_alarm(Duration::ZERO);
    assert_eq!(turn(&poller, None).0, Signals::default());
}

#[test]
fn a_suspended_direction_is_silent_until_it_is_cleared() {
    let poller = Poller::new().unwrap();
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    let source = register(&poller, &ours);
    let mut events_after_a_write = || {
        theirs.write_all(b"x").unwrap();
        let mut events = Events::with_capacity(8);
        poller.wait(&mut events, NOW);
        let count = events.len();
        poller.dispatch(&mut events, &mut Vec::new());
        count
    };
    let now = || source.snapshot(Interest::READABLE).unwrap();
    while !source.is_noisy(now()) {
        assert_eq!(events_after_a_write(), 1);
    }
    source.suspend(Direction::Write, &mut Vec::new()).unwrap();
    source.suspend(Direction::Read, &mut Vec::new()).unwrap();
    assert_eq!(events_after_a_write(), 0);

    source.clear(now());
    assert_eq!(readable(&source), Ready::EMPTY);
    turn(&poller, NOW);
    assert_eq!(
        readable(&source),
        Ready::READABLE,
        "what came meanwhile is reported"
    );
    assert!(!source.is_noisy(now()));
}
