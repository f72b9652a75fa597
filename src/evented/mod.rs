//! A non-blocking descriptor tied to the executor's poller: what sockets, pipes, child processes
//! and signals are built on.
#![cfg_attr(
    not(feature = "net"),
    allow(dead_code, unused_imports, reason = "only sockets use all of it")
)]

mod registration;
mod stream;
mod sys;

use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;

pub(crate) use registration::{BlockedBy, Registration};
pub(crate) use stream::{Stream, async_write};
pub(crate) use sys::set_nonblocking;
pub(crate) use unstall_netpoll::{Direction, Interest, Ready};

/// Owns `T`, which must be in non-blocking mode, and has all the methods of its [`Registration`].
#[derive(Debug)]
pub(crate) struct Evented<T> {
    // Dropped first, so that the descriptor is deregistered before it is closed.
    registration: Registration,
    io: T,
}

impl<T: AsRawFd> Evented<T> {
    /// Registers `io` with the current executor, and panics if there is none or it has no I/O.
    #[track_caller]
    pub(crate) fn new(io: T, interest: Interest) -> io::Result<Self> {
        Self::assuming(io, interest, Ready::EMPTY).map_err(|(_, error)| error)
    }

    /// Like `new`, but starts out ready for `assumed`, and gives `io` back on failure.
    #[track_caller]
    pub(crate) fn assuming(
        io: T,
        interest: Interest,
        assumed: Ready,
    ) -> Result<Self, (T, io::Error)> {
        match Registration::new(io.as_raw_fd(), interest, assumed) {
            Ok(registration) => Ok(Self { registration, io }),
            Err(error) => Err((io, error)),
        }
    }
}

impl<T> Evented<T> {
    #[inline]
    pub(crate) fn get_ref(&self) -> &T {
        &self.io
    }

    /// For a socket that has no half-close to report, and gets an event for each packet.
    pub(crate) fn hushed_when_noisy(mut self) -> Self {
        self.registration.hush_when_noisy = true;
        self
    }

    /// Both parts at once. `T` must keep its descriptor.
    #[inline]
    pub(crate) fn parts_mut(&mut self) -> (&Registration, &mut T) {
        (&self.registration, &mut self.io)
    }

    /// Runs a syscall of ours that reads, if it may succeed.
    #[inline]
    pub(crate) fn try_read<R>(&self, syscall: impl FnOnce(&T) -> io::Result<R>) -> io::Result<R> {
        self.try_io(Interest::READABLE, BlockedBy::Kernel, || syscall(&self.io))
    }

    /// Runs a syscall of ours that writes, if it may succeed.
    #[inline]
    pub(crate) fn try_write<R>(&self, syscall: impl FnOnce(&T) -> io::Result<R>) -> io::Result<R> {
        self.try_io(Interest::WRITABLE, BlockedBy::Kernel, || syscall(&self.io))
    }

    /// Repeats a syscall of ours that reads until it does not say `WouldBlock`.
    #[inline]
    pub(crate) fn async_read<R>(
        &self,
        mut syscall: impl FnMut(&T) -> io::Result<R>,
    ) -> impl Future<Output = io::Result<R>> {
        self.async_io(Interest::READABLE, BlockedBy::Kernel, move || {
            syscall(&self.io)
        })
    }

    /// Repeats a syscall of ours that writes until it does not say `WouldBlock`.
    #[inline]
    pub(crate) fn async_write<R>(
        &self,
        mut syscall: impl FnMut(&T) -> io::Result<R>,
    ) -> impl Future<Output = io::Result<R>> {
        self.async_io(Interest::WRITABLE, BlockedBy::Kernel, move || {
            syscall(&self.io)
        })
    }

    /// Deregisters the descriptor and leaves it open.
    pub(crate) fn into_inner(self) -> T {
        self.io
    }
}

impl<T> Deref for Evented<T> {
    type Target = Registration;

    #[inline]
    fn deref(&self) -> &Registration {
        &self.registration
    }
}
