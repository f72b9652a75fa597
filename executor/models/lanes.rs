//! The lanes: no queued task is forgotten, the counts stay right, and shutdown drops what is queued.
//!
//! There is one P, and room for one blocked poll. Where a model needs sysmon, its first thread runs
//! sysmon's real step. A doze that nobody ends is then a deadlock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use unstall_primitives::model::{Drops, Flag, Gate, check, race, settle, spawn, until};
use unstall_primitives::unwind::OnDrop;
use unstall_sysmon::{Rest, Stall};

use super::Rig;
use crate::config::Config;
use crate::scheduler::Shared;
use crate::scheduler::multi::lanes::STALLS;
use crate::scheduler::multi::{Allowance, Multi, Remote, with_worker};

/// A scheduler, and sysmon's step for when nothing stalls on a P.
fn rig() -> (Rig, impl FnMut()) {
    let mut config = Config {
        max_blocked_threads: 1,
        ..crate::models::config()
    };
    // So that upkeep never ends a doze.
    config.upkeep.interval = Duration::from_secs(3600);
    let rig = Rig(Shared::build(config, 1, Multi::new).unwrap());
    let mut sysmon = rig.0.start_without_sysmon();
    (rig, move || sysmon(Rest::UntilNeeded))
}

impl Rig {
    /// Starts a task that is found to block, and runs `poll` in that lane once an event wakes it.
    fn expected_to_block(&self, poll: impl FnOnce() + Send + 'static) -> Waker {
        let flag = Flag::default();
        let waiting = flag.wait();
        self.spawn(async move {
            with_worker(|worker| {
                let worker = worker.unwrap();
                (worker.scheduler).note_verdict(&worker.remote, Stall::Blocked);
            });
            waiting.await;
            assert!(with_worker(|worker| worker.unwrap().is_without_proc()));
            poll();
        });
        until(|| flag.is_awaited());
        settle();
        flag.set()
    }

    fn make_ready(&self, waker: Waker) {
        self.0.shared.driver.poller.make_ready(waker);
    }

    fn threads(&self) -> usize {
        let pool = self.0.shared.blocking.stats();
        pool.on_duty + pool.threads
    }

    fn add_idle_thread(&self) {
        self.0.shared.blocking.keep_a_spare(&self.0.handle());
        settle();
    }

    /// Fills the blocked lane with a poll that lasts until the gate is opened.
    fn fill_lane(&self) -> Gate {
        let gate = Gate::default();
        let held = gate.clone();
        let waker = self.expected_to_block(move || held.pass());
        self.add_idle_thread();
        self.make_ready(waker);
        until(|| self.0.lanes.count(|_| true) == 1);
        settle();
        gate
    }

    /// Once the polls have ended, each lane must have room for exactly one.
    fn check_counts(&self, remote: &Arc<Remote>) {
        until(|| self.0.lanes.count(|_| true) == 0);
        settle();
        for stall in STALLS {
            assert_eq!(self.0.lanes.latest(stall).1, 0);
            let enlist = || self.0.enlist(remote, Allowance::Lane(stall), true, false);
            assert!(enlist().is_ok() && enlist().is_err(), "{stall:?}");
            self.0.withdraw(remote);
        }
    }
}

#[test]
fn a_queued_task_meets_the_last_thread_leaving_its_lane() {
    check(|| {
        let ((rig, _), done) = (rig(), Gate::default());
        let (gate, opened) = (rig.fill_lane(), done.clone());
        let waker = rig.expected_to_block(move || opened.open());
        rig.add_idle_thread();
        race(|| {
            gate.open();
            rig.make_ready(waker);
            done.pass();
        });
    });
}

#[test]
fn a_lane_thread_takes_the_task_that_waits_for_it() {
    check(|| {
        let ((rig, _), done) = (rig(), Gate::default());
        let (gate, opened) = (rig.fill_lane(), done.clone());
        let waker = rig.expected_to_block(move || opened.open());
        race(|| {
            rig.make_ready(waker);
            until(|| rig.0.lanes.queued() == 1);
            gate.open();
            done.pass();
        });
    });
}

