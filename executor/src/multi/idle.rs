//! Idle Ps and idle threads, and how work finds them.
//!
//! A thread with nothing to do gives up its P and becomes a *waiter*, in the poller, or a *sleeper*,
//! on its mailbox. While sysmon dozes two wait, so that one still listens as the other serves a
//! request. Threads are not tied to Ps. One lock guards the lists, and atomics mirror their sizes.
//!
//! # No lost wake-up
//!
//! | To queue a task for others | To stop looking for tasks |
//! |---|---|
//! | push it | list the P as idle, or leave `searching`, or both |
//! | fence | fence |
//! | if a P is idle and none is searching, start a searcher | if any queue has a task, do the same |
//!
//! Either the pusher sees the change or the other side sees the task. The second column lists the
//! thread first, so the searcher that it starts is usually itself, and no sleep is ever cancelled.
//!
//! A push to a P's own queue skips the fence. That can delay help but lose nothing: the owner runs
//! the task, or sysmon hands the P on.
//!
//! A P for a waiter goes in `promised`, and the poller is notified. Notifications can merge, or end
//! the wrong thread's poll, so whoever gets one calls `relay`.

use std::io;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicBool, AtomicUsize, fence};
use unstall_primitives::{Mutex, MutexGuard};

use super::{Core, Duty, Machine, Multi};
use crate::task::Runnable;

const MAX_WAITERS: usize = 2;

#[derive(Default)]
pub(crate) struct Idle {
    lists: CachePadded<Mutex<Lists>>,
    /// Read at every push, so kept apart from the lock.
    counts: CachePadded<Counts>,
    /// Read at every poll.
    closed: CachePadded<AtomicBool>,
}

#[derive(Default)]
struct Counts {
    procs: AtomicUsize,
    searching: AtomicUsize,
    waiters: AtomicUsize,
}

#[derive(Default)]
#[allow(clippy::vec_box, reason = "a core is passed around as a box")]
struct Lists {
    procs: Vec<Box<Core>>,
    promised: Vec<Box<Core>>,
    /// Ps past the current count.
    retired: Vec<Box<Core>>,
    /// The last to sleep is the first called, so the others can time out.
    sleepers: Vec<Arc<Machine>>,
    waiters: usize,
    threads: usize,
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

    #[inline]
    pub(super) fn has_waiter(&self) -> bool {
        self.counts.waiters.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// How many worker threads there are, and how many of them are idle.
    pub(crate) fn threads(&self) -> (usize, usize) {
        let lists = self.lists.lock();
        (lists.threads, lists.sleepers.len() + lists.waiters)
    }

    fn take_proc(&self, lists: &mut Lists) -> Option<Box<Core>> {
        let core = lists.procs.pop()?;
        self.counts.procs.store(lists.procs.len(), Relaxed);
        core.proc.status.held.store(true, Relaxed);
        Some(core)
    }

    fn change_waiters(&self, lists: &mut Lists, change: isize) {
        lists.waiters = lists.waiters.wrapping_add_signed(change);
        self.counts.waiters.store(lists.waiters, Relaxed);
    }

    fn enter_search(&self, core: &mut Core) {
        core.searching = true;
        self.counts.searching.fetch_add(1, Relaxed);
    }

    fn leave_search(&self, core: &mut Core) {
        if std::mem::take(&mut core.searching) {
            self.counts.searching.fetch_sub(1, Relaxed);
        }
    }
}

impl Multi {
    /// Sets an idle P looking for tasks, unless one already is.
    #[inline]
    pub(super) fn wake_searcher(self: &Arc<Self>) {
        if self.idle.has_procs() && self.idle.searching() == 0 {
            self.start_searcher();
        }
    }

    #[cold]
    fn start_searcher(self: &Arc<Self>) {
        let mut lists = self.idle.lists.lock();
        if self.idle.searching() != 0 {
            return;
        }
        if let Some(mut core) = self.idle.take_proc(&mut lists) {
            self.idle.enter_search(&mut core);
            let gap = core.since.elapsed();
            core.spinner.slept(gap);
            self.staff(lists, core);
        }
    }

    /// The second column of the protocol.
    fn recheck(self: &Arc<Self>) {
        fence(SeqCst);
        if self.has_backlog() {
            self.wake_searcher();
            self.vigil.alert();
        }
    }

    /// Whether `core` may steal. At most half of the busy Ps do, or they would fight over scraps.
    pub(super) fn begin_search(&self, core: &mut Core) -> bool {
        let busy = self.procs.count().saturating_sub(self.idle.procs());
        if !core.searching && 2 * self.idle.searching() < busy {
            self.idle.enter_search(core);
        }
        core.searching
    }

    /// A searcher is about to run user code. Pushers were counting on it, so it passes that on.
    pub(super) fn end_search(self: &Arc<Self>, core: &mut Core) {
        self.idle.leave_search(core);
        self.recheck();
    }

