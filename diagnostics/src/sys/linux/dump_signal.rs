//! Listens for the signal that asks for a dump.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nix::libc;

use super::handler::Handler;
use crate::DumpSignal;

/// For each signal, its handler and how often it has come.
static SIGNALS: [(Handler, AtomicUsize); 3] = [
    (Handler::new(libc::SIGQUIT), AtomicUsize::new(0)),
    (Handler::new(libc::SIGUSR1), AtomicUsize::new(0)),
    (Handler::new(libc::SIGUSR2), AtomicUsize::new(0)),
];

/// Notes the arrival of a signal. Other handlers go on working, but its default action is gone for
/// the life of the process.
pub(crate) struct SignalFlag {
    arrivals: &'static AtomicUsize,
    seen: AtomicUsize,
}

impl SignalFlag {
    /// Starts listening. Fails if the OS refuses the handler.
    pub(crate) fn new(signal: DumpSignal) -> io::Result<Self> {
        let (handler, arrivals) = match signal {
            DumpSignal::Quit => &SIGNALS[0],
            DumpSignal::User1 => &SIGNALS[1],
            DumpSignal::User2 => &SIGNALS[2],
        };
        let seen = AtomicUsize::new(arrivals.load(Relaxed));
        // SAFETY: it only adds to an atomic, and calls another handler.
        unsafe { handler.install(on_signal) }?;
        Ok(Self { arrivals, seen })
    }

    /// Whether the signal has come since the last call.
    pub(crate) fn take(&self) -> bool {
        let arrivals = self.arrivals.load(Relaxed);
        self.seen.swap(arrivals, Relaxed) != arrivals
    }
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if let Some((handler, arrivals)) = SIGNALS.iter().find(|(ours, _)| ours.signal == signal) {
        arrivals.fetch_add(1, Relaxed);
        // SAFETY: they are this call's arguments.
        unsafe { handler.forward(info, context) };
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::{self, SigHandler, Signal};

    use super::*;

    #[test]
    fn each_listener_and_the_earlier_handler_see_a_signal_once() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn earlier(_: c_int) {
            CALLS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only adds to an atomic.
        unsafe { signal::signal(Signal::SIGUSR2, SigHandler::Handler(earlier)) }.unwrap();
        let listen = |signal| SignalFlag::new(signal).unwrap();
        let flags = [DumpSignal::User2, DumpSignal::User2, DumpSignal::User1].map(listen);
        signal::raise(Signal::SIGUSR2).unwrap();
        assert_eq!(flags.each_ref().map(SignalFlag::take), [true, true, false]);
        assert_eq!(flags.each_ref().map(SignalFlag::take), [false; 3]);
        assert!(!listen(DumpSignal::User2).take());
        assert_eq!(CALLS.load(Relaxed), 1);
    }
}
