//! When sysmon may doze, and who wakes it.
//!
//! Sysmon dozes off only while every P is idle, and it stays that way through polls that can hold
//! nothing up: those with no task queued behind them and another thread waiting in the poller. So a
//! lightly loaded server does not pay for it. Whoever ends that state calls `Sysmon::alert`: a worker
//! before a poll or at a push, and anybody who queues a task and finds no idle P.
//!
//! A lone worker has nobody to leave in the poller. Sysmon then dozes on the poller's standby, which
//! wakes it if an event comes during a poll.

use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use unstall_primitives::Mailbox;
use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicBool, fence};

use super::{Core, Multi};
use crate::driver::Standby;
use crate::scheduler::Shared;

/// Sysmon as other threads see it.
pub(super) struct Sysmon {
    dozing: AtomicBool,
    /// It will wake by itself for the tasks that wait in lanes. Only sysmon writes this: a late store
    /// from another thread could leave it set through a doze that has no timeout.
    pub(super) watches_lanes: AtomicBool,
    standby: Option<Standby>,
    /// On a cache line of its own, since sysmon writes it at every tick.
    pub(super) mailbox: CachePadded<Mailbox<()>>,
    pub(super) thread: std::sync::Mutex<Option<JoinHandle<()>>>,
}

impl Sysmon {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            dozing: AtomicBool::new(false),
            watches_lanes: AtomicBool::new(false),
            standby: (shared.config.procs == 1)
                .then(|| shared.driver.standby())
                .flatten(),
            mailbox: CachePadded::default(),
            thread: None.into(),
        }
    }

    #[inline(always)]
    pub(super) fn is_dozing(&self) -> bool {
        self.dozing.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn alert(&self) {
        if self.is_dozing() {
            self.rouse();
        }
    }

    #[cold]
    fn rouse(&self) {
        if self.dozing.swap(false, Relaxed) {
            match &self.standby {
                Some(standby) => standby.ring(),
                None => self.mailbox.send(()),
            }
        }
    }

    pub(super) fn doze(&self, timeout: Option<Duration>) {
        match &self.standby {
            Some(standby) => _ = standby.wait(timeout),
            None => _ = self.mailbox.receive(timeout),
        }
        // Whatever woke it, it looks around before it dozes again.
        self.dozing.store(false, Relaxed);
    }
}

impl Multi {
    /// Has sysmon look now: for a thread to start, for upkeep, or for shutdown.
    pub(crate) fn wake_sysmon(&self) {
        // Pairs with the fence in `try_doze`.
        fence(SeqCst);
        self.sysmon.alert();
        self.sysmon.mailbox.send(());
    }

    /// Tasks wait in a lane, so sysmon must not doze without a timeout. Before it does, it clears the
    /// flag, fences and looks at the lanes.
    pub(super) fn watch_lanes(&self) {
        fence(SeqCst);
        if !self.sysmon.watches_lanes.load(Relaxed) {
            self.sysmon.alert();
        }
    }

    /// Before a poll, while sysmon dozes.
    #[inline(never)]
    pub(super) fn alert_if_needed(&self, core: &mut Core) {
        let holds_up = !core.queue.is_empty() || self.has_shared_backlog();
        if self.shared.upkeep.note_use() || holds_up || !self.cover_poller(core) {
            self.sysmon.alert();
        }
    }

    /// Whether an event will be noticed while `core` is busy.
    fn cover_poller(&self, core: &mut Core) -> bool {
        let standby = self.sysmon.standby.as_ref();
        match standby.filter(|_| core.proc.index == 0 && self.procs.in_use() == 1) {
            Some(standby) if !std::mem::replace(&mut core.on_standby, true) => standby.listen(true),
            Some(_) => {}
            None => return self.idle.has_waiter(),
        }
        true
    }

    /// Before `core` goes idle, and attends to the poller itself.
    pub(super) fn stop_standby(&self, core: &mut Core) {
        if std::mem::take(&mut core.on_standby) {
            self.sysmon
                .standby
                .iter()
                .for_each(|standby| standby.listen(false));
        }
    }

    /// False if sysmon is needed after all.
    pub(super) fn try_doze(&self) -> bool {
        self.post_waiters(usize::MAX);
        if !self.if_all_idle(|| self.sysmon.dozing.store(true, Relaxed)) {
            return false;
        }
        // Pairs with the fence in `wake_sysmon`.
        fence(SeqCst);
        let needed = self.has_backlog()
            || self.shared.blocking.is_short_of_threads()
            || self.shutdown.has_ended();
        if needed {
            self.sysmon.dozing.store(false, Relaxed);
        }
        !needed
    }
}
