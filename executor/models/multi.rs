//! The lease, and the whole scheduler with real workers.
//!
//! There is no sysmon, whose next tick would make up for a lost wake-up. The model's first thread
//! does one thing that sysmon might, at every possible moment, and starts the pool's threads.

#[path = "lanes.rs"]
mod loom_lanes;

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use unstall_netpoll::Timer;
use unstall_sysmon::Stall;

use super::events::EventBuffer;
use super::lease::{self, Reclaimed};
use super::{Allowance, Multi, Remote};
use crate::JoinHandle;
use crate::config::Config;
use crate::scheduler::Shared;
use unstall_primitives::Mailbox;
use unstall_primitives::model::{
    Drops, Flag, Gate, check, check_large, race, settle, spawn, until,
};

/// A scheduler that shuts down when dropped.
struct Rig(Arc<Multi>);

impl Rig {
    /// With no spare thread, which would multiply the interleavings. A handoff starts its own.
    fn new(procs: usize) -> Self {
        Self::with(Config {
            procs,
            handoff: false,
            ..crate::models::config()
        })
    }

    fn with_spare() -> Self {
        let rig = Self::with(crate::models::config());
        rig.0.shared.blocking.keep_a_spare(&rig.0.handle());
        settle();
        rig
    }

    fn with(config: Config) -> Self {
        let rig = Self(Shared::build(config, 1, Multi::new).unwrap());
        rig.0.start_procs().unwrap();
        settle();
        rig
    }

    fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        crate::Handle(self.0.handle()).spawn(future)
    }

    /// Starts a task that opens `done` after it has been woken, and returns its waker.
    fn parked(&self, done: &Gate) -> Waker {
        let done = done.clone();
        self.parked_before(move || done.open())
    }

    /// Starts a task that runs `poll` after it has been woken, and returns its waker.
    fn parked_before(&self, poll: impl FnOnce() + Send + 'static) -> Waker {
        let flag = Flag::default();
        let waiting = flag.wait();
        self.spawn(async move {
            waiting.await;
            poll();
        });
        until(|| flag.is_awaited());
        settle();
        flag.set()
    }

    /// Starts a poll that runs `before` and blocks. Once the gate is opened it runs `after`.
    fn blocked(
        &self,
        before: impl FnOnce() + Send + 'static,
        after: impl Future<Output = ()> + Send + 'static,
    ) -> (Arc<Remote>, Gate) {
        let (gate, arrival) = (Gate::default(), Arc::new(Mailbox::default()));
        let (held, sender) = (gate.clone(), Arc::clone(&arrival));
        self.spawn(async move {
            before();
            let remote = super::with_worker(|worker| Arc::clone(&worker.unwrap().remote));
            sender.send(remote);
            held.pass();
            after.await;
        });
        let remote = arrival.receive(None);
        settle();
        (remote.unwrap(), gate)
    }

    /// Blocks a poll on a thread that stands in for another blocked one. The first gate is that of
    /// the home thread.
    fn blocked_stand_in(
        &self,
        before: impl FnOnce() + Send + 'static,
    ) -> (Gate, Arc<Remote>, Gate) {
        let (home, home_gate) = self.blocked(|| {}, async {});
        self.evict(&home);
        let (stand_in, gate) = self.blocked(before, async {});
        (home_gate, stand_in, gate)
    }

    fn evict(&self, remote: &Arc<Remote>) {
        let blocked = Allowance::Lane(Stall::Blocked);
        self.0.evict(remote, blocked, false, || true).unwrap();
        self.start_threads();
    }

    fn start_threads(&self) {
        let pool = &self.0.shared.blocking;
        while pool.is_short_of_threads() && pool.add_thread(&self.0.handle()).unwrap() {}
    }

    fn holds(&self, remote: &Arc<Remote>, index: usize) -> bool {
        let ownership = self.0.procs.get(index).unwrap().status.ownership.lock();
        (ownership.holder.as_ref()).is_some_and(|holder| Arc::ptr_eq(holder, remote))
    }

    /// As `race`, with the P that is still idle kept in a poll, which saves most interleavings.
    fn race_with_none_idle(&self, part: impl FnOnce()) {
        let (_, gate) = self.blocked(|| {}, async {});
        race(part);
        gate.open();
    }

    /// Returns only if two Ps have a thread each.
    fn run_two_at_once(&self) {
        let ((_, gate), done) = (self.blocked(|| {}, async {}), Gate::default());
        self.spawn(done.opener());
        done.pass();
        gate.open();
    }

    /// Waits until `count` threads are left that have a P, want one back or are in a poll.
    fn until_workers(&self, count: usize) {
        until(|| self.0.shared.blocking.stats().on_duty == count);
    }

    fn shut_down(&self) {
        self.0.begin_shutdown();
        self.0.shared.threads.join_all();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        if !self.0.shutdown.has_begun() {
            self.0.begin_shutdown();
        }
        self.0.shared.threads.join_all();
        assert_eq!(self.0.lanes.count(|_| true), 0);
        assert_eq!(self.0.idle.searching(), 0);
        assert_eq!(self.0.procs.in_use(), 0);
        assert_eq!(
            crate::Handle(self.0.handle()).metrics().num_alive_tasks(),
            0
        );
    }
}