/// The lane has room and no thread is idle, so only sysmon can get the task polled.
#[test]
fn dozing_meets_a_lane_that_needs_a_thread() {
    check(|| {
        let ((rig, mut sysmon), done) = (rig(), Gate::default());
        let opened = done.clone();
        let waker = rig.expected_to_block(move || opened.open());
        race(|| {
            rig.make_ready(waker);
            while rig.threads() < 2 {
                sysmon();
            }
        });
        done.pass();
    });
}

/// Sysmon dozes off as a task is queued in a full lane. It must keep coming round, since only it can
/// widen the lane. `before` runs on the thread that wakes the task.
fn doze_with_a_full_lane(before: fn(&Multi)) {
    check(move || {
        let (rig, mut sysmon) = rig();
        let (gate, waker) = (rig.fill_lane(), rig.expected_to_block(|| {}));
        let scheduler = Arc::clone(&rig.0);
        race(|| {
            spawn(move || {
                before(&scheduler);
                scheduler.shared.driver.poller.make_ready(waker);
            });
            while rig.0.lanes.queued() == 0 {
                sysmon();
            }
        });
        settle();
        (0..2).for_each(|_| sysmon());
        gate.open();
    });
}

#[test]
fn dozing_meets_a_task_for_a_full_lane() {
    doze_with_a_full_lane(|_| {});
}

#[test]
fn dozing_meets_a_call_for_a_task_that_has_left_its_lane() {
    doze_with_a_full_lane(Multi::watch_lanes);
}

#[test]
fn an_eviction_meets_the_end_of_its_poll() {
    for allowance in [Allowance::Lane(Stall::Blocked), Allowance::Waiting] {
        check(move || {
            let (rig, _) = rig();
            let (remote, gate) = rig.blocked(|| {}, async {});
            // No thread is started: the home thread takes its P back.
            race(|| {
                gate.open();
                rig.0.evict(&remote, allowance, false, || true).unwrap();
            });
            rig.check_counts(&remote);
        });
    }
}

#[test]
fn a_change_of_lane_meets_the_end_of_its_poll() {
    for (from, to) in [
        (Stall::Blocked, Stall::Locked),
        (Stall::Long, Stall::Blocked),
    ] {
        check(move || {
            let (rig, _) = rig();
            let (remote, gate) = rig.blocked(|| {}, async {});
            (rig.0.evict(&remote, Allowance::Lane(from), false, || true)).unwrap();
            race(|| {
                gate.open();
                rig.0.change_lane(&remote, from, to);
            });
            rig.check_counts(&remote);
        });
    }
}

#[test]
fn shutdown_meets_a_thread_taking_a_queued_task() {
    check(|| {
        let ((rig, _), drops) = (rig(), Drops::default());
        let (gate, token) = (rig.fill_lane(), drops.token());
        rig.make_ready(rig.expected_to_block(move || token.touch()));
        until(|| rig.0.lanes.queued() == 1);
        settle();
        race(|| {
            gate.open();
            rig.0.begin_shutdown();
        });
        drop(rig);
        assert_eq!(drops.count(), 1);
    });
}

/// The poll that fills the lane ends only when the other task is dropped.
#[test]
fn shutdown_meets_a_task_on_its_way_to_a_full_lane() {
    check(|| {
        let ((rig, mut sysmon), drops) = (rig(), Drops::default());
        let gate = rig.fill_lane();
        let held = (drops.token(), OnDrop(move || gate.open()));
        let waker = rig.expected_to_block(move || drop(held));
        race(|| {
            rig.make_ready(waker);
            rig.0.begin_shutdown();
        });
        settle();
        if rig.0.lanes.queued() > 0 {
            sysmon();
        }
        drop(rig);
        assert_eq!(drops.count(), 1);
    });
}
