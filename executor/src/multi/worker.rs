//! A worker thread: its duties, and the loop that polls tasks.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;

use unstall_sysmon::Stall;

use super::events::Harvest;
use super::lease::{self, Landlord, Reclaimed, Tenant};
use super::{Core, Multi};
use crate::config::Hook;
use crate::mailbox::Mailbox;
use crate::task::{Home, Polled, Runnable, TaskList};
use crate::watch::Watch;
use crate::{context, coop, unwind};

/// What a thread does next. Each duty ends by naming the next one.
pub(super) enum Duty {
    Run(Box<Core>),
    /// Poll one task that is known to stall, without a P.
    Aside(Runnable, Stall),
    /// Go and be listed as idle.
    StandDown,
    /// Wait in the poller, having been counted as a waiter.
    Wait,
    /// Wait for the mailbox, having been listed as a sleeper.
    Sleep {
        may_retire: bool,
    },
    Exit,
}

/// A worker thread as other threads see it.
#[repr(align(128))]
pub(super) struct Machine {
    pub(super) watch: Watch,
    pub(super) landlord: Landlord<Core>,
    pub(super) mailbox: Mailbox<Duty>,
}

/// A worker thread as it sees itself.
pub(crate) struct Worker {
    pub(super) scheduler: Arc<Multi>,
    pub(super) machine: Arc<Machine>,
    pub(super) tenant: Tenant<Core>,
    /// The P that it has, or had last.
    index: Cell<usize>,
    /// The allowance that the poll in progress is counted in, if it has no P.
    pub(super) aside: Cell<Option<Stall>>,
    pub(super) harvest: RefCell<Harvest>,
    /// The scavenges that it has tidied up after.
    pub(super) scavenges: Cell<u64>,
}

impl Multi {
    pub(super) fn start_worker(self: &Arc<Self>, duty: Duty) -> Result<(), (Duty, io::Error)> {
        let (tenant, landlord) = lease::new();
        let machine = Machine {
            watch: Watch::default(),
            landlord,
            mailbox: Mailbox::default(),
        };
        let machine = Arc::new(machine);
        // In the mailbox, the duty survives if the thread cannot be started.
        machine.mailbox.send(duty);
        let worker = Worker {
            scheduler: Arc::clone(self),
            machine: Arc::clone(&machine),
            tenant,
            index: Cell::new(0),
            aside: Cell::new(None),
            harvest: RefCell::default(),
            scavenges: Cell::new(0),
        };
        let started = self
            .shared
            .threads
            .start(self.handle(), move || worker.serve());
        started.map_err(|error| {
            (
                machine.mailbox.try_receive().expect("nobody took it"),
                error,
            )
        })
    }
}

