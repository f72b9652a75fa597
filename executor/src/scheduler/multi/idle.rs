//! Idle workers, and how work finds them.
//!
//! A worker with nothing to do keeps its P, and becomes a *waiter*, in the poller, or a *sleeper*, on
//! its mailbox. While sysmon dozes two wait, so that one still listens as the other serves a request.
//! One lock guards the lists, and atomics mirror their sizes.
//!
//! # No lost wake-up
//!
//! | To queue a task for others | To stop looking for tasks |
//! |---|---|
//! | push it | list the worker as idle, or leave `searching`, or both |
//! | fence | fence |
//! | if a worker is idle and none is searching, call one to search | if any queue has a task, do the same |
//!
//! Either the pusher sees the change or the other side sees the task. The second column lists the
//! worker first, so the one that it calls is usually itself, and no sleep is ever cancelled.
//!
//! A push to a P's own queue skips the fence. That can delay help but lose nothing: the owner runs
//! the task, or sysmon hands the P on.
//!
//! A call for a waiter goes in `calls`, for whichever wakes first, and the poller is notified.
//! Notifications can merge, or end the wrong thread's poll, so whoever gets one calls `relay`.

use std::sync::Arc;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicUsize, fence};
use unstall_primitives::{Mutex, MutexGuard};

use super::{Core, Multi, Remote};
use unstall_task::Runnable;

const MAX_WAITERS: usize = 2;

/// Ends a worker's idleness.
#[derive(Default)]
pub(super) struct Call {
    /// When it was called to search, if it was. It has been counted in `searching`.
    pub(super) search: Option<Instant>,
    pub(super) tasks: Vec<Runnable>,
}

/// How an idle worker goes on.
pub(super) enum Wait {
    InPoller,
    OnMailbox,
    Over(Call),
}

#[derive(Default)]
pub(crate) struct Idle {
    lists: CachePadded<Mutex<Lists>>,
    /// Read at every push, so kept apart from the lock.
    counts: CachePadded<Counts>,
}

#[derive(Default)]
struct Counts {
    /// Idle workers that have not been called.
    procs: AtomicUsize,
    searching: AtomicUsize,
    waiters: AtomicUsize,
}

#[derive(Default)]
struct Lists {
    /// The last to sleep is the first called, since its caches are the warmest.
    sleepers: Vec<Arc<Remote>>,
    waiters: usize,
    /// At most one for each waiter.
    calls: Vec<Call>,
}

impl Lists {
    fn uncalled_waiters(&self) -> usize {
        self.waiters - self.calls.len()
    }

    fn idle(&self) -> usize {
        self.sleepers.len() + self.uncalled_waiters()
    }
}

type Locked<'a> = MutexGuard<'a, Lists>;

impl Idle {
    #[inline]
    pub(super) fn has_procs(&self) -> bool {
        self.procs() != 0
    }

    #[inline]
    pub(crate) fn procs(&self) -> usize {
        self.counts.procs.load(Relaxed)
    }

    #[inline]
    pub(crate) fn searching(&self) -> usize {
        self.counts.searching.load(Relaxed)
    }

    /// Whether some worker is idle or looking for tasks.
    #[inline]
    pub(super) fn has_spare_worker(&self) -> bool {
        self.has_procs() || self.searching() != 0
    }

    #[inline]
    pub(super) fn has_waiter(&self) -> bool {
        self.counts.waiters.load(Relaxed) != 0
    }

    fn unlock(&self, lists: Locked<'_>) {
        self.counts.procs.store(lists.idle(), Relaxed);
        self.counts.waiters.store(lists.waiters, Relaxed);
    }

    fn leave_search(&self, core: &mut Core) {
        if std::mem::take(&mut core.searching) {
            self.counts.searching.fetch_sub(1, Relaxed);
        }
    }
}

impl Multi {
    /// Sets an idle worker looking for tasks, unless one already is.
    #[inline]
    pub(super) fn wake_searcher(&self) {
        if self.idle.has_procs() && self.idle.searching() == 0 {
            self.start_searcher();
        }
    }

    #[cold]
    fn start_searcher(&self) {
        let lists = self.idle.lists.lock();
        if self.idle.searching() == 0 && lists.idle() > 0 {
            self.idle.counts.searching.fetch_add(1, Relaxed);
            let call = Call {
                search: Some(Instant::now()),
                tasks: Vec::new(),
            };
            self.call(lists, call);
        }
    }

    /// Gives `tasks` to an idle worker, if there is one.
    pub(super) fn start_idle_proc(&self, tasks: impl FnOnce() -> Vec<Runnable>) -> bool {
        let lists = self.idle.lists.lock();
        if lists.idle() == 0 {
            return false;
        }
        let call = Call {
            search: None,
            tasks: tasks(),
        };
        self.call(lists, call);
        true
    }

