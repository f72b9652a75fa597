//! Carries a signal from its handler to its listeners, with no thread or task of its own.
//!
//! 1. The handler sets the signal's `raised` flag, and then rings the process's one [`Bell`].
//! 2. Every executor that has had a listener watches the bell through a [`Relay`], which is a waker
//!    parked in its poller. Each of them gets the edge.
//! 3. A woken relay parks itself again, and then takes the flags. Whichever relay takes a flag
//!    notifies all listeners of that signal, on whatever executor they run.
//!
//! No signal is lost: a flag that is set after a relay has looked at it is followed by a ring, for
//! which that relay is already parked. An executor that ends takes only its own relay with it. If
//! none is left the flag stays set, and the next relay is woken at once, since the bell is never
//! read.
//!
//! A listener that is notified starts its next wait before it tells its caller. A signal that is
//! delivered between the two counts as the same one, and the caller sees what came before it too.

#[cfg(all(test, unstall_loom))]
mod loom_relay;

use std::ffi::c_int;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::task::{Context, Poll, Wake, Waker};

use unstall_netpoll::{Direction, Interest, Poller, Ready, Source};
use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicBool;
use unstall_primitives::atomic::Ordering::{Acquire, Release};

use super::sys::{self, Bell, MAX_SIGNAL};
use crate::sync::Notify;

/// By signal number, less one.
static CHANNELS: LazyLock<[Channel; MAX_SIGNAL]> =
    LazyLock::new(|| std::array::from_fn(|_| Channel::default()));

static BELL: OnceLock<Bell> = OnceLock::new();

/// A poller that was given a relay, and that relay.
type Watcher = (Weak<Poller>, Weak<Relay>);

/// The lock also serializes all setting up.
static WATCHERS: LazyLock<Mutex<Vec<Watcher>>> = LazyLock::new(Mutex::default);

/// Everything about one signal.
#[derive(Default)]
pub(crate) struct Channel {
    raised: AtomicBool,
    /// Set once the handler is installed.
    handler: OnceLock<()>,
    pub(super) listeners: Notify,
    /// For the runtime's own use. It runs at each delivery, before the listeners are notified.
    pub(crate) hook: OnceLock<fn()>,
}

impl Channel {
    /// Fails for a signal that does not exist or must not be caught.
    pub(crate) fn of(number: c_int) -> io::Result<&'static Self> {
        if number <= 0 || signal_hook_registry::FORBIDDEN.contains(&number) {
            Err(io::Error::other(format!(
                "Refusing to register signal {number}"
            )))
        } else if sys::exists(number) {
            Ok(&CHANNELS[number as usize - 1])
        } else {
            Err(io::Error::other("signal too large"))
        }
    }

    /// The signal's handler.
    fn raise(&self, bell: &Bell) {
        // Pairs with the Acquire in `deliver`. A swap, so that when signals from two threads merge,
        // what came before the first is passed on as well.
        self.raised.swap(true, Release);
        bell.ring();
    }

    fn deliver(&self) {
        // Pairs with the Release in `raise`: listeners see what came before the signal.
        if self.raised.swap(false, Acquire) {
            if let Some(hook) = self.hook.get() {
                hook();
            }
            self.listeners.notify_waiters();
        }
    }
}

/// Makes sure that signal `number` is caught, and that `poller` relays it.
pub(crate) fn catch(number: c_int, poller: &Arc<Poller>) -> io::Result<()> {
    let channel = Channel::of(number)?;
    let bell = attach(poller)?;
    let _setting_up = WATCHERS.lock();
    if channel.handler.get().is_none() {
        let handler = || channel.raise(bell);
        // SAFETY: the handler swaps an atomic and calls `write`, which are async-signal-safe, and
        // it cannot panic. The registry preserves `errno`.
        unsafe { signal_hook_registry::register(number, handler) }?;
        channel.handler.get_or_init(|| ());
    }
    Ok(())
}

/// Gives `poller` a relay unless it has one. Fails if it has shut down.
pub(super) fn attach(poller: &Arc<Poller>) -> io::Result<&'static Bell> {
    let mut watchers = WATCHERS.lock();
    let bell = match BELL.get() {
        Some(bell) => bell,
        None => Bell::new().map(|bell| BELL.get_or_init(|| bell))?,
    };
    let watcher = Arc::downgrade(poller);
    // A handle can keep a poller alive long after its relay has gone.
    watchers.retain(|(_, relay)| relay.strong_count() > 0);
    if !watchers.iter().any(|(known, _)| known.ptr_eq(&watcher)) {
        let relay = Relay::new(poller, bell, &*CHANNELS)?;
        watchers.push((watcher, Arc::downgrade(&relay)));
        drop(watchers);
        relay.wake();
    }
    Ok(bell)
}

/// Its waker in the poller is its only owner, so it is dropped when the poller shuts down.
struct Relay {
    source: Source,
    bell: &'static Bell,
    channels: &'static [Channel],
}

impl Relay {
    /// It parks itself when it is first woken.
    fn new(
        poller: &Arc<Poller>,
        bell: &'static Bell,
        channels: &'static [Channel],
    ) -> io::Result<Arc<Self>> {
        let fd = bell.as_raw_fd();
        let source = Source::register(poller.clone(), fd, Interest::READABLE, Ready::EMPTY)?;
        Ok(Arc::new(Self {
            source,
            bell,
            channels,
        }))
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        let cx = &mut Context::from_waker(&waker);
        let mut has_rung = false;
        while let Poll::Ready(Ok(edge)) = self.source.poll_ready(cx, Direction::Read) {
            self.source.refute(edge);
            has_rung = true;
        }
        if has_rung {
            let unfinished = RingAgain(self.bell);
            self.channels.iter().for_each(Channel::deliver);
            std::mem::forget(unfinished);
        }
    }
}

/// Keeps a listener's panicking waker from holding up the signals with higher numbers.
struct RingAgain(&'static Bell);

impl Drop for RingAgain {
    fn drop(&mut self) {
        self.0.ring();
    }
}
