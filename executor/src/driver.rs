//! The poller and the timers, as both schedulers use them.

use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use unstall_netpoll::{ClockMode, Events, Timers};
#[cfg(not(unstall_loom))]
pub(crate) use unstall_netpoll::{Poller, Standby};

#[cfg(unstall_loom)]
pub(crate) use crate::models::{Poller, Standby};

pub(crate) struct Driver {
    pub(crate) poller: Arc<Poller>,
    pub(crate) timers: Timers,
}

impl Driver {
    pub(crate) fn new(timer_queues: usize, clock: ClockMode, io: bool) -> io::Result<Self> {
        let poller = if io {
            Poller::new()?
        } else {
            Poller::without_io()
        };
        Ok(Self {
            timers: Timers::new(timer_queues, for_sources(&poller), clock),
            poller,
        })
    }

    /// Collects the wakers of ready I/O and due timers. Returns whether `notify` was called, and
    /// how many wakers there were before those of timers.
    pub(crate) fn poll(
        &self,
        events: &mut Events,
        timeout: Option<Duration>,
        wakers: &mut Vec<Waker>,
    ) -> (bool, usize) {
        self.poller.wait(events, timeout);
        let signals = self.poller.dispatch(events, wakers);
        let of_io = wakers.len();
        if signals.alarm {
            self.timers.fire_all_due(wakers);
        }
        (signals.notified, of_io)
    }

    /// Ends one `poll`.
    pub(crate) fn notify(&self) {
        self.poller.notify();
    }

    /// Opens the poller's standby, which is best done once, at build time. `None` if
    /// there are no descriptors left.
    pub(crate) fn standby(&self) -> Option<Standby> {
        Standby::new(for_sources(&self.poller)).ok()
    }

    /// Whether some source or timer may still wake a task. A timer counts while it is armed.
    pub(crate) fn is_awaited(&self) -> bool {
        !self.timers.is_empty() || self.poller.is_awaited()
    }

    /// Fails every source and timer from now on, and collects their wakers. Other threads may be
    /// waiting in `poll`, which goes on working, as does `notify`.
    pub(crate) fn fail_all(&self, wakers: &mut Vec<Waker>) {
        self.timers.shutdown(wakers);
        self.poller.fail_sources(wakers);
    }

    /// Fails every socket and timer that outlives the executor. Nobody may be waiting in `poll`.
    pub(crate) fn shut_down(&self) {
        let mut wakers = Vec::new();
        self.fail_all(&mut wakers);
        self.poller.shutdown(&mut wakers);
        wakers.into_iter().for_each(unstall_task::wake_contained);
    }
}

/// The poller that sockets and timers register with. Under loom nobody waits in that one.
#[inline]
pub(crate) fn for_sources(poller: &Arc<Poller>) -> Arc<unstall_netpoll::Poller> {
    #[cfg(unstall_loom)]
    let poller = &poller.real;
    Arc::clone(poller)
}
