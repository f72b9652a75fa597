//! A real relay and listener on a real poller and bell. Only the call of the handler is made up.
//!
//! loom does not see the kernel, so nothing here is ordered by the bell.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread;
use unstall_netpoll::{Events, Poller};

use super::{Bell, Channel, Relay};
use crate::signal::unix::{Signal, SignalKind};

/// loom's own stacks are too small for a poller.
fn spawn(body: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new()
        .stack_size(1 << 15)
        .spawn(body)
        .unwrap()
}

/// A process with one signal and one executor.
#[derive(Clone)]
struct Process {
    bell: &'static Bell,
    channel: &'static Channel,
    poller: Arc<Poller>,
    /// Stands for whatever a program does before it sends a signal.
    sent: Arc<AtomicUsize>,
}

impl Process {
    /// Runs `model` with a listener. However it goes, the listener must hear a signal after the
    /// last one was sent, and then see that it was.
    fn check(model: fn(&Self, &mut Listener)) {
        let bell: &Bell = Box::leak(Box::new(Bell::new().unwrap()));
        let execution = move || {
            // So that the first execution finds it as the others do.
            bell.ring();
            let process = Self {
                bell,
                channel: Box::leak(Box::default()),
                poller: Poller::new().unwrap(),
                sent: Arc::default(),
            };
            let mut listener = Listener {
                signal: Signal::new(SignalKind::hangup(), process.channel, &process.poller),
                sent: Arc::clone(&process.sent),
                seen: 0,
            };
            model(&process, &mut listener);
            while process.turn() {}
            assert!(!process.channel.raised.load(Relaxed), "not delivered");
            listener.listen();
            assert_eq!(listener.seen, process.sent.load(Relaxed));
            process.poller.shutdown(&mut Vec::new());
        };
        let mut builder = loom::model::Builder::new();
        // Shutting a poller down visits every slot.
        builder.max_branches = 20_000;
        builder.check(move || spawn(execution).join().unwrap());
    }

    fn attach(&self) {
        let channels = std::slice::from_ref(self.channel);
        Relay::new(&self.poller, self.bell, channels)
            .unwrap()
            .wake();
    }

    fn send(&self) {
        self.sent.fetch_add(1, Relaxed);
        self.channel.raise(self.bell);
    }

    /// A worker's turn at the poller. False if there was no event.
    fn turn(&self) -> bool {
        let (mut events, mut wakers) = (Events::with_capacity(1), Vec::new());
        self.poller.wait(&mut events, Some(Duration::ZERO));
        let any = !events.is_empty();
        self.poller.dispatch(&mut events, &mut wakers);
        wakers.into_iter().for_each(Waker::wake);
        any
    }

    fn elsewhere(&self, steps: fn(&Self)) -> thread::JoinHandle<()> {
        let process = self.clone();
        spawn(move || steps(&process))
    }
}

struct Listener {
    signal: Signal,
    sent: Arc<AtomicUsize>,
    /// What `sent` was when it last heard the signal.
    seen: usize,
}

impl Listener {
    fn listen(&mut self) {
        let cx = &mut Context::from_waker(Waker::noop());
        while self.signal.poll_recv(cx).is_ready() {
            self.seen = self.sent.load(Relaxed);
        }
    }
}

#[test]
fn a_signal_meets_a_turn_at_the_poller() {
    Process::check(|process, _| {
        process.attach();
        let worker = process.elsewhere(|process| _ = process.turn());
        process.send();
        worker.join().unwrap();
    });
}

/// One worker relays a first signal, while another catches a second and then takes a turn.
#[test]
fn a_signal_meets_a_relay_that_is_delivering() {
    Process::check(|process, _| {
        process.attach();
        process.send();
        let other = process.elsewhere(|process| {
            process.send();
            process.turn();
        });
        process.turn();
        other.join().unwrap();
    });
}

#[test]
fn a_signal_meets_a_listener_that_hears_the_last() {
    Process::check(|process, listener| {
        process.attach();
        process.send();
        process.turn();
        let sender = process.elsewhere(Process::send);
        let worker = process.elsewhere(|process| _ = process.turn());
        listener.listen();
        sender.join().unwrap();
        worker.join().unwrap();
    });
}

/// The only executor with a relay ends as a signal comes, and another gets one later.
#[test]
fn a_signal_outlives_the_last_relay() {
    Process::check(|process, _| {
        let ending = Process {
            poller: Poller::new().unwrap(),
            ..process.clone()
        };
        ending.attach();
        let worker = ending.elsewhere(|ending| _ = ending.turn());
        process.send();
        let mut wakers = Vec::new();
        ending.poller.shutdown(&mut wakers);
        wakers.into_iter().for_each(Waker::wake);
        worker.join().unwrap();
        process.attach();
    });
}
