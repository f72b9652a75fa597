//! The current-thread scheduler. Tasks run on whichever thread is inside `block_on`.
//!
//! The driver sets `asleep`, fences and looks at the global queue before it waits in the poller. A
//! pusher fences and looks at `asleep`. One of them sees the other.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::thread::ThreadId;
use std::time::Duration;

use unstall_netpoll::Events;
use unstall_primitives::atomic::Ordering::{Relaxed, SeqCst};
use unstall_primitives::atomic::{AtomicBool, fence};
use unstall_primitives::{Mutex, wake_all};

use crate::context;
use crate::handle::{Flavor, Handle};
use crate::local::{LocalQueue, Surroundings};
use crate::metrics::ProcCounters;
use crate::park::{self, Parker, Step};
use crate::shared::Shared;
use crate::spin::Spinner;
use crate::task::{Home, Runnable, Schedule, cache};
use crate::teardown::Teardown;
use crate::upkeep::Timekeeper;

/// How soon to ask again for a blocking thread that the OS refused.
const RETRY: Duration = Duration::from_millis(10);

/// A busy executor reads the clock for upkeep once in this many rounds.
const UPKEEP_ROUNDS: u64 = 256;

pub(crate) struct Single {
    pub(crate) shared: Shared,
    pub(crate) counters: ProcCounters,
    /// The only thread that may drive it, if it takes `!Send` tasks.
    pub(crate) owner: Option<ThreadId>,
    seat: Mutex<Seat>,
    asleep: AtomicBool,
}

#[derive(Default)]
struct Seat {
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
        let (counters, seat, asleep) = Default::default();
        Self {
            shared,
            counters,
            owner,
            seat,
            asleep,
        }
    }

    /// Queues a new task, or returns it if the executor has shut down.
    pub(crate) fn spawn(&self, task: Runnable) -> Option<Runnable> {
        let offer = |queue: Option<&LocalQueue>| LocalQueue::offer(queue, Home::of(self), task);
        let Some(task) = context::with(|thread| thread.executor_queue.with(offer)) else {
            self.counters.spawned.add(1);
            return None;
        };
        let refused = self.shared.global.spawn(task);
        self.announce();
        refused
    }

    pub(crate) fn announce(&self) {
        fence(SeqCst);
        if self.asleep.load(Relaxed) && self.asleep.swap(false, Relaxed) {
            self.shared.driver.notify();
        }
    }

    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            remote: &self.shared.global,
            remote_interval: self.shared.config.global_queue_interval,
            list: self.shared.list(0),
            counters: &self.counters,
        }
    }

    pub(crate) fn block_on(self: &Arc<Self>, step: Step<'_>) {
        let parker = Arc::new(Parker::with_poller(Arc::clone(&self.shared.driver.poller)));
        let mut seated = Seated {
            scheduler: self,
            parker: &parker,
            core: None,
        };
        let run = |cx: &mut Context<'_>| {
            while !seated.try_to_sit() {
                if step(cx) {
                    return;
                }
                parker.park(&mut Spinner::default());
            }
            let Core { queue, buffers } = &mut **seated.core.as_mut().expect("just sat");
            let drive = || self.drive(queue, buffers, &parker, || step(cx));
            context::with(|thread| thread.executor_queue.set(queue, drive));
        };
        park::waiting(|| context::pinned(|| parker.lend_waker(run)));
    }

    fn drive(
        self: &Arc<Self>,
        queue: &LocalQueue,
        buffers: &mut Buffers,
        parker: &Parker,
        mut step: impl FnMut() -> bool,
    ) {
        let config = &self.shared.config;
        let around = self.surroundings();
        let has_work = || !queue.is_empty() || !around.remote.is_empty() || parker.is_woken();
        let mut first = true;
        let handle = Handle(Flavor::Single(Arc::clone(self)));
        loop {
            buffers.rounds += 1;
            if buffers.rounds % UPKEEP_ROUNDS == 0 {
                self.keep_up(&handle, queue, buffers);
            }
            if (parker.take_wake() | std::mem::take(&mut first)) && step() {
                return;
            }
            queue.run(&around, config.event_interval);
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
        handle: &Handle,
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
            let is_busy = || self.shared.external.is_awaited() || blocking.is_busy();
            let jobs_running = is_busy();
            self.collect_events(buffers);
            if has_work() || !jobs_running && driver.timers.advance_to_next(&mut buffers.wakers) {
                return wake_all(buffers.wakers.drain(..));
            }
            if jobs_running && !is_busy() {
                // The poll above may have swallowed the job's notification.
                return;
            }
        }
        self.counters.note_parked();
        self.asleep.store(true, Relaxed);
        parker.sleep_in_poller(|| {
            // A use that ended upkeep's rest before the fence did not see `asleep`.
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
        let mut seat = self.seat.lock();
        if seat.taken {
            // `process::exit` is running thread-locals' destructors, with a task still on the stack.
            drop(seat);
            return drop(self.shared.blocking.close());
        }
        let core = seat.core.take();
        drop(seat);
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
        queue.shut_down(&self.surroundings());
        self.shared.driver.shut_down();
        drop(self.shared.blocking.close());
    }
}

impl Schedule for Single {
    fn schedule(self: Arc<Self>, task: Runnable) -> Option<Waker> {
        self.shared.global.extend([task]);
        self.announce();
        None
    }
}

/// A thread in `block_on`, which gives the seat back however it leaves.
struct Seated<'a> {
    scheduler: &'a Single,
    parker: &'a Arc<Parker>,
    core: Option<Box<Core>>,
}

impl Seated<'_> {
    /// Takes the seat, or has the parker woken when it is free.
    fn try_to_sit(&mut self) -> bool {
        let mut seat = self.scheduler.seat.lock();
        seat.waiting
            .retain(|parker| !Arc::ptr_eq(parker, self.parker));
        if std::mem::replace(&mut seat.taken, true) {
            seat.waiting.push(Arc::clone(self.parker));
            return false;
        }
        let config = &self.scheduler.shared.config;
        let core = seat.core.take().unwrap_or_else(|| {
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

impl Drop for Seated<'_> {
    fn drop(&mut self) {
        let mut seat = self.scheduler.seat.lock();
        seat.waiting
            .retain(|parker| !Arc::ptr_eq(parker, self.parker));
        if let Some(core) = self.core.take() {
            self.scheduler.counters.busy.stop();
            seat.core = Some(core);
            seat.taken = false;
            seat.waiting.drain(..).for_each(|parker| parker.wake());
        }
    }
}
