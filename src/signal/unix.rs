//! Listeners for any Unix signal.
//!
//! Make the listener early: it remembers a signal from the moment [`signal`] returns, even while
//! nothing waits on it.
//!
//! ```
//! use unstall::signal::unix::{SignalKind, signal};
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut reload = signal(SignalKind::hangup())?;
//! nix::sys::signal::raise(nix::sys::signal::SIGHUP)?;
//! assert_eq!(reload.recv().await, Some(()));
//! # Ok(()) }
//! ```

use std::ffi::c_int;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::{fmt, io};

use unstall_netpoll::Poller;

use super::relay::{self, Channel};
use crate::bridge::coop;
use crate::sync::Notify;
use crate::sync::futures::Notified;

/// A signal number.
///
/// ```
/// use unstall::signal::unix::SignalKind;
///
/// # #[unstall::main]
/// # async fn main() {
/// assert_eq!(SignalKind::terminate(), SignalKind::from_raw(libc::SIGTERM));
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SignalKind(c_int);

impl SignalKind {
    /// Any signal by its number, such as a real-time one. [`signal`] checks the number.
    pub const fn from_raw(signum: c_int) -> Self {
        Self(signum)
    }

    /// The number, as `libc` has it.
    pub const fn as_raw_value(&self) -> c_int {
        self.0
    }
}

macro_rules! named_kinds {
    ($($(#[$meaning:meta])* $name:ident = $constant:ident;)*) => {
        impl SignalKind {$(
            #[doc = concat!("`", stringify!($constant), "`.")]
            $(#[$meaning])*
            pub const fn $name() -> Self {
                Self(libc::$constant)
            }
        )*}
    };
}

named_kinds! {
    /// A timer set by `alarm` or `setitimer` has run out.
    alarm = SIGALRM;
    /// A child process has exited, stopped or resumed.
    child = SIGCHLD;
    /// The terminal has gone. Daemons often take it as a request to reload.
    hangup = SIGHUP;
    /// Ctrl-C at the terminal.
    interrupt = SIGINT;
    /// A descriptor in `O_ASYNC` mode is ready.
    io = SIGIO;
    /// A write to a pipe or socket that has no reader.
    pipe = SIGPIPE;
    /// `Ctrl-\` at the terminal.
    quit = SIGQUIT;
    /// A request to exit, as sent by `kill` and by service managers.
    terminate = SIGTERM;
    /// Its meaning is up to the program.
    user_defined1 = SIGUSR1;
    /// Its meaning is up to the program.
    user_defined2 = SIGUSR2;
    /// The terminal has changed size.
    window_change = SIGWINCH;
}

impl From<c_int> for SignalKind {
    fn from(signum: c_int) -> Self {
        Self(signum)
    }
}

impl From<SignalKind> for c_int {
    fn from(kind: SignalKind) -> Self {
        kind.0
    }
}

/// Starts listening for `kind`. Every listener of a signal hears it.
///
/// The signal loses its default effect for good: see the [parent module](super).
///
/// ```
/// use unstall::signal::unix::{SignalKind, signal};
///
/// # #[unstall::main]
/// # async fn main() {
/// assert!(signal(SignalKind::window_change()).is_ok());
/// assert!(signal(SignalKind::from_raw(libc::SIGKILL)).is_err());
/// # }
/// ```
///
/// # Errors
///
/// Fails for a number that is no signal, for `SIGKILL`, `SIGSTOP`, `SIGILL`, `SIGFPE` and
/// `SIGSEGV`, and if the system refuses the handler or a descriptor.
///
/// # Panics
///
/// Panics outside an executor, or in one with I/O disabled.
#[track_caller]
pub fn signal(kind: SignalKind) -> io::Result<Signal> {
    let poller = unstall_executor::current_poller();
    // Before the handler, so that no signal is caught and then heard by nobody.
    let signal = Signal::new(kind, Channel::of(kind.0)?, &poller);
    relay::catch(kind.0, &poller)?;
    Ok(signal)
}

/// A listener for one signal, made by [`signal`].
///
/// Signals that arrive between two receives count as one. A listener can move to another executor,
/// and can outlive the one that made it.
///
/// ```
/// use unstall::signal::unix::{SignalKind, signal};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut logs = signal(SignalKind::user_defined1())?;
/// let mut metrics = signal(SignalKind::user_defined1())?;
///
/// nix::sys::signal::raise(nix::sys::signal::SIGUSR1)?;
/// assert_eq!(unstall::join!(logs.recv(), metrics.recv()), (Some(()), Some(())));
/// # Ok(()) }
/// ```
#[must_use = "a listener does nothing unless it is polled"]
pub struct Signal {
    kind: SignalKind,
    listeners: &'static Notify,
    /// Completed by any delivery since it was made, whether or not it has been polled.
    next: Pin<Box<Notified<'static>>>,
    /// The last poller that was seen to have a relay.
    relayed_by: Weak<Poller>,
}

impl Signal {
    pub(super) fn new(kind: SignalKind, channel: &'static Channel, poller: &Arc<Poller>) -> Self {
        Self {
            kind,
            listeners: &channel.listeners,
            next: Box::pin(channel.listeners.notified()),
            relayed_by: Arc::downgrade(poller),
        }
    }

    /// Waits until the signal has arrived at least once since the last receive. The result is never
    /// `None`.
    ///
    /// # Cancel safety
    ///
    /// A wait that is dropped before it completes has consumed nothing.
    pub async fn recv(&mut self) -> Option<()> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    /// Polls [`recv`](Self::recv). Only the waker of the latest call is woken.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
        let budget = std::task::ready!(coop::poll_proceed(cx));
        if self.next.as_mut().poll(cx).is_pending() {
            self.follow_executor();
            return Poll::Pending;
        }
        self.next.set(self.listeners.notified());
        budget.made_progress();
        Poll::Ready(Some(()))
    }

    /// The executor that made this listener may be gone or not running, so the one that waits
    /// needs a relay too. If that fails, the next poll tries again.
    fn follow_executor(&mut self) {
        let Some(poller) = unstall_executor::try_current_poller() else {
            return;
        };
        if self.relayed_by.as_ptr() != Arc::as_ptr(&poller) && relay::attach(&poller).is_ok() {
            self.relayed_by = Arc::downgrade(&poller);
        }
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signal")
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}