impl Worker {
    #[inline(always)]
    pub(crate) fn home(&self) -> Home {
        self.scheduler.home()
    }

    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index.get()
    }

    fn serve(&self) {
        self.machine.watch.attach();
        let duties = || {
            let mut duty = Duty::Sleep { may_retire: false };
            loop {
                duty = match duty {
                    Duty::Run(core) => self.run(core).unwrap_or_else(|| self.finish_aside()),
                    Duty::Aside(task, stall) => self.poll_aside(task, stall),
                    Duty::StandDown => self.scheduler.stand_down(&self.machine, None),
                    Duty::Wait => self.wait_for_events(),
                    Duty::Sleep { may_retire } => self.sleep(may_retire),
                    Duty::Exit => break,
                };
            }
        };
        let diagnostics = &self.scheduler.shared.diagnostics;
        let duties = || diagnostics.serve(&self.machine, duties);
        context::with(|thread| {
            thread
                .worker
                .set(self, || thread.watch.set(&self.machine.watch, duties));
        });
        if self.scheduler.idle.is_closed() {
            // Shutdown has one thread less to wait for.
            self.scheduler.vigil.bell.send(());
        }
    }

    fn sleep(&self, may_retire: bool) -> Duty {
        let keep_alive = may_retire.then_some(self.scheduler.shared.config.keep_alive);
        match self.machine.mailbox.receive(keep_alive) {
            Some(duty) => duty,
            None if !unstall_os::may_have_children()
                && self.scheduler.retire_thread(&self.machine) =>
            {
                Duty::Exit
            }
            None => Duty::Sleep { may_retire: false },
        }
    }

    /// Polls tasks until there are none. `None` means that the P was lost on the way.
    fn run(&self, mut core: Box<Core>) -> Option<Duty> {
        let scheduler = &self.scheduler;
        let config = &scheduler.shared.config;
        let list = scheduler.shared.list(core.proc.index);
        self.take_up(&core);
        if core.note_unparked() {
            core = self.run_hook(core, config.on_unpark.as_ref())?;
        }
        loop {
            while let Some(task) = self.next_task(&mut core) {
                core = self.run_task(core, task, list)?;
            }
            if self.must_leave(&core) {
                scheduler.shared.global.extend(core.drain());
                break;
            }
            core = self.run_hook(core, config.on_park.as_ref())?;
            if core.is_empty() {
                break;
            }
            core = self.run_hook(core, config.on_unpark.as_ref())?;
        }
        core.note_parked();
        self.tidy();
        Some(scheduler.stand_down(&self.machine, Some(core)))
    }

    /// Whether the P is past the count, or the executor is shutting down.
    #[inline]
    pub(super) fn must_leave(&self, core: &Core) -> bool {
        self.scheduler.idle.is_closed() || core.proc.index >= self.scheduler.procs.count()
    }

    fn take_up(&self, core: &Core) {
        self.index.set(core.proc.index);
        let mut holder = core.proc.status.holder.lock();
        if !holder
            .as_ref()
            .is_some_and(|holder| Arc::ptr_eq(holder, &self.machine))
        {
            *holder = Some(Arc::clone(&self.machine));
        }
    }

    #[inline(always)]
    fn run_task(
        &self,
        mut core: Box<Core>,
        mut task: Runnable,
        list: &Arc<TaskList>,
    ) -> Option<Box<Core>> {
        if !task.offence().is_none() {
            let Some(refused) = self.send_aside(task) else {
                return Some(core);
            };
            task = refused;
        }
        core.proc.counters.polls.add(1);
        self.enter_user_code(core, Some(&task));
        let polled = coop::with_budget(|| task.run(list, |task| self.remember_eviction(task)));
        let Some(kept) = self.leave_user_code() else {
            self.settle_without_proc(polled);
            return None;
        };
        core = kept;
        match polled {
            Polled::Done => core.proc.counters.finished.add(1),
            Polled::Idle => {}
            Polled::Again(task) => self.requeue(&mut core, task),
        }
        Some(core)
    }

    fn run_hook(&self, mut core: Box<Core>, hook: Option<&Hook>) -> Option<Box<Core>> {
        let Some(hook) = hook else { return Some(core) };
        if core.searching {
            self.scheduler.end_search(&mut core);
        }
        self.enter_user_code(core, None);
        unwind::contain(|| hook());
        self.leave_user_code()
    }

    #[inline(always)]
    fn enter_user_code(&self, core: Box<Core>, task: Option<&Runnable>) {
        if self.scheduler.vigil.is_dozing() {
            self.scheduler.alert_if_needed(&core);
        }
        self.tenant.lend(core);
        self.machine.watch.begin(task);
    }

    #[inline(always)]
    fn leave_user_code(&self) -> Option<Box<Core>> {
        self.machine.watch.end();
        self.reclaim()
    }

    /// Takes the P back from the lease, unless it is gone.
    #[inline(always)]
    pub(super) fn reclaim(&self) -> Option<Box<Core>> {
        match self.tenant.reclaim() {
            Reclaimed::Kept(core) => return Some(core),
            Reclaimed::Taken(stall) => self.aside.set(Some(stall)),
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
