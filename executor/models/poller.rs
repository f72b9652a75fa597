//! Stands in for epoll: events merge while they wait, and each goes to just one thread.

use std::cell::RefCell;
use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use unstall_netpoll::{Events, Signals};
use unstall_primitives::{Condvar, Mutex};

use unstall_primitives::Mailbox;

pub(crate) struct Poller {
    /// Answers whatever the models do not care about.
    pub(crate) real: Arc<unstall_netpoll::Poller>,
    pending: Mutex<Option<Batch>>,
    arrived: Condvar,
    has_sources: AtomicBool,
}

#[derive(Default)]
struct Batch {
    signals: Signals,
    wakers: Vec<Waker>,
}

unstall_primitives::per_thread! {
    /// From `wait` to `dispatch`.
    static COLLECTED: RefCell<Batch> = RefCell::default();
}

impl Poller {
    pub(crate) fn new() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            real: unstall_netpoll::Poller::new()?,
            pending: Mutex::default(),
            arrived: Condvar::default(),
            has_sources: AtomicBool::new(false),
        }))
    }

    pub(crate) fn without_io() -> Arc<Self> {
        Self::new().unwrap()
    }

    pub(crate) fn wait(&self, _: &mut Events, timeout: Option<Duration>) {
        let mut pending = self.pending.lock();
        // loom has no clock, so only a wait of no length ends by itself.
        while pending.is_none() && timeout != Some(Duration::ZERO) {
            pending = self.arrived.wait(pending, None);
        }
        COLLECTED.with(|batch| batch.replace(pending.take().unwrap_or_default()));
    }

    pub(crate) fn dispatch(&self, _: &mut Events, wakers: &mut Vec<Waker>) -> Signals {
        let batch = COLLECTED.with(RefCell::take);
        wakers.extend(batch.wakers);
        batch.signals
    }

    fn post(&self, event: impl FnOnce(&mut Batch)) {
        event(self.pending.lock().get_or_insert_default());
        self.arrived.notify_one();
    }

    pub(crate) fn notify(&self) {
        self.post(|batch| batch.signals.notified = true);
    }

    pub(crate) fn ring_alarm(&self) {
        self.post(|batch| batch.signals.alarm = true);
    }

    /// A socket that holds `waker` becomes ready.
    pub(crate) fn make_ready(&self, waker: Waker) {
        self.post(|batch| batch.wakers.push(waker));
    }

    /// Has busy threads poll too, and so take events that were meant for waiting ones.
    pub(crate) fn add_source(&self) {
        self.has_sources.store(true, Relaxed);
    }

    pub(crate) fn has_sources(&self) -> bool {
        self.has_sources.load(Relaxed)
    }

    pub(crate) fn shutdown(&self, wakers: &mut Vec<Waker>) {
        wakers.extend(self.pending.lock().take().unwrap_or_default().wakers);
    }
}

impl Deref for Poller {
    type Target = unstall_netpoll::Poller;

    fn deref(&self) -> &Self::Target {
        &self.real
    }
}

/// Stands in for the standby in models where no event comes during a poll: only a ring ends a wait.
#[derive(Default)]
pub(crate) struct Standby(Mailbox<()>);

impl Standby {
    pub(crate) fn new(_: Arc<unstall_netpoll::Poller>) -> io::Result<Self> {
        Ok(Self::default())
    }

    pub(crate) fn listen(&self, _: bool) {}

    pub(crate) fn ring(&self) {
        self.0.send(());
    }

    pub(crate) fn wait(&self, timeout: Option<Duration>) -> bool {
        self.0.receive(timeout).is_some()
    }
}
