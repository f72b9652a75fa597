//! A child that has not been reaped yet, and how we learn of its exit.
//!
//! Only `try_wait` decides that a child has exited. Its pidfd, or `SIGCHLD`, just says when to ask
//! again: the signal may be for another child, and the pidfd of a traced child is readable before
//! the tracer lets go of it. Listening starts before the first question, so no exit is missed.

use std::os::fd::OwnedFd;
use std::process::{self, ExitStatus};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use unstall_netpoll::Poller;

use super::{orphans, sys};
use crate::bridge::coop;
use crate::evented::{Direction, Evented, Interest};
use crate::signal::unix::{Signal, SignalKind, signal};

pub(super) struct Running {
    pub(super) process: Unreaped,
    exit: ExitWatch,
}

impl Running {
    pub(super) fn watch(process: Unreaped) -> io::Result<Self> {
        orphans::share_with(&process.poller);
        let exit = ExitWatch::new(process.child.id())?;
        Ok(Self { process, exit })
    }

    pub(super) fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<ExitStatus>> {
        let budget = ready!(coop::poll_proceed(cx));
        loop {
            if let Some(outcome) = self.process.child.try_wait().transpose() {
                budget.made_progress();
                return Poll::Ready(outcome);
            }
            if let Err(shut_down) = ready!(self.exit.poll_hint(cx)) {
                // The executor that started the child is gone, so move to the one that waits.
                self.process.poller = unstall_executor::try_current_poller().ok_or(shut_down)?;
                self.exit = ExitWatch::new(self.process.child.id())?;
            }
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running")
            .field("pid", &self.process.child.id())
            .field("kill_on_drop", &self.process.kill_on_drop)
            .finish()
    }
}

/// Sees to it that a child is reaped, however it is dropped.
pub(super) struct Unreaped {
    pub(super) child: process::Child,
    pub(super) kill_on_drop: bool,
    pub(super) poller: Arc<Poller>,
}

impl Drop for Unreaped {
    fn drop(&mut self) {
        // After an error the child is no longer ours, and its id may belong to another process.
        if let Ok(None) = self.child.try_wait() {
            if self.kill_on_drop {
                let _ = self.child.kill();
            }
            orphans::adopt(self.child.id(), &self.poller);
        }
    }
}

enum ExitWatch {
    Pidfd(Evented<OwnedFd>),
    Sigchld(Signal),
}

impl ExitWatch {
    /// Listens on the current executor.
    fn new(pid: u32) -> io::Result<Self> {
        match sys::open_exit_descriptor(pid) {
            Ok(pidfd) => Evented::new(pidfd, Interest::READABLE).map(Self::Pidfd),
            // Sandboxes refuse the call with all kinds of errors.
            Err(_) => signal(SignalKind::child()).map(Self::Sigchld),
        }
    }

    /// Ready when the child may have exited since the last hint. Fails once the poller has shut
    /// down.
    fn poll_hint(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Pidfd(pidfd) => pidfd
                .source()
                .poll_ready(cx, Direction::Read)
                .map_ok(|edge| pidfd.source().refute(edge)),
            Self::Sigchld(signal) => signal.poll_recv(cx).map(|_| Ok(())),
        }
    }
}
