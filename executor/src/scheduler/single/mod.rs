//! The current-thread scheduler. Tasks run on whichever thread is inside `block_on`.
//!
//! The driver sets `asleep`, fences and looks at the global queue before it waits in the poller. A
//! pusher fences and looks at `asleep`. One of them sees the other.

mod teardown;

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::thread::ThreadId;
use std::time::Duration;

use unstall_netpoll::Events;
use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicBool, fence};
use unstall_primitives::{Mutex, wake_all};

use unstall_primitives::spin::Spinner;
use unstall_primitives::{Scoped, per_thread, with_local};
use unstall_task::{Home, Runnable, Schedule, cache};

use super::local_queue::{LocalQueue, SharedParts};
use super::{ProcCounters, Scheduler, Shared, wait};
use crate::hooks::Step;
use crate::threads::Parker;
use crate::upkeep::Timekeeper;
use teardown::Teardown;
pub(super) use teardown::help_teardown;

per_thread! {
    /// The queue of the executor that this thread drives.
    static QUEUE: Scoped<LocalQueue> = Scoped::new();
}

pub(crate) fn is_driving() -> bool {
    with_local(&QUEUE, |queue| queue.with(|queue| queue.is_some()))
}

/// How soon to ask again for a blocking thread that the OS refused.
const RETRY: Duration = Duration::from_millis(10);

/// A busy executor reads the clock for upkeep once in this many rounds.
const UPKEEP_ROUNDS: u64 = 256;

pub(crate) struct Single {
    pub(crate) shared: Shared,
    pub(crate) counters: ProcCounters,
    /// The only thread that may drive it, if it takes `!Send` tasks.
    pub(crate) owner: Option<ThreadId>,
    slot: Mutex<CoreSlot>,
    asleep: AtomicBool,
}

#[derive(Default)]
struct CoreSlot {
    /// `None` before the first `block_on`, and during one.
    core: Option<Box<Core>>,
    taken: bool,
    /// Threads in `block_on` that would drive if they could.
    waiting: Vec<Arc<Parker>>,
}

struct Core {
    queue: LocalQueue,
    buffers: Buffers,
}

struct Buffers {
    /// For polls between tasks and for waits, which may have different limits.
    events: [Events; 2],
    wakers: Vec<Waker>,
    timekeeper: Timekeeper,
    rounds: u64,
    scavenges: Cell<u64>,
}

impl Single {
    pub(crate) fn new(shared: Shared, owner: Option<ThreadId>) -> Self {
        let (counters, slot, asleep) = Default::default();
        Self {
            shared,
            counters,
            owner,
            slot,
            asleep,
        }
    }

    /// Queues a new task, or returns it if the executor has shut down.
    pub(crate) fn spawn(&self, task: Runnable) -> Option<Runnable> {
        let offer = |queue: Option<&LocalQueue>| LocalQueue::offer(queue, Home::of(self), task);
        let Some(task) = with_local(&QUEUE, |slot| slot.with(offer)) else {
            self.counters.spawned.add(1);
            return None;
        };
        let refused = self.shared.global.spawn(task);
        self.announce();
        refused
    }

    /// Visits the queued tasks that the calling thread can see.
    pub(crate) fn for_each_queued(&self, mut f: impl FnMut(&Runnable)) {
        self.shared.global.for_each(&mut f);
        with_local(&QUEUE, |slot| {
            slot.with(|own| own.map(|own| own.for_each(Home::of(self), f)))
        });
    }

    pub(crate) fn announce(&self) {
        fence(SeqCst);
        if self.asleep.load(Relaxed) && self.asleep.swap(false, Relaxed) {
            self.shared.driver.notify();
        }
    }

