//! The poller's Linux side: epoll, an eventfd to end a wait, and a timerfd for the alarm
//! where that is allowed.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use mio::Token;
use mio::unix::SourceFd;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use unstall_os::sandbox;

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

/// The descriptors. mio makes every registration edge-triggered, so neither the eventfd nor
/// the timerfd has to be read: each write and each expiry is an edge of its own.
#[derive(Debug)]
pub(crate) struct Selector {
    epoll: mio::Poll,
    notifier: mio::Waker,
    alarm: Option<TimerFd>,
    standby: OnceLock<StandbySet>,
}

/// A second epoll set, which holds the first and an eventfd.
#[derive(Debug)]
struct StandbySet {
    epoll: Epoll,
    notifier: EventFd,
}

/// The token of the first set in the second.
const INNER: u64 = 0;

impl Selector {
    pub(crate) fn new() -> io::Result<Self> {
        let epoll = mio::Poll::new()?;
        let mut selector = Self {
            notifier: mio::Waker::new(epoll.registry(), Token(NOTIFY))?,
            epoll,
            alarm: None,
            standby: OnceLock::new(),
        };
        selector.alarm = selector.open_alarm();
        Ok(selector)
    }

    fn open_alarm(&self) -> Option<TimerFd> {
        if !sandbox::is_harmless() {
            return None;
        }
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let alarm = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags).ok()?;
        let added = self.add(alarm.as_fd().as_raw_fd(), ALARM, Interest::READABLE);
        added.is_ok().then_some(alarm)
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
        let count = wait(self.as_fd(), batch.spare_capacity_mut(), timeout);
        // SAFETY: the kernel wrote that many.
        unsafe { batch.set_len(count) };
    }

    pub(crate) fn notify(&self) {
        self.notifier
            .wake()
            .expect("the poller's eventfd is unusable");
    }

    /// False if there is no timerfd, or it may not be set.
    pub(crate) fn set_alarm(&self, after: Duration) -> bool {
        let Some(alarm) = self.alarm.as_ref().filter(|_| sandbox::is_harmless()) else {
            return false;
        };
        // Zero would disarm the timer, and the seconds have to fit a 32-bit `time_t`.
        let after = after.clamp(
            Duration::from_nanos(1),
            Duration::from_secs(i32::MAX as u64),
        );
        let expiration = Expiration::OneShot(after.into());
        alarm.set(expiration, TimerSetTimeFlags::empty()).is_ok()
    }

    pub(crate) fn open_standby(&self) -> io::Result<()> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let notifier = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let edge = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        epoll.add(&notifier, EpollEvent::new(edge, NOTIFY as u64))?;
        epoll.add(self.as_fd(), EpollEvent::new(EpollFlags::empty(), INNER))?;
        self.standby.get_or_init(|| StandbySet { epoll, notifier });
        Ok(())
    }

    /// Says whether this set's events end [`wait_as_standby`](Self::wait_as_standby).
    pub(crate) fn show_to_standby(&self, shown: bool) {
        let mut flags = EpollFlags::empty();
        flags.set(EpollFlags::EPOLLIN, shown);
        let standby = self.standby.get().expect("the standby was opened");
        (standby.epoll)
            .modify(self.as_fd(), &mut EpollEvent::new(flags, INNER))
            .expect("the standby's epoll descriptor is unusable");
    }

    /// Returns whether the standby listens to this set and it has events. It collects none of them.
    pub(crate) fn wait_as_standby(&self, timeout: Option<Duration>) -> bool {
        let standby = self.standby.get().expect("the standby was opened");
        let mut batch = [MaybeUninit::uninit(); 2];
        let count = wait(standby.epoll.0.as_fd(), &mut batch, timeout);
        // SAFETY: the kernel wrote that many.
        (batch[..count].iter())
            .any(|event| unsafe { event.assume_init() }.token() == INNER as usize)
    }

    pub(crate) fn wake_standby(&self) {
        if let Some(standby) = self.standby.get() {
            (standby.notifier.write(1)).expect("the standby's eventfd is unusable");
        }
    }

    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.registry().as_fd()
    }
}

/// Returns how many events it wrote to `batch`, whose length must fit a C `int`.
#[inline]
fn wait(
    epoll: BorrowedFd<'_>,
    batch: &mut [MaybeUninit<Event>],
    timeout: Option<Duration>,
) -> usize {
    let millis = match timeout {
        None => -1,
        Some(Duration::ZERO) => 0,
        Some(timeout) => {
            (timeout.as_nanos().div_ceil(1_000_000).try_into()).unwrap_or(libc::c_int::MAX)
        }
    };
    let (buffer, room) = (batch.as_mut_ptr().cast(), batch.len() as libc::c_int);
    // SAFETY: the buffer has room for that many `Event`s, which are `epoll_event`s.
    let count = unsafe { libc::epoll_wait(epoll.as_raw_fd(), buffer, room, millis) };
    usize::try_from(count).unwrap_or_else(|_| {
        expect_interruption();
        0
    })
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
/// calls do something only if the limit has been raised, or in a forked child. Under a seccomp
/// filter it does nothing.
///
/// Once a process has threads, each doubling of the table waits for an RCU grace period, and so
/// does every thread that opens a descriptor meanwhile. The table never shrinks, so growing it
/// ahead of time, best before any thread starts, moves those pauses out of the serving path.
pub fn reserve_descriptors() {
    const MOST: libc::rlim_t = 1 << 16;
    static RESERVED: AtomicI32 = AtomicI32::new(0);
    static RESERVED_BY: AtomicU32 = AtomicU32::new(0);

    if !sandbox::is_harmless() {
        return;
    }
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