fn lease_with_requests(requests: usize) {
    check(move || {
        let ((holder, revoker), drops) = (lease::new(), Drops::default());
        holder.lend(Box::new(drops.token()));
        race(|| {
            let sysmon = spawn(move || {
                let taken = (0..requests).filter_map(|_| revoker.repossess(|| true));
                taken.map(Box::leak).map(|token| token.touch()).count()
            });
            let kept = (0..2).all(|_| match holder.reclaim() {
                Reclaimed::Kept(token) => {
                    token.touch();
                    holder.lend(token);
                    true
                }
                Reclaimed::Taken => false,
                Reclaimed::NotLent => unreachable!(),
            });
            let taken = sysmon.join().unwrap();
            let kept = kept && matches!(holder.reclaim(), Reclaimed::Kept(_));
            assert_eq!(taken + usize::from(kept), 1);
        });
    });
}

#[test]
fn a_lease_has_one_owner() {
    lease_with_requests(1);
}

#[test]
fn a_lease_is_not_taken_twice() {
    lease_with_requests(2);
}

#[test]
fn a_spawn_meets_a_worker_going_idle() {
    check(|| {
        let (rig, done) = (Rig::new(1), Gate::default());
        let (_, gate) = rig.blocked(|| {}, async {});
        race(|| {
            gate.open();
            rig.spawn(done.opener());
            done.pass();
        });
    });
}

#[test]
fn a_wake_meets_a_searcher_that_finds_a_blocking_task() {
    check(|| {
        let (rig, gate, done) = (Rig::new(2), Gate::default(), Gate::default());
        let (waker, open) = (rig.parked(&gate), done.opener());
        race(|| {
            rig.spawn(async move {
                gate.pass();
                open.await;
            });
            waker.wake();
            done.pass();
        });
    });
}

#[test]
fn a_notification_that_a_busy_worker_takes_is_passed_on() {
    check(|| {
        let (rig, done) = (Rig::new(2), Gate::default());
        rig.0.shared.driver.poller.add_source();
        // Alone on its P, a task that yields has the poller checked.
        let (_, gate) = rig.blocked(|| {}, crate::yield_now());
        race(|| {
            gate.open();
            rig.spawn(done.opener());
            done.pass();
        });
        // Otherwise a waiter has been called and never hears of it.
        until(|| rig.0.idle.procs() == 2);
    });
}

