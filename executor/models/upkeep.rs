//! Upkeep going to rest, against each kind of use.
//!
//! The interval is zero, so the timekeeper takes a turn each time it comes round. After a use it
//! must come round `IDLE_TURNS` times. If it rests instead, the model is deadlocked.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use unstall_sysmon::Rest;

use crate::Executor;
use crate::Handle;
use crate::config::Config;
use crate::scheduler::Scheduler;
use crate::scheduler::Shared;
use crate::scheduler::multi::Multi;
use crate::scheduler::single::Single;
use crate::upkeep::{Host, IDLE_TURNS};
use unstall_primitives::model::{self as kit, Flag, check, race, spawn, until};

/// How often a new timekeeper comes round before the turn at which it rests: once to start, once
/// to count what the model did to set up, and for all idle turns but that one.
const BEFORE_REST: u32 = 1 + IDLE_TURNS;

fn config() -> Config {
    let upkeep = crate::UpkeepConfig {
        scavenge: false,
        interval: Duration::ZERO,
        ..Config::default().upkeep
    };
    Config {
        upkeep,
        ..crate::models::config()
    }
}

/// Sysmon dozes off as `use_it` runs, with upkeep about to rest and then with it resting. The
/// waker is that of a task.
fn sysmon_against(use_it: fn(Handle, Waker)) {
    for rested in [false, true] {
        check(move || {
            let scheduler = Shared::build(config(), 1, Multi::new).unwrap();
            let mut sysmon = scheduler.start_without_sysmon();
            let (handle, flag) = (crate::Handle(scheduler.handle()), Flag::default());
            handle.spawn(flag.wait());
            until(|| flag.is_awaited());
            kit::settle();
            for _ in 0..BEFORE_REST + u32::from(rested) {
                sysmon(Rest::For(Duration::ZERO));
            }
            assert_eq!(scheduler.shared.upkeep.is_resting(), rested);
            race(|| {
                use_it(handle, flag.set());
                (0..IDLE_TURNS).for_each(|_| sysmon(Rest::UntilNeeded));
            });
            scheduler.begin_shutdown();
            sysmon(Rest::For(Duration::ZERO));
            scheduler.shared.threads.join_all();
        });
    }
}

#[test]
fn upkeep_going_to_rest_meets_a_poll() {
    sysmon_against(|handle, task| handle.shared().driver.poller.make_ready(task));
}

#[test]
fn upkeep_going_to_rest_meets_a_use_from_outside() {
    sysmon_against(|handle, _| drop(spawn(move || handle.0.note_use())));
}

/// The driver's own polls cannot race with its turns, but another thread's use can.
#[test]
fn a_driver_going_to_rest_meets_a_use_from_outside() {
    check(|| {
        let done = Flag::default();
        let (parks, finished) = (AtomicU32::new(0), done.wait());
        let before_each_turn = move || match parks.fetch_add(1, Relaxed) {
            BEFORE_REST => {
                let handle = Handle::current();
                loom::explore();
                spawn(move || handle.0.note_use());
            }
            parks if parks == BEFORE_REST + IDLE_TURNS => {
                loom::stop_exploring();
                done.set().wake();
            }
            _ => {}
        };
        let config = Config {
            on_park: Some(Arc::new(before_each_turn)),
            ..config()
        };
        let scheduler = Shared::build(config, 1, |shared| Single::new(shared, None));
        Executor(Handle(Scheduler::Single(scheduler.unwrap()))).block_on(finished);
    });
}
