//! A thread that works for the scheduler, and the loop in which it polls tasks.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use unstall_primitives::atomic::Ordering::Relaxed;

use super::events::Harvest;
use super::idle::Wait;
use super::lease::{self, Landlord, Reclaimed, Tenant};
use super::{Allowance, Core, Multi};
use crate::config::Hook;
use crate::mailbox::Mailbox;
use crate::task::{Home, Polled, Runnable, TaskList};
use crate::watch::Watch;
use crate::{context, coop, unwind};

/// A worker as other threads see it.
#[repr(align(128))]
pub(super) struct Machine {
    pub(super) watch: Watch,
    pub(super) landlord: Landlord<Core>,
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
    pub(super) machine: Arc<Machine>,
    pub(super) tenant: Tenant<Core>,
    /// The P that it has, or had last, and whether it is that P's home thread.
    index: Cell<usize>,
    pub(super) is_home: Cell<bool>,
    /// The allowance that the poll in progress is counted in, if it has no P.
    pub(super) aside: Cell<Option<Allowance>>,
    pub(super) harvest: RefCell<Harvest>,
    /// The scavenges that it has tidied up after.
    pub(super) scavenges: Cell<u64>,
}

impl Worker {
    /// Makes the calling thread a worker while `duty` runs.
    pub(super) fn serve(scheduler: Arc<Multi>, duty: impl FnOnce(&Self)) {
        let (tenant, landlord) = lease::new();
        let machine = Arc::new(Machine {
            watch: Watch::default(),
            landlord,
            mailbox: Mailbox::default(),
            returned: Mailbox::default(),
            in_poller: false.into(),
            dropping: false.into(),
        });
        machine.watch.attach();
        scheduler.machines.lock().push(Arc::clone(&machine));
        let worker = Self {
            scheduler,
            machine,
            tenant,
            index: Cell::new(0),
            is_home: Cell::new(false),
            aside: Cell::new(None),
            harvest: RefCell::default(),
            scavenges: Cell::new(0),
        };
        let Self {
            scheduler, machine, ..
        } = &worker;
        let duty = || {
            scheduler
                .shared
                .diagnostics
                .serve(machine, || duty(&worker))
        };
        context::with(|thread| {
            (thread.worker).set(&worker, || thread.watch.set(&machine.watch, duty))
        });
        (scheduler.machines.lock()).retain(|other| !Arc::ptr_eq(other, machine));
    }

    #[inline(always)]
    pub(crate) fn home(&self) -> Home {
        self.scheduler.home()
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
        core.proc.status.ownership.lock().holder = Some(Arc::clone(&self.machine));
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
        let mut wait = scheduler.go_idle(&self.machine, core, |core| self.must_leave(core));
        // `go_idle` has fenced.
        if scheduler.shutdown.has_begun() {
            scheduler.end_if_drained();
        }
        let call = loop {
            wait = match wait {
                Wait::InPoller => self.wait_for_events(core),
                Wait::OnMailbox => self.machine.mailbox.receive(None).expect("no timeout"),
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
        if !task.offence().is_none() {
            let Some(refused) = self.send_aside(task) else {
                return Some(core);
            };
            task = refused;
        }
        core.proc.counters.polls.add(1);
        self.enter_user_code(core, &task);
        let polled = coop::with_budget(|| task.run(list, |task| self.remember_eviction(task)));
        self.leave_user_code(polled)
    }

    #[cold]
    fn drop_task(&self, core: Box<Core>, task: Runnable) -> Option<Box<Core>> {
        self.machine.dropping.store(true, Relaxed);
        self.enter_user_code(core, &task);
        drop(task);
        self.leave_user_code(Polled::Done)
    }

    #[inline(always)]
    fn enter_user_code(&self, mut core: Box<Core>, task: &Runnable) {
        if self.scheduler.vigil.is_dozing() {
            self.scheduler.alert_if_needed(&mut core);
        }
        self.tenant.lend(core);
        self.machine.watch.begin(Some(task));
    }

    #[inline(always)]
    fn leave_user_code(&self, polled: Polled) -> Option<Box<Core>> {
        self.machine.watch.end();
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
        match self.tenant.reclaim() {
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
        self.tenant.lend(core);
        // The rest of this poll now holds a task up.
        self.scheduler.vigil.alert();
        if queued {
            self.scheduler.wake_searcher();
        }
        None
    }
}
