//! How a P changes threads.
//!
//! The first thread to take a P is its *home*, and keeps it for as long as nothing stalls. So a
//! healthy executor has one thread for each P, as tokio has. When a poll loses its P, a thread from
//! the pool stands in, and gives the P back once the home thread is free.
//!
//! Each P has one lock for this, and its core is in exactly one of these places:
//!
//! | Place | Put there by | Taken by |
//! |---|---|---|
//! | With a thread | | that thread when it must leave, or sysmon through the lease |
//! | `vacant` | either of those, if the home thread is not waiting | the home thread, or one from the pool |
//! | The home thread's mailbox | either of those, if it is waiting | the home thread |
//!
//! A home thread that finds no vacant core lists itself, sets `wanted_back` and calls the holder. The
//! holder reads that flag at each turn for events, and under the idle lock before it sleeps.
//!
//! A P past the count retires, while `resize` may be raising the count again. `resize` stores the
//! count and then takes the P's lock, and a thread that leaves reads the count under that lock or
//! after it. So one of the two finds the P a thread.

use std::sync::Arc;

use unstall_primitives::atomic::Ordering::Relaxed;

use super::{Core, Multi, Remote, Worker};

/// Who has a P, and who is to have it.
#[derive(Default)]
pub(super) struct Ownership {
    pub(super) holder: Option<Arc<Remote>>,
    pub(super) vacant: Option<Box<Core>>,
    has_home: bool,
    waiting_home: Option<Arc<Remote>>,
}

impl Multi {
    /// Finds a thread for a P that its last one has given up or lost. If this returns true, the
    /// caller must see to it that a thread is started.
    #[must_use]
    pub(super) fn reassign(self: &Arc<Self>, mut core: Box<Core>) -> bool {
        (core.until_global, core.until_turn) = (1, 1);
        core.woke_at = None;
        let (index, has_next) = (core.proc.index, core.queue.demote_next());
        let needs_thread = self.release(core) && self.assign_proc(index);
        if needs_thread && has_next {
            // The thread may never come.
            self.announce();
        }
        needs_thread
    }

    /// Mails `core` to its home thread if that is waiting. Otherwise leaves it vacant, and says so.
    fn release(&self, core: Box<Core>) -> bool {
        let proc = Arc::clone(&core.proc);
        let mut ownership = proc.status.ownership.lock();
        ownership.holder = None;
        let Some(home) = ownership.waiting_home.take() else {
            ownership.vacant = Some(core);
            return true;
        };
        proc.status.wanted_back.store(false, Relaxed);
        drop(ownership);
        home.returned.send(core);
        false
    }

    /// Has a thread of the pool take P number `index`. True if one must be started for that.
    #[must_use]
    fn assign_proc(self: &Arc<Self>, index: usize) -> bool {
        // The scheduler owns the pool, so a strong reference would be a cycle.
        let scheduler = Arc::downgrade(self);
        self.shared.blocking.assign(
            index,
            Box::new(move || {
                let scheduler = scheduler.upgrade().expect("its threads keep it alive");
                Worker::serve(scheduler, |worker| worker.take_proc(index));
            }),
        )
    }

    /// Sets the number of Ps, and returns how many threads must be started. A P past the count
    /// leaves at its next turn for events.
    pub(super) fn resize(self: &Arc<Self>, count: usize) -> usize {
        let resizing = self.resizing.lock();
        if self.shutdown.has_begun() {
            return 0;
        }
        self.procs.resize(count, self.shared.config.chaos);
        let needs_thread = |index: &usize| {
            let proc = self.procs.get(*index).expect("just created");
            let mut ownership = proc.status.ownership.lock();
            let is_new = !std::mem::replace(&mut ownership.has_home, true);
            if is_new {
                proc.status.needs_home.store(true, Relaxed);
                self.procs.note_in_use(1);
            }
            let unstaffed = is_new || ownership.vacant.is_some();
            drop(ownership);
            unstaffed && self.assign_proc(*index)
        };
        let threads = (0..count).filter(needs_thread).count();
        drop(resizing);
        self.call_all();
        threads
    }

    /// Changes the number of Ps. It runs no user code, so upkeep may call it.
    pub(crate) fn set_procs(self: &Arc<Self>, count: usize) {
        self.resize(count);
        self.wake_sysmon();
    }
}

impl Worker {
    /// The duty of a thread that the pool has found for P number `index`.
    fn take_proc(&self, index: usize) {
        let proc = self.scheduler.procs.get(index).expect("it was assigned");
        if !proc.status.needs_home.swap(false, Relaxed) {
            let vacant = proc.status.ownership.lock().vacant.take();
            if let Some(core) = vacant.and_then(|core| self.run(core)) {
                self.stop_standing_in(core);
            }
            return;
        }
        self.is_home.set(true);
        loop {
            let mut ownership = proc.status.ownership.lock();
            let core = ownership.vacant.take().ok_or_else(|| {
                ownership.waiting_home = Some(Arc::clone(&self.remote));
                proc.status.wanted_back.store(true, Relaxed);
                ownership.holder.clone()
            });
            drop(ownership);
            let core = core.unwrap_or_else(|holder| {
                holder.inspect(|holder| self.scheduler.call_worker(holder));
                self.remote.returned.receive(None).expect("no timeout")
            });
            self.scheduler.shared.blocking.withdraw(index);
            if self.run(core).is_some_and(|core| self.retire_proc(core)) {
                return;
            }
        }
    }

    fn stop_standing_in(&self, mut core: Box<Core>) {
        let scheduler = &self.scheduler;
        let index = core.proc.index;
        // Unless the home thread waits for it, the core may stay vacant.
        if !core.proc.status.wanted_back.load(Relaxed) {
            self.give_away_tasks(&mut core);
        }
        // The count may have grown again since this thread looked.
        let is_needed = || index < scheduler.procs.count() && !scheduler.shutdown.has_ended();
        if scheduler.release(core) && is_needed() && scheduler.assign_proc(index) {
            scheduler.wake_sysmon();
        }
    }

    /// Takes the P out of use. False if the count has grown again, and it is needed after all.
    fn retire_proc(&self, mut core: Box<Core>) -> bool {
        let scheduler = &self.scheduler;
        self.give_away_tasks(&mut core);
        let proc = Arc::clone(&core.proc);
        let mut ownership = proc.status.ownership.lock();
        let retires = self.is_retiring(&core);
        ownership.holder = None;
        ownership.vacant = Some(core);
        ownership.has_home = !retires;
        let was_last = retires && scheduler.procs.note_in_use(-1) == 0;
        drop(ownership);
        if was_last {
            scheduler.clean_up();
        } else {
            // This thread may have been the one in the poller.
            scheduler.post_waiters(1);
        }
        retires
    }

    /// The worker that this calls also takes over the poller, and the check for shutdown's end.
    fn give_away_tasks(&self, core: &mut Core) {
        self.scheduler.shared.global.extend(core.queue.drain());
        core.proc.status.held.store(false, Relaxed);
        core.proc.counters.busy.stop();
        self.scheduler.announce();
    }

    /// Whether the P is past the count, or shutdown has dropped the last task.
    #[inline]
    fn is_retiring(&self, core: &Core) -> bool {
        self.scheduler.shutdown.has_ended() || core.proc.index >= self.scheduler.procs.count()
    }

    /// Whether this thread must give up the P.
    #[inline]
    pub(super) fn must_leave(&self, core: &Core) -> bool {
        self.is_retiring(core) || core.proc.status.wanted_back.load(Relaxed)
    }
}
