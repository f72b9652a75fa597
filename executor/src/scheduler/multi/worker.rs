//! A thread that works for the scheduler, and the loop in which it polls tasks.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use unstall_primitives::atomic::Ordering::Relaxed;

use super::events::EventBuffer;
use super::idle::Wait;
use super::lease::{self, Holder, Reclaimed, Revoker};
use super::predict::{CpuClock, history_of, update_history};
use super::stalled::Without;
use super::{Core, Multi};
use crate::config::Hook;
use crate::hooks;
use crate::scheduler::poll;
use crate::threads::PollStatus;
use unstall_primitives::Mailbox;
use unstall_primitives::{Scoped, per_thread, unwind, with_local};
use unstall_sysmon::tuning::WAKE_COST;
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
    /// Set if the poll in progress is known to have no P.
    pub(super) without: Cell<Option<Without>>,
    pub(super) cpu_clock: CpuClock,
    /// Its last poll in a lane slept or waited for a CPU.
    pub(super) was_off_cpu: Cell<bool>,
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
            without: Cell::new(None),
            cpu_clock: CpuClock::default(),
            was_off_cpu: Cell::new(false),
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

    pub(super) fn thread(&self) -> &unstall_os::Thread {
        self.remote.status.thread().expect("attached at the start")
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
        core.restart_timing(scheduler.now());
        loop {
            while let Some(task) = self.next_task(&mut core) {
                core = self.run_task(core, task, list)?;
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
        core.restart_timing(scheduler.now());
        if let Some(called_at) = call.search {
            core.searching = true;
            core.spinner.slept(called_at - parked_at);
        }
        call.tasks
            .into_iter()
            .for_each(|task| core.queue.push_woken(task));
        Self::run_hook(config.on_unpark.as_ref());
        if self.must_leave(core) {
            core.until_turn = 1;
        }
    }

    /// The P is not lent meanwhile, so a hook cannot lose it. What a hook spawns or wakes goes to the
    /// global queue.
    fn run_hook(hook: Option<&Hook>) {
        hook.inspect(|hook| unwind::contain(|| hook()));
    }

    #[inline(always)]
    fn run_task(&self, core: Box<Core>, task: Runnable, list: &Arc<TaskList>) -> Option<Box<Core>> {
        if self.scheduler.shutdown.has_begun() {
            return self.drop_task(core, task);
        }
        if self.scheduler.records.is_in_use() {
            return self.run_by_records(core, task, list);
        }
        let status = self.status();
        core.proc.counters.polls.add(1);
        self.lend_while(core, || {
            status.begin(&task);
            let polled = poll::run(task, list, |task| {
                update_history(task, |history| history.after(status.verdict()))
            });
            status.end();
            polled
        })
    }

    /// Once some poll has stalled, a task may be expected to.
    #[inline(never)]
    fn run_by_records(
        &self,
        core: Box<Core>,
        mut task: Runnable,
        list: &Arc<TaskList>,
    ) -> Option<Box<Core>> {
        let scheduler = &self.scheduler;
        if let Some(stall) = scheduler.records.expects(&task) {
            let is_free = core.queue.is_empty()
                && !scheduler.has_shared_backlog()
                && scheduler.idle.has_procs();
            // It may have been woken to take a lock, which nobody else can have until it has run.
            let is_next = core.queue.streak > 0 && history_of(&task).polls() > 0;
            match scheduler.defer(task, stall, is_next, is_free) {
                Some(refused) => task = refused,
                None => return Some(core),
            }
        }
        core.proc.counters.polls.add(1);
        self.lend_while(core, || match scheduler.lanes.long_from() {
            Some(long_from) => self.poll_timed(task, list, long_from),
            None => self.poll_and_record(task, list, || None),
        })
    }

    #[cold]
    fn drop_task(&self, core: Box<Core>, task: Runnable) -> Option<Box<Core>> {
        self.remote.dropping.store(true, Relaxed);
        self.lend_while(core, || {
            self.status().begin(&task);
            poll::cancel(task);
            self.status().end();
            Polled::Done
        })
    }

    /// Runs a task's code while sysmon may take the P. `None` means that the P was lost.
    #[inline(always)]
    fn lend_while(&self, mut core: Box<Core>, code: impl FnOnce() -> Polled) -> Option<Box<Core>> {
        if self.scheduler.sysmon.is_dozing() {
            self.scheduler.alert_if_needed(&mut core);
        }
        self.holder.lend(core);
        let polled = code();
        let Some(mut core) = self.reclaim() else {
            self.finish_without_proc(polled);
            return None;
        };
        if let Some(woke_at) = core.woke_at {
            (core.woke_at, core.wakes_early) = (None, self.scheduler.now() - woke_at > WAKE_COST);
        }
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
            Reclaimed::Taken => self.without.set(Some(Without::Evicted)),
            Reclaimed::NotLent => {}
        }
        None
    }

    /// From user code: makes `task` this P's next, or returns it for the global queue.
    #[inline(always)]
    pub(crate) fn push_next(&self, task: Runnable, is_new: bool) -> Option<Runnable> {
        let Some(mut core) = self.reclaim() else {
            // The global queue counts new tasks.
            return if is_new {
                Some(task)
            } else {
                self.offer_to_lane(task)
            };
        };
        if is_new {
            if core.poll_time > WAKE_COST && self.holds_back_new_task(&mut core) {
                self.holder.lend(core);
                return Some(task);
            }
            core.proc.counters.spawned.add(1);
        }
        let queued = self.queue_woken(&mut core, task);
        self.holder.lend(core);
        if self.status().is_in_place() {
            self.release_queued_tasks();
        }
        // The rest of this poll now holds a task up.
        self.scheduler.sysmon.alert();
        if queued {
            self.scheduler.wake_searcher();
        }
        None
    }
}