    /// Somebody must be idle. A sleeper goes first, so that the poller stays attended.
    fn call(&self, mut lists: Locked<'_>, call: Call) {
        if let Some(sleeper) = lists.sleepers.pop() {
            self.idle.unlock(lists);
            return sleeper.mailbox.send(Wait::Over(call));
        }
        lists.calls.push(call);
        self.idle.unlock(lists);
        self.shared.driver.notify();
    }

    /// Calls every idle worker. A waiter may miss this, if another comes back for its call.
    pub(crate) fn call_all(&self) {
        let mut lists = self.idle.lists.lock();
        let (sleepers, waiters) = (std::mem::take(&mut lists.sleepers), lists.waiters);
        lists.calls.resize_with(waiters, Call::default);
        self.idle.unlock(lists);
        for sleeper in sleepers {
            sleeper.mailbox.send(Wait::Over(Call::default()));
        }
        self.relay();
    }

    /// Calls `remote` if it is idle. If it is one of two waiters, the other may answer instead.
    pub(super) fn call_worker(&self, remote: &Arc<Remote>) {
        let mut lists = self.idle.lists.lock();
        if let Some(place) = (lists.sleepers.iter()).position(|other| Arc::ptr_eq(other, remote)) {
            lists.sleepers[place..].rotate_left(1);
            self.call(lists, Call::default());
        } else if remote.in_poller.load(Relaxed) && lists.uncalled_waiters() > 0 {
            lists.calls.push(Call::default());
            self.idle.unlock(lists);
            self.shared.driver.notify();
        }
    }

    /// The second column of the protocol.
    pub(super) fn recheck(&self) {
        fence(SeqCst);
        if self.has_backlog() {
            self.wake_searcher();
            self.sysmon.alert();
        }
    }

    /// Whether `core` may steal. At most half of the busy Ps do, or they would fight over scraps.
    pub(super) fn begin_search(&self, core: &mut Core) -> bool {
        let busy = self.procs.count().saturating_sub(self.idle.procs());
        if !core.searching && 2 * self.idle.searching() < busy {
            core.searching = true;
            self.idle.counts.searching.fetch_add(1, Relaxed);
        }
        core.searching
    }

    /// A searcher stops without going idle. Pushers were counting on it, so it passes that on.
    pub(super) fn end_search(&self, core: &mut Core) {
        self.idle.leave_search(core);
        self.recheck();
    }

    /// Lists a worker as idle, unless `must_leave`, which is asked under the lock. So whoever makes
    /// that true and then calls the worker either stops it here or finds it listed.
    pub(super) fn go_idle(
        &self,
        remote: &Arc<Remote>,
        core: &mut Core,
        must_leave: impl FnOnce(&Core) -> bool,
    ) -> Wait {
        let mut lists = self.idle.lists.lock();
        if must_leave(core) {
            drop(lists);
            self.end_search(core);
            return Wait::Over(Call::default());
        }
        // Under load a second waiter is woken by every event that comes while the first is out.
        let room = match self.sysmon.is_dozing() {
            true => MAX_WAITERS,
            false => 1,
        };
        let wait = if lists.waiters < room {
            lists.waiters += 1;
            remote.in_poller.store(true, Relaxed);
            Wait::InPoller
        } else {
            lists.sleepers.push(Arc::clone(remote));
            Wait::OnMailbox
        };
        self.idle.leave_search(core);
        self.idle.unlock(lists);
        self.recheck();
        wait
    }

    /// A waiter is back from the poller. It stays one unless it has been called or `has_work`.
    pub(super) fn stop_waiting(&self, remote: &Remote, has_work: bool) -> Wait {
        let mut lists = self.idle.lists.lock();
        let Some(call) = lists.calls.pop().or_else(|| has_work.then(Call::default)) else {
            return Wait::InPoller;
        };
        lists.waiters -= 1;
        remote.in_poller.store(false, Relaxed);
        self.idle.unlock(lists);
        Wait::Over(call)
    }

    /// Passes on a notification of the poller that a waiter still needs.
    pub(super) fn relay(&self) {
        if !self.idle.lists.lock().calls.is_empty() {
            self.shared.driver.notify();
        }
    }

    /// Sends sleepers to the poller until `wanted` workers wait there, or no sleeper is left.
    pub(super) fn post_waiters(&self, wanted: usize) {
        let mut lists = self.idle.lists.lock();
        while lists.waiters < wanted.min(MAX_WAITERS) {
            let Some(sleeper) = lists.sleepers.pop() else {
                break;
            };
            lists.waiters += 1;
            sleeper.in_poller.store(true, Relaxed);
            sleeper.mailbox.send(Wait::InPoller);
        }
        self.idle.unlock(lists);
    }

    /// Runs `f` if every worker is idle and one is in the poller. They see its effects when they wake.
    pub(super) fn if_all_idle(&self, f: impl FnOnce()) -> bool {
        let lists = self.idle.lists.lock();
        let all_idle = lists.idle() == self.procs.in_use();
        (all_idle && lists.waiters > 0).then(f).is_some()
    }
}
