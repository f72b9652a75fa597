//! Lets a second thread sleep until a poller has something that nobody is there to collect.
//!
//! A thread that waited in the poller itself would be woken for every event that its lone worker
//! is about to collect. The standby sleeps outside it, and the worker says when it is away.
//!
//! Every reason to wake is published first and followed by a notification, which is kept until the
//! standby takes it. The standby checks every reason after each notification.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::event::AutoResetEvent;
use super::{Poller, between};
use crate::sys::Selector;

/// The standby's part of a poller.
#[derive(Debug, Default)]
pub(super) struct StandbyState {
    woken: AtomicBool,
    listening: AtomicBool,
    /// Where it sleeps if the poller has no descriptors, or is closing them.
    event: AutoResetEvent,
}

/// Watches a poller on behalf of a thread that has left it. One thread at a time may wait.
#[derive(Clone, Debug)]
pub struct Standby(Arc<Poller>);

impl Standby {
    /// Takes two descriptors if `poller` has any. They are closed along with the poller's.
    pub fn new(poller: Arc<Poller>) -> std::io::Result<Self> {
        poller.with_selector(Selector::open_standby).transpose()?;
        Ok(Self(poller))
    }

    /// Sleeps until [`ring`](Self::ring) is called or `timeout` has passed or, while listening,
    /// the poller has something to collect. Returns whether it was the timeout, which is rounded
    /// up to a millisecond if the poller has descriptors.
    ///
    /// Without a timerfd, an alarm is noticed up to 20 ms late.
    pub fn wait(&self, timeout: Option<Duration>) -> bool {
        let (poller, state) = (&*self.0, &self.0.standby);
        let end = poller.time_after(timeout);
        loop {
            let (mut alarm, now) = (poller.soft_alarm(), poller.now());
            let pending = || alarm.deadline() <= now || poller.event.is_set();
            if state.woken.swap(false, SeqCst) || state.listening.load(SeqCst) && pending() {
                return false;
            }
            if now >= end {
                return true;
            }
            let timeout = between(now, alarm.enter_standby(now, end));
            drop(alarm);
            let has_events = self.sleep(timeout);
            poller.soft_alarm().leave_standby();
            if has_events {
                return false;
            }
        }
    }

    fn sleep(&self, timeout: Option<Duration>) -> bool {
        let poller = &*self.0;
        let in_selector = poller.with_selector(|selector| {
            (!poller.closing.load(SeqCst)).then(|| selector.wait_as_standby(timeout))
        });
        in_selector.flatten().unwrap_or_else(|| {
            poller.standby.event.wait(timeout);
            false
        })
    }

    /// Ends the present wait, or else the next.
    pub fn ring(&self) {
        self.0.standby.woken.store(true, SeqCst);
        self.0.notify_standby();
    }

    /// Says whether the poller's events end a wait. One thread at a time may call this. It costs
    /// one `epoll_ctl` if that is a change, and wakes nobody unless something is pending.
    pub fn listen(&self, on: bool) {
        let poller = &*self.0;
        if poller.standby.listening.swap(on, SeqCst) == on {
            return;
        }
        let told = poller.with_selector(|selector| selector.show_to_standby(on));
        if told.is_none() && on && poller.event.is_set() {
            poller.notify_standby();
        }
    }
}

impl Poller {
    pub(super) fn notify_standby(&self) {
        self.with_selector(Selector::wake_standby);
        self.standby.event.wake();
    }

    /// Called after the poller's own event is notified, since the standby does not wait on that.
    pub(super) fn show_ring_to_standby(&self) {
        if self.standby.listening.load(SeqCst) {
            self.notify_standby();
        }
    }
}