#[test]
fn an_event_with_no_free_proc_meets_a_worker_going_idle() {
    check(|| {
        let (rig, done) = (Rig::new(1), Gate::default());
        let waker = rig.parked(&done);
        let (_, gate) = rig.blocked(|| {}, async {});
        rig.0.shared.driver.poller.make_ready(waker);
        race(|| {
            gate.open();
            EventBuffer::default().poll_for_others(&rig.0);
            done.pass();
        });
    });
}

/// Evicts a poll at any point of `after`, and waits for `done`.
fn handoff_against(rig: &Rig, done: &Gate, after: impl Future<Output = ()> + Send + 'static) {
    let (remote, gate) = rig.blocked(|| {}, after);
    race(|| {
        gate.open();
        rig.evict(&remote);
        done.pass();
    });
}

#[test]
fn a_handoff_meets_a_spawn() {
    check(|| {
        let (rig, done) = (Rig::new(1), Gate::default());
        let child = done.opener();
        handoff_against(&rig, &done, async { drop(crate::spawn(child)) });
    });
}

#[test]
fn a_handoff_meets_a_wake() {
    check(|| {
        let (rig, done) = (Rig::with_spare(), Gate::default());
        let waker = rig.parked(&done);
        handoff_against(&rig, &done, async { waker.wake() });
    });
}

#[test]
fn a_handoff_meets_a_yield() {
    check(|| {
        let (rig, done) = (Rig::new(1), Gate::default());
        let open = done.opener();
        handoff_against(&rig, &done, async {
            crate::yield_now().await;
            open.await;
        });
    });
}

#[test]
fn a_handoff_meets_a_nested_block_on() {
    check(|| {
        let (rig, done) = (Rig::with_spare(), Gate::default());
        let open = done.opener();
        handoff_against(&rig, &done, async {
            crate::wait(crate::spawn(async {})).unwrap();
            open.await;
        });
    });
}

#[test]
fn a_handoff_carries_run_next_past_a_thief() {
    check_large(|| {
        let (rig, done, drops) = (Rig::new(1), Gate::default(), Drops::default());
        let (queued, next) = (drops.token().held_through(async {}), done.opener());
        let spawn_both = || drop((crate::spawn(queued), crate::spawn(next)));
        let (remote, gate) = rig.blocked(spawn_both, async {});
        race(|| {
            // The new P has nothing to do but steal.
            rig.0.set_procs(2);
            rig.start_threads();
            rig.evict(&remote);
            done.pass();
        });
        until(|| drops.count() == 1);
        gate.open();
    });
}

#[test]
fn a_handoff_meets_a_timer() {
    check(|| {
        let rig = Rig::with(Config {
            handoff: false,
            start_paused: true,
            ..crate::models::config()
        });
        let (driver, done) = (&rig.0.shared.driver, Gate::default());
        let timer = Timer::after(driver.timers.queue(0), Duration::from_millis(1));
        let open = done.opener();
        rig.spawn(async move {
            let mut timer = pin!(timer);
            poll_fn(|cx| timer.as_mut().poll(cx.waker())).await.unwrap();
            open.await;
        });
        let (remote, gate) = rig.blocked(|| {}, async {});
        driver.timers.advance(Duration::from_millis(2)).unwrap();
        race(|| {
            rig.evict(&remote);
            driver.poller.ring_alarm();
            EventBuffer::default().poll_for_others(&rig.0);
            done.pass();
        });
        gate.open();
    });
}

#[test]
fn a_handoff_meets_a_resize() {
    check(|| {
        let rig = Rig::with(Config {
            procs: 2,
            handoff: false,
            event_interval: 1,
            ..crate::models::config()
        });
        let done = Gate::default();
        let next = done.opener();
        let (remote, gate) = rig.blocked(|| drop(crate::spawn(next)), async {});
        assert!(rig.holds(&remote, 1));
        rig.race_with_none_idle(|| {
            rig.evict(&remote);
            rig.0.set_procs(1);
        });
        done.pass();
        gate.open();
    });
}

