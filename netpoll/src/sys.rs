//! The poller's Linux side: epoll, an eventfd to end a wait, and a timerfd for the alarm.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use mio::Token;
use mio::unix::SourceFd;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::{Interest, Ready};

/// The token of events from [`Selector::notify`].
pub(crate) const NOTIFY: usize = usize::MAX;
/// The token of events from [`Selector::set_alarm`].
pub(crate) const ALARM: usize = usize::MAX - 1;

/// One report from the kernel.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Event(libc::epoll_event);

impl Event {
    #[inline]
    pub(crate) fn token(self) -> usize {
        self.0.u64 as usize
    }

    #[inline]
    pub(crate) fn ready(self) -> Ready {
        let flags = self.0.events as libc::c_int;
        let when = |flag, ready| match flags & flag {
            0 => Ready::EMPTY,
            _ => ready,
        };
        let usual = when(libc::EPOLLIN, Ready::READABLE) | when(libc::EPOLLOUT, Ready::WRITABLE);
        if flags & !(libc::EPOLLIN | libc::EPOLLOUT) == 0 {
            return usual;
        }
        // Either kind of call can be the one to collect an error, so both are worth trying.
        // `EPOLLERR` is also all that a pipe's writer is told when its reader has gone.
        let failed = Ready::ERROR | Ready::READABLE | Ready::WRITABLE | Ready::WRITE_CLOSED;
        usual
            | when(libc::EPOLLPRI, Ready::PRIORITY | Ready::READABLE)
            | when(libc::EPOLLRDHUP, Ready::READ_CLOSED)
            | when(libc::EPOLLHUP, Ready::READ_CLOSED | Ready::WRITE_CLOSED)
            | when(libc::EPOLLERR, failed)
    }
}

/// The three descriptors. mio makes every registration edge-triggered, so neither the eventfd nor
/// the timerfd has to be read: each write and each expiry is an edge of its own.
#[derive(Debug)]
pub(crate) struct Selector {
    epoll: mio::Poll,
    notifier: mio::Waker,
    alarm: TimerFd,
}

impl Selector {
    pub(crate) fn new() -> io::Result<Self> {
        let epoll = mio::Poll::new()?;
        let notifier = mio::Waker::new(epoll.registry(), Token(NOTIFY))?;
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let alarm = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?;
        let selector = Self {
            epoll,
            notifier,
            alarm,
        };
        selector.add(
            selector.alarm.as_fd().as_raw_fd(),
            ALARM,
            Interest::READABLE,
        )?;
        Ok(selector)
    }

    pub(crate) fn add(&self, fd: RawFd, token: usize, interest: Interest) -> io::Result<()> {
        (self.epoll.registry()).register(&mut SourceFd(&fd), Token(token), to_mio(interest))
    }

    /// The kernel looks at `fd` afresh, and reports it if it is ready for `interest` already.
    pub(crate) fn modify(&self, fd: RawFd, token: usize, interest: Interest) -> io::Result<()> {
        (self.epoll.registry()).reregister(&mut SourceFd(&fd), Token(token), to_mio(interest))
    }

    pub(crate) fn remove(&self, fd: RawFd) -> io::Result<()> {
        self.epoll.registry().deregister(&mut SourceFd(&fd))
    }

    /// Fills `batch`, which must be empty and have a capacity that fits a C `int`.
    ///
    /// `mio::Poll::poll` admits one thread at a time, while epoll admits any number. On Linux mio
    /// keeps no state besides the descriptor, and stores each token as the event's `u64`.
    #[inline]
    pub(crate) fn wait(&self, batch: &mut Vec<Event>, timeout: Option<Duration>) {
        let millis = match timeout {
            None => -1,
            Some(Duration::ZERO) => 0,
            Some(timeout) => {
                (timeout.as_nanos().div_ceil(1_000_000).try_into()).unwrap_or(libc::c_int::MAX)
            }
        };
        let (buffer, room) = (batch.as_mut_ptr().cast(), batch.capacity() as libc::c_int);
        // SAFETY: the buffer has room for that many `Event`s, which are `epoll_event`s.
        let count = unsafe { libc::epoll_wait(self.epoll.as_raw_fd(), buffer, room, millis) };
        match usize::try_from(count) {
            // SAFETY: the kernel wrote that many.
            Ok(count) => unsafe { batch.set_len(count) },
            Err(_) => expect_interruption(),
        }
    }

    pub(crate) fn notify(&self) {
        self.notifier
            .wake()
            .expect("the poller's eventfd is unusable");
    }

    pub(crate) fn set_alarm(&self, after: Duration) {
        // Zero would disarm the timer, and the seconds have to fit a 32-bit `time_t`.
        let after = after.clamp(
            Duration::from_nanos(1),
            Duration::from_secs(i32::MAX as u64),
        );
        (self.alarm.set(
            Expiration::OneShot(after.into()),
            TimerSetTimeFlags::empty(),
        ))
        .expect("the poller's timerfd is unusable");
    }
}

fn to_mio(interest: Interest) -> mio::Interest {
    // epoll always reports errors, but mio wants some interest to go with them.
    let wanted = [
        (
            interest.is_readable() || interest.is_error(),
            mio::Interest::READABLE,
        ),
        (interest.is_writable(), mio::Interest::WRITABLE),
        (interest.is_priority(), mio::Interest::PRIORITY),
    ];
    (wanted.into_iter())
        .filter_map(|(wanted, interest)| wanted.then_some(interest))
        .reduce(mio::Interest::add)
        .expect("an `Interest` is never empty")
}

/// Any other failure of `epoll_wait` means that someone closed our descriptor. Going on would spin.
#[cold]
fn expect_interruption() {
    let error = io::Error::last_os_error();
    assert!(
        error.kind() == io::ErrorKind::Interrupted,
        "the poller's epoll descriptor is unusable: {error}"
    );
}

/// Grows the process's descriptor table to its limit, or to 65,536 entries if that is less. Later
/// calls do something only if the limit has been raised, or in a forked child.
///
/// Once a process has threads, each doubling of the table waits for an RCU grace period, and so
/// does every thread that opens a descriptor meanwhile. The table never shrinks, so growing it
/// ahead of time, best before any thread starts, moves those pauses out of the serving path.
pub fn reserve_descriptors() {
    const MOST: libc::rlim_t = 1 << 16;
    static RESERVED: AtomicI32 = AtomicI32::new(0);
    static RESERVED_BY: AtomicU32 = AtomicU32::new(0);

    // `fork` gives the child a table that is just large enough for what is open.
    let process = std::process::id();
    if RESERVED_BY.swap(process, Relaxed) != process {
        RESERVED.store(0, Relaxed);
    }
    let grow = || -> io::Result<()> {
        let wanted = getrlimit(Resource::RLIMIT_NOFILE)?.0.min(MOST) as RawFd;
        if RESERVED.fetch_max(wanted, Relaxed) < wanted {
            let any = EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?;
            // Unlike `dup2`, this never replaces a descriptor that is in use.
            let copy = fcntl(&any, FcntlArg::F_DUPFD_CLOEXEC(wanted - 1))?;
            // SAFETY: the descriptor is new, and nothing else knows it.
            drop(unsafe { OwnedFd::from_raw_fd(copy) });
        }
        Ok(())
    };
    // On failure the table just grows on demand, if it is not full size already.
    let _ = grow();
}