    /// Gives `tasks` to an idle P and starts it, if there is one.
    pub(super) fn start_idle_proc(self: &Arc<Self>, tasks: impl Iterator<Item = Runnable>) -> bool {
        let Some(core) = self.idle.take_proc(&mut self.idle.lists.lock()) else {
            return false;
        };
        tasks.for_each(|task| core.queue.push(task));
        self.staff(self.idle.lists.lock(), core);
        true
    }

    /// Finds a thread for a P that was taken from another.
    pub(super) fn restaff(self: &Arc<Self>, mut core: Box<Core>) {
        core.until_global = 1;
        // Or sysmon would judge the same poll again, until the next thread arrives.
        *core.proc.status.holder.lock() = None;
        self.staff(self.idle.lists.lock(), core);
    }

    fn staff(self: &Arc<Self>, mut lists: Locked<'_>, core: Box<Core>) {
        if self.idle.is_closed() {
            return self.shelve(&mut lists, core);
        }
        // A waiter that would be left without a P to wake up to is the best one to call.
        let waiters = lists.waiters - lists.promised.len();
        if waiters > lists.procs.len() || waiters > 0 && lists.sleepers.is_empty() {
            lists.promised.push(core);
            drop(lists);
            return self.shared.driver.notify();
        }
        if let Err((Duty::Run(mut core), _)) = self.assign(lists, Duty::Run(core)) {
            // Its tasks can be stolen meanwhile, and sysmon tries again at each tick.
            core.demote_next();
            self.shelve(&mut self.idle.lists.lock(), core);
            self.retry_later();
        }
    }

    /// Gives `duty` to a sleeper or a new thread, or back if the OS refuses one.
    fn assign(
        self: &Arc<Self>,
        mut lists: Locked<'_>,
        duty: Duty,
    ) -> Result<(), (Duty, io::Error)> {
        let Some(sleeper) = lists.sleepers.pop() else {
            return self.add_thread(lists, duty);
        };
        drop(lists);
        sleeper.mailbox.send(duty);
        Ok(())
    }

    pub(super) fn assign_aside(self: &Arc<Self>, duty: Duty) -> Result<(), Duty> {
        self.assign(self.idle.lists.lock(), duty)
            .map_err(|(duty, _)| duty)
    }

    fn add_thread(
        self: &Arc<Self>,
        mut lists: Locked<'_>,
        duty: Duty,
    ) -> Result<(), (Duty, io::Error)> {
        lists.threads += 1;
        drop(lists);
        self.start_worker(duty)
            .inspect_err(|_| self.idle.lists.lock().threads -= 1)
    }

    /// Threads beyond one for each P, one for each poll without a P, and the spare.
    fn surplus(&self, lists: &Lists) -> isize {
        let spare = usize::from(self.shared.config.handoff);
        lists.threads as isize - (self.procs.count() + self.aside.threads() + spare) as isize
    }

    /// Starts a thread ahead of the next handoff, unless one would be left over with every P busy.
    pub(super) fn keep_a_spare(self: &Arc<Self>) -> io::Result<()> {
        let lists = self.idle.lists.lock();
        if self.surplus(&lists) >= 0 || self.idle.is_closed() {
            return Ok(());
        }
        self.add_thread(lists, Duty::StandDown)
            .map_err(|(_, error)| error)
    }

    fn shelve(&self, lists: &mut Lists, mut core: Box<Core>) {
        self.idle.leave_search(&mut core);
        core.proc.status.held.store(false, Relaxed);
        if core.proc.index < self.procs.count() && !self.idle.is_closed() {
            lists.procs.push(core);
            self.idle.counts.procs.store(lists.procs.len(), Relaxed);
        } else {
            lists.retired.push(core);
        }
    }

    /// Lists the thread as idle, and its P if it has one. Returns how it is to wait.
    pub(super) fn stand_down(
        self: &Arc<Self>,
        machine: &Arc<Machine>,
        core: Option<Box<Core>>,
    ) -> Duty {
        let mut lists = self.idle.lists.lock();
        // Under load a second waiter is woken by every event that comes while the first is out.
        let wanted = if self.vigil.is_dozing() {
            MAX_WAITERS
        } else {
            1
        };
        // Without a P to wake up to, a waiter would only pass every event on to another thread.
        let room = if core.is_some() {
            wanted
        } else {
            lists.procs.len().min(wanted)
        };
        if let Some(core) = core {
            self.shelve(&mut lists, core);
        }
        if self.idle.is_closed() {
            return Duty::Exit;
        }
        let duty = if lists.waiters < room {
            self.idle.change_waiters(&mut lists, 1);
            Duty::Wait
        } else {
            lists.sleepers.push(Arc::clone(machine));
            Duty::Sleep {
                may_retire: self.surplus(&lists) > 0,
            }
        };
        drop(lists);
        self.recheck();
        duty
    }