#[test]
fn a_home_thread_meets_its_stand_in_going_idle() {
    check(|| {
        let rig = Rig::new(1);
        let (home_gate, stand_in, gate) = rig.blocked_stand_in(|| {});
        race(|| {
            home_gate.open();
            gate.open();
            rig.until_workers(1);
        });
        assert!(!rig.holds(&stand_in, 0));
    });
}

#[test]
fn a_home_thread_meets_the_eviction_of_its_stand_in() {
    check(|| {
        let (rig, done) = (Rig::new(1), Gate::default());
        let next = done.opener();
        let (home_gate, stand_in, gate) = rig.blocked_stand_in(|| drop(crate::spawn(next)));
        race(|| {
            home_gate.open();
            rig.evict(&stand_in);
            done.pass();
        });
        gate.open();
        rig.until_workers(1);
    });
}

#[test]
fn a_retiring_proc_meets_growth() {
    check(|| {
        let rig = Rig::new(2);
        let (remote, gate) = rig.blocked(|| {}, async {});
        assert!(rig.holds(&remote, 1));
        rig.0.set_procs(1);
        settle();
        rig.race_with_none_idle(|| {
            gate.open();
            rig.0.set_procs(2);
            rig.start_threads();
        });
        rig.run_two_at_once();
    });
}

#[test]
fn a_stand_in_on_a_retiring_proc_meets_growth() {
    check(|| {
        let rig = Rig::new(2);
        let (home_gate, stand_in, gate) = rig.blocked_stand_in(|| {});
        assert!(rig.holds(&stand_in, 1));
        rig.0.set_procs(1);
        settle();
        // No thread is started: the one that leaves is the pool's next.
        rig.race_with_none_idle(|| {
            gate.open();
            rig.0.set_procs(2);
        });
        rig.run_two_at_once();
        home_gate.open();
    });
}

/// loom does not see the counts of tasks, so it would not try both orders by itself.
#[test]
fn the_last_task_on_a_proc_meets_shutdown() {
    for shutdown_is_first in [false, true] {
        check(move || {
            let rig = Rig::new(1);
            let (_, gate) = rig.blocked(|| {}, async {});
            race(|| {
                if shutdown_is_first {
                    rig.0.begin_shutdown();
                    gate.open();
                } else {
                    gate.open();
                    rig.0.begin_shutdown();
                }
            });
        });
    }
}

#[test]
fn the_last_task_without_a_proc_meets_shutdown() {
    check(|| {
        let rig = Rig::new(1);
        // Not on the home thread, which would take its P back and count the tasks again.
        let (home_gate, stand_in, gate) = rig.blocked_stand_in(|| {});
        home_gate.open();
        settle();
        rig.evict(&stand_in);
        settle();
        race(|| {
            gate.open();
            rig.0.begin_shutdown();
        });
    });
}