    fn shared_parts(&self) -> SharedParts<'_> {
        SharedParts {
            remote: &self.shared.global,
            remote_interval: self.shared.config.most_polls_between_global_turns(),
            list: self.shared.list(0),
            counters: &self.counters,
        }
    }

    pub(crate) fn block_on(self: &Arc<Self>, step: Step<'_>) {
        let parker = Arc::new(Parker::with_poller(Arc::clone(&self.shared.driver.poller)));
        let mut driving = Driving {
            scheduler: self,
            parker: &parker,
            core: None,
        };
        let run = |cx: &mut Context<'_>| {
            while !driving.try_to_drive() {
                if step(cx) {
                    return;
                }
                wait::park(&parker, &mut Spinner::default());
            }
            let Core { queue, buffers } =
                &mut **driving.core.as_mut().expect("it has just begun to drive");
            let drive = || self.drive(queue, buffers, &parker, || step(cx));
            with_local(&QUEUE, |slot| slot.set(queue, drive));
        };
        wait::waiting(|| wait::pinned(|| parker.lend_waker(run)));
    }

    fn drive(
        self: &Arc<Self>,
        queue: &LocalQueue,
        buffers: &mut Buffers,
        parker: &Parker,
        mut step: impl FnMut() -> bool,
    ) {
        let config = &self.shared.config;
        let parts = self.shared_parts();
        let has_work = || !queue.is_empty() || !parts.remote.is_empty() || parker.is_woken();
        let mut first = true;
        let handle = Scheduler::Single(Arc::clone(self));
        loop {
            buffers.rounds += 1;
            if buffers.rounds % UPKEEP_ROUNDS == 0 {
                self.keep_up(&handle, queue, buffers);
            }
            if (parker.take_wake() | std::mem::take(&mut first)) && step() {
                return;
            }
            queue.run(&parts, config.event_interval);
            if self.shared.blocking.is_short_of_threads() {
                while matches!(self.shared.blocking.add_thread(&handle), Ok(true)) {}
            }
            if has_work() {
                self.collect_events(buffers);
                continue;
            }
            config.on_park.iter().for_each(|hook| hook());
            if has_work() {
                self.collect_events(buffers);
            } else {
                let next_turn = self.keep_up(&handle, queue, buffers);
                self.sleep(buffers, parker, next_turn, has_work);
            }
            config.on_unpark.iter().for_each(|hook| hook());
        }
    }

    /// Returns the time until upkeep's next turn.
    fn keep_up(
        &self,
        handle: &Scheduler,
        queue: &LocalQueue,
        buffers: &mut Buffers,
    ) -> Option<Duration> {
        if self.shared.upkeep.has_scavenged(&buffers.scavenges) {
            queue.shrink();
            buffers.wakers.shrink_to_fit();
            cache::empty_local();
        }
        buffers
            .timekeeper
            .tick(handle, || self.counters.polls.get())
    }

    fn collect_events(&self, buffers: &mut Buffers) {
        let driver = &self.shared.driver;
        if driver.poller.has_sources() {
            driver.poll(
                &mut buffers.events[0],
                Some(Duration::ZERO),
                &mut buffers.wakers,
            );
        }
        driver.timers.fire_due(0, &mut buffers.wakers);
        self.counters.note_batch(buffers.wakers.len());
        wake_all(buffers.wakers.drain(..));
    }

    fn sleep(
        &self,
        buffers: &mut Buffers,
        parker: &Parker,
        limit: Option<Duration>,
        has_work: impl Fn() -> bool,
    ) {
        let Shared {
            driver, blocking, ..
        } = &self.shared;
        if driver.timers.is_paused() {
            // Read first: a job wakes its waiter before it stops counting as busy.
            let is_busy = || blocking.is_busy();
            let jobs_running = is_busy();
            self.collect_events(buffers);
            if has_work() || !jobs_running && driver.timers.advance_to_next(&mut buffers.wakers) {
                return wake_all(buffers.wakers.drain(..));
            }
            if jobs_running && !is_busy() {
                // The poll above may have consumed the job's notification.
                return;
            }
        }
        self.counters.note_parked();
        self.asleep.store(true, Relaxed);
        parker.sleep_in_poller(|| {
            wait::step_aside();
            // A thread that resumed upkeep before the fence did not see `asleep`, and sent no wake.
            let resumed = limit.is_none() && !self.shared.upkeep.is_resting();
            if !resumed && !has_work() {
                let timeout = blocking.is_short_of_threads().then_some(RETRY).or(limit);
                driver.poll(&mut buffers.events[1], timeout, &mut buffers.wakers);
            }
        });
        self.asleep.store(false, Relaxed);
        self.counters.note_unparked();
        self.counters.note_batch(buffers.wakers.len());
        wake_all(buffers.wakers.drain(..));
    }

    /// Drops every task on the calling thread.
    pub(crate) fn shut_down(self: &Arc<Self>) {
        let mut slot = self.slot.lock();
        if slot.taken {
            // `process::exit` is running thread-locals' destructors, with a task still on the stack.
            drop(slot);
            return drop(self.shared.blocking.close());
        }
        let core = slot.core.take();
        drop(slot);
        let queue = core.map_or_else(|| LocalQueue::new(Home::of(&**self)), |core| core.queue);
        let global = &self.shared.global;
        global.refuse_spawns();
        global.extend(
            self.shared
                .close_lists()
                .into_iter()
                .chain(queue.take_all()),
        );
        Teardown(Arc::clone(self)).run();
        // Another thread may have woken a task, and be about to queue it.
        queue.shut_down(&self.shared_parts());
        self.shared.driver.shut_down();
        drop(self.shared.blocking.close());
    }
}

impl Schedule for Single {
    fn schedule_here(task: Runnable) -> Option<Runnable> {
        with_local(&QUEUE, |slot| LocalQueue::schedule_here(slot, task))
    }

    fn schedule(self: Arc<Self>, task: Runnable) -> Option<Waker> {
        self.shared.global.extend([task]);
        self.announce();
        None
    }
}

/// A thread in `block_on`, which gives the core back however it leaves.
struct Driving<'a> {
    scheduler: &'a Single,
    parker: &'a Arc<Parker>,
    core: Option<Box<Core>>,
}

impl Driving<'_> {
    /// Takes the core, or has the parker woken when it is free.
    fn try_to_drive(&mut self) -> bool {
        let mut slot = self.scheduler.slot.lock();
        slot.waiting
            .retain(|parker| !Arc::ptr_eq(parker, self.parker));
        if std::mem::replace(&mut slot.taken, true) {
            slot.waiting.push(Arc::clone(self.parker));
            return false;
        }
        let config = &self.scheduler.shared.config;
        let core = slot.core.take().unwrap_or_else(|| {
            let events =
                [false, true].map(|wait| Events::with_capacity(config.events_per_poll(wait)));
            let buffers = Buffers {
                events,
                wakers: Vec::new(),
                timekeeper: Timekeeper::default(),
                rounds: 0,
                scavenges: Cell::new(0),
            };
            Box::new(Core {
                queue: LocalQueue::new(Home::of(self.scheduler)),
                buffers,
            })
        });
        self.scheduler.counters.busy.start();
        self.core = Some(core);
        true
    }
}

impl Drop for Driving<'_> {
    fn drop(&mut self) {
        let mut slot = self.scheduler.slot.lock();
        slot.waiting
            .retain(|parker| !Arc::ptr_eq(parker, self.parker));
        if let Some(core) = self.core.take() {
            self.scheduler.counters.busy.stop();
            slot.core = Some(core);
            slot.taken = false;
            slot.waiting.drain(..).for_each(|parker| parker.wake());
        }
    }
}
