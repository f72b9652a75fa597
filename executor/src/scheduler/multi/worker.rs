//! A thread that works for the scheduler, and the loop in which it polls tasks.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use unstall_primitives::atomic::Ordering::Relaxed;

use super::aside::Offence;
use super::events::EventBuffer;
use super::idle::Wait;
use super::lease::{self, Holder, Reclaimed, Revoker};
use super::{Allowance, Core, Multi};
use crate::config::Hook;
use crate::hooks;
use crate::scheduler::poll;
use crate::threads::PollStatus;
use unstall_primitives::Mailbox;
use unstall_primitives::{Scoped, per_thread, unwind, with_local};
use unstall_task::{Home, Polled, Runnable, TaskList};

per_thread! {
    static WORKER: Scoped<Worker> = Scoped::new();
}

/// Lends `f` the worker that the calling thread is, if it is one.
#[inline(always)]
pub(crate) fn with_worker<R>(f: impl FnOnce(Option<&Worker>) -> R) -> R {
    with_local(&WORKER, |slot| slot.with(f))
}

/// A worker as other threads see it.
#[repr(align(128))]
pub(super) struct Remote {
    pub(super) status: PollStatus,
    pub(super) revoker: Revoker<Core>,
    /// For while it is a sleeper.
    pub(super) mailbox: Mailbox<Wait>,
    /// For while it waits to have its P back.
    pub(super) returned: Mailbox<Box<Core>>,
    /// It is listed as a waiter. Used under the idle lock.
    pub(super) in_poller: std::sync::atomic::AtomicBool,
    /// It has begun to drop tasks for shutdown.
    pub(super) dropping: std::sync::atomic::AtomicBool,
}

/// A worker as it sees itself.
pub(crate) struct Worker {
    pub(super) scheduler: Arc<Multi>,
    pub(super) remote: Arc<Remote>,
    pub(super) holder: Holder<Core>,
    /// The P that it has, or had last, and whether it is that P's home thread.
    index: Cell<usize>,
    pub(super) is_home: Cell<bool>,
    /// The allowance that the poll in progress is counted in, if it has no P.
    pub(super) aside: Cell<Option<Allowance>>,
    pub(super) buffer: RefCell<EventBuffer>,
    /// The scavenges that it has tidied up after.
    pub(super) scavenges: Cell<u64>,
}

impl Worker {
    /// Makes the calling thread a worker while `duty` runs.
    pub(super) fn serve(scheduler: Arc<Multi>, duty: impl FnOnce(&Self)) {
        let (holder, revoker) = lease::new();
        let remote = Arc::new(Remote {
            status: PollStatus::default(),
            revoker,
            mailbox: Mailbox::default(),
            returned: Mailbox::default(),
            in_poller: false.into(),
            dropping: false.into(),
        });
        remote.status.attach();
        scheduler.remotes.lock().push(Arc::clone(&remote));
        let worker = Self {
            scheduler,
            remote,
            holder,
            index: Cell::new(0),
            is_home: Cell::new(false),
            aside: Cell::new(None),
            buffer: RefCell::default(),
            scavenges: Cell::new(0),
        };
        let Self {
            scheduler, remote, ..
        } = &worker;
        let duty = || with_local(&WORKER, |slot| slot.set(&worker, || duty(&worker)));
        scheduler.shared.with_task_hooks(|hooks| match hooks {
            Some(hooks) => hooks::through(|work| hooks.work(work), duty),
            None => duty(),
        });
        (scheduler.remotes.lock()).retain(|other| !Arc::ptr_eq(other, remote));
    }

    #[inline(always)]
    pub(crate) fn home(&self) -> Home {
        self.scheduler.home()
    }