#[test]
fn a_handoff_meets_shutdown() {
    check_large(|| {
        let (rig, drops) = (Rig::new(1), Drops::default());
        let child = drops.token().held_through(pending::<()>());
        let (remote, gate) = rig.blocked(|| {}, async {
            crate::spawn(child);
            pending().await
        });
        race(|| {
            gate.open();
            rig.evict(&remote);
            rig.shut_down();
        });
        drop(rig);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn shutdown_drops_the_task_that_a_stuck_poll_waits_for() {
    check(|| {
        let (rig, dropped) = (Rig::new(1), Gate::default());
        let gate = dropped.clone();
        let opens = unstall_primitives::unwind::OnDrop(move || gate.open());
        let (remote, start) = rig.blocked(|| {}, async move {
            crate::spawn(async move { drop(opens) });
            dropped.pass();
        });
        race(|| {
            start.open();
            rig.0.begin_shutdown();
            until(|| {
                rig.evict(&remote);
                rig.0.counters.handoffs_blocked.load(Relaxed) > 0 || rig.0.shutdown.has_ended()
            });
        });
    });
}

#[test]
fn shutdown_meets_a_remote_wake_and_spawn() {
    check_large(|| {
        let rig = Rig::new(1);
        let (waker, handle) = (rig.parked(&Gate::default()), crate::Handle(rig.0.handle()));
        let task = race(|| {
            let outsider = spawn(move || {
                waker.wake();
                handle.spawn(pending::<()>())
            });
            rig.0.begin_shutdown();
            outsider.join().unwrap()
        });
        drop(rig);
        assert!(task.is_finished());
    });
}

#[test]
fn shutdown_reaches_both_waiters() {
    check_large(|| {
        let rig = Rig::new(2);
        // With no task alive, shutdown ends while both still wait.
        let waker = Waker::noop().clone();
        // Sysmon posts the second one when it dozes.
        rig.0.post_waiters(2);
        settle();
        race(|| {
            rig.0.shared.driver.poller.make_ready(waker);
            rig.shut_down();
        });
    });
}

#[test]
fn a_thread_that_retires_meets_a_handoff() {
    check(|| {
        let rig = Rig::with(Config {
            handoff: false,
            keep_alive: Duration::ZERO,
            ..crate::models::config()
        });
        let done = Gate::default();
        let next = done.opener();
        let (remote, gate) = rig.blocked(|| drop(crate::spawn(next)), async {});
        race(|| {
            rig.0.shared.blocking.keep_a_spare(&rig.0.handle());
            loom::thread::yield_now();
            rig.evict(&remote);
            done.pass();
        });
        gate.open();
    });
}

/// Sysmon dozes off as `need_it` runs, and must be awake afterwards.
fn doze_during(rig: &Rig, need_it: impl FnOnce()) {
    let scheduler = Arc::clone(&rig.0);
    scheduler.post_waiters(usize::MAX);
    settle();
    race(|| {
        let sysmon = spawn(move || {
            if scheduler.try_doze() {
                scheduler.sysmon.doze(None);
            }
        });
        need_it();
        sysmon.join().unwrap();
    });
}

#[test]
fn dozing_meets_a_job_that_needs_a_thread() {
    check(|| {
        let rig = Rig::new(1);
        let handle = crate::Handle(rig.0.handle());
        // One is left over whenever sysmon starts a thread before it has been named.
        rig.0.shared.blocking.name_a_thread(&handle.0);
        doze_during(&rig, || drop(handle.spawn_blocking(|| {})));
    });
}

#[test]
fn dozing_meets_the_last_waiter_leaving_the_poller() {
    check_large(|| {
        let (rig, gates) = (Rig::new(2), [Gate::default(), Gate::default()]);
        let wakers = gates
            .clone()
            .map(|gate| rig.parked_before(move || gate.pass()));
        doze_during(&rig, || {
            for waker in wakers {
                rig.0.shared.driver.poller.make_ready(waker);
                loom::thread::yield_now();
            }
        });
        gates.iter().for_each(Gate::open);
    });
}

/// `hold_up` leaves a task waiting behind the only P, which then needs sysmon to be awake. It gets
/// the waker of a task that will run `poll`.
fn dozing_against(poll: fn(Gate), hold_up: fn(&Rig, Waker)) {
    check(move || {
        let (rig, gate) = (Rig::new(1), Gate::default());
        let held = gate.clone();
        let waker = rig.parked_before(move || poll(held));
        doze_during(&rig, || hold_up(&rig, waker));
        gate.open();
    });
}

#[test]
fn dozing_meets_a_task_from_outside() {
    dozing_against(
        |gate| gate.pass(),
        |rig, waker| {
            waker.wake();
            rig.spawn(async {});
        },
    );
}

#[test]
fn dozing_meets_a_task_behind_a_poll() {
    dozing_against(
        |gate| {
            crate::spawn(async {});
            gate.pass();
        },
        |rig, waker| rig.0.shared.driver.poller.make_ready(waker),
    );
}