    /// A waiter is back from the poller. Returns its next duty, which is `Wait` if nothing changes.
    pub(super) fn stop_waiting(&self, has_tasks: bool) -> Duty {
        let mut lists = self.idle.lists.lock();
        let duty = if self.idle.is_closed() {
            Duty::Exit
        } else if let Some(core) = lists.promised.pop() {
            Duty::Run(core)
        } else if has_tasks {
            self.idle
                .take_proc(&mut lists)
                .map_or(Duty::StandDown, Duty::Run)
        } else {
            return Duty::Wait;
        };
        self.idle.change_waiters(&mut lists, -1);
        duty
    }

    /// Passes on a notification of the poller that a waiter still needs.
    pub(super) fn relay(&self) {
        let lists = self.idle.lists.lock();
        if lists.waiters > 0 && (!lists.promised.is_empty() || self.idle.is_closed()) {
            drop(lists);
            self.shared.driver.notify();
        }
    }

    /// Sends sleepers to the poller until `wanted` threads wait there, or no sleeper is left.
    pub(super) fn post_waiters(&self, wanted: usize) {
        let mut lists = self.idle.lists.lock();
        while lists.waiters < wanted.min(MAX_WAITERS) {
            let Some(sleeper) = lists.sleepers.pop() else {
                break;
            };
            self.idle.change_waiters(&mut lists, 1);
            sleeper.mailbox.send(Duty::Wait);
        }
    }

    /// Runs `f` if no thread has a P and one is in the poller. Later holders see its effects.
    pub(super) fn if_all_idle(&self, f: impl FnOnce()) -> bool {
        let lists = self.idle.lists.lock();
        let all_idle = lists.procs.len() + lists.retired.len() == self.procs.created();
        (all_idle && lists.waiters > 0).then(f).is_some()
    }

    /// Takes a sleeper off the books if it is not needed, and has not just been called.
    pub(super) fn retire_thread(&self, machine: &Arc<Machine>) -> bool {
        let mut lists = self.idle.lists.lock();
        let place = lists
            .sleepers
            .iter()
            .position(|sleeper| Arc::ptr_eq(sleeper, machine));
        let Some(place) = place.filter(|_| self.surplus(&lists) > 0) else {
            return false;
        };
        lists.sleepers.remove(place);
        lists.threads -= 1;
        true
    }

    /// Makes the first Ps, each on a thread of its own, and the spare.
    pub(super) fn start_procs(self: &Arc<Self>, count: usize) -> io::Result<()> {
        let cores = self.procs.resize(count, self.shared.config.chaos);
        let mut outcome = Ok(());
        for core in cores {
            core.proc.status.held.store(true, Relaxed);
            if let Err((Duty::Run(core), error)) =
                self.add_thread(self.idle.lists.lock(), Duty::Run(core))
            {
                self.shelve(&mut self.idle.lists.lock(), core);
                outcome = Err(error);
            }
        }
        outcome.and_then(|()| self.keep_a_spare())
    }

    /// Changes the number of Ps. A busy P past the count leaves at its next turn for events.
    pub(crate) fn set_procs(self: &Arc<Self>, count: usize) {
        let mut lists = self.idle.lists.lock();
        if self.idle.is_closed() {
            return;
        }
        let mut cores = self.procs.resize(count, self.shared.config.chaos);
        cores.append(&mut lists.retired);
        cores.append(&mut lists.procs);
        cores
            .into_iter()
            .for_each(|core| self.shelve(&mut lists, core));
        self.idle.counts.procs.store(lists.procs.len(), Relaxed);
        if self.surplus(&lists) > 0 {
            // They went to sleep with no timeout, when they were needed.
            lists
                .sleepers
                .drain(..)
                .for_each(|sleeper| sleeper.mailbox.send(Duty::StandDown));
        }
        drop(lists);
        self.recheck();
    }

    /// Tells every thread to exit once it is out of user code.
    pub(super) fn close_idle(&self) {
        let mut lists = self.idle.lists.lock();
        self.idle.closed.store(true, Relaxed);
        self.idle.counts.procs.store(0, Relaxed);
        let Lists {
            procs,
            promised,
            retired,
            sleepers,
            ..
        } = &mut *lists;
        retired.append(procs);
        promised
            .iter_mut()
            .for_each(|core| self.idle.leave_search(core));
        retired.append(promised);
        sleepers
            .drain(..)
            .for_each(|sleeper| sleeper.mailbox.send(Duty::Exit));
        drop(lists);
        self.relay();
    }

    /// After closing: the Ps that threads have given up since the last call.
    #[allow(clippy::vec_box, reason = "as in `Lists`")]
    pub(super) fn take_abandoned(&self) -> Vec<Box<Core>> {
        std::mem::take(&mut self.idle.lists.lock().retired)
    }
}