    pub(crate) fn status(&self) -> &PollStatus {
        &self.remote.status
    }

    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index.get()
    }

    /// Polls tasks until the thread must give up the P, and returns it. `None` means that it was lost
    /// to a stall, and that the stalled poll has ended.
    pub(super) fn run(&self, mut core: Box<Core>) -> Option<Box<Core>> {
        let scheduler = &self.scheduler;
        let list = scheduler.shared.list(core.proc.index);
        self.index.set(core.proc.index);
        core.proc.status.ownership.lock().holder = Some(Arc::clone(&self.remote));
        core.proc.status.held.store(true, Relaxed);
        core.proc.counters.busy.start();
        loop {
            while let Some(task) = self.next_task(&mut core) {
                let Some(kept) = self.run_task(core, task, list) else {
                    self.finish_aside();
                    return None;
                };
                core = kept;
            }
            if self.must_leave(&core) {
                scheduler.end_search(&mut core);
                return Some(core);
            }
            self.park(&mut core);
        }
    }

    /// Waits for work, between the user's two hooks.
    fn park(&self, core: &mut Core) {
        let scheduler = &self.scheduler;
        let config = &scheduler.shared.config;
        if core.searching && config.on_park.is_some() {
            scheduler.end_search(core);
        }
        Self::run_hook(config.on_park.as_ref());
        self.tidy();
        scheduler.stop_standby(core);
        let parked_at = std::time::Instant::now();
        core.proc.counters.note_parked();
        core.proc.status.held.store(false, Relaxed);
        let mut wait = scheduler.go_idle(&self.remote, core, |core| self.must_leave(core));
        // `go_idle` has fenced.
        if scheduler.shutdown.has_begun() {
            scheduler.end_if_drained();
        }
        let call = loop {
            wait = match wait {
                Wait::InPoller => self.wait_for_events(core),
                Wait::OnMailbox => self.remote.mailbox.receive(None).expect("no timeout"),
                Wait::Over(call) => break call,
            };
        };
        core.proc.status.held.store(true, Relaxed);
        core.proc.counters.note_unparked();
        if let Some(called_at) = call.search {
            core.searching = true;
            core.spinner.slept(called_at - parked_at);
        }
        call.tasks
            .into_iter()
            .for_each(|task| core.queue.push(task));
        Self::run_hook(config.on_unpark.as_ref());
        if self.must_leave(core) {
            core.until_events = 1;
        }
    }

    /// The P is not lent meanwhile, so a hook cannot lose it. What a hook spawns or wakes goes to the
    /// global queue.
    fn run_hook(hook: Option<&Hook>) {
        hook.inspect(|hook| unwind::contain(|| hook()));
    }

    #[inline(always)]
    fn run_task(
        &self,
        core: Box<Core>,
        mut task: Runnable,
        list: &Arc<TaskList>,
    ) -> Option<Box<Core>> {
        if self.scheduler.shutdown.has_begun() {
            return self.drop_task(core, task);
        }
        if !Offence::of(&task).is_none() {
            let Some(refused) = self.send_aside(task) else {
                return Some(core);
            };
            task = refused;
        }
        core.proc.counters.polls.add(1);
        self.enter_user_code(core, &task);
        let polled = poll::run(task, list, |task| self.remember_eviction(task));
        self.leave_user_code(polled)
    }

    #[cold]
    fn drop_task(&self, core: Box<Core>, task: Runnable) -> Option<Box<Core>> {
        self.remote.dropping.store(true, Relaxed);
        self.enter_user_code(core, &task);
        poll::cancel(task);
        self.leave_user_code(Polled::Done)
    }

    #[inline(always)]
    fn enter_user_code(&self, mut core: Box<Core>, task: &Runnable) {
        if self.scheduler.sysmon.is_dozing() {
            self.scheduler.alert_if_needed(&mut core);
        }
        self.holder.lend(core);
        self.remote.status.begin(task);
    }

    #[inline(always)]
    fn leave_user_code(&self, polled: Polled) -> Option<Box<Core>> {
        self.remote.status.end();
        let Some(mut core) = self.reclaim() else {
            self.settle_without_proc(polled);
            return None;
        };
        match polled {
            Polled::Done => core.proc.counters.finished.add(1),
            Polled::Idle => {}
            Polled::Again(task) => self.requeue(&mut core, task),
        }
        Some(core)
    }

    /// Takes the P back from the lease, unless it is gone.
    #[inline(always)]
    pub(super) fn reclaim(&self) -> Option<Box<Core>> {
        match self.holder.reclaim() {
            Reclaimed::Kept(core) => return Some(core),
            Reclaimed::Taken(allowance) => self.aside.set(Some(allowance)),
            Reclaimed::NotLent => {}
        }
        None
    }

    /// From user code: makes `task` this P's next, or returns it if the thread has no P.
    #[inline(always)]
    pub(crate) fn push_next(&self, task: Runnable, is_new: bool) -> Option<Runnable> {
        let Some(mut core) = self.reclaim() else {
            return Some(task);
        };
        if is_new {
            core.proc.counters.spawned.add(1);
        }
        let queued = core.push_next(task);
        self.holder.lend(core);
        // The rest of this poll now holds a task up.
        self.scheduler.sysmon.alert();
        if queued {
            self.scheduler.wake_searcher();
        }
        None
    }
}
