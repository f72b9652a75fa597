//! The threads for calls that wait on the outside world.

use std::time::Duration;

use super::loom_threads::current_thread;
use crate::config::Config;
use crate::{spawn_external, wait};
use unstall_primitives::model::{Gate, check, race};

#[test]
fn an_external_call_meets_a_thread_that_retires() {
    check(|| {
        let executor = current_thread(Config {
            max_blocking_threads: 1,
            keep_alive: Duration::ZERO,
            ..crate::models::config()
        });
        let _entered = executor.handle().enter();
        race(|| (0..2).for_each(|_| wait(spawn_external(|| {})).unwrap()));
    });
}

#[test]
fn shutdown_leaves_an_external_call_behind() {
    check(|| {
        let executor = current_thread(Config {
            keep_alive: Duration::MAX,
            ..crate::models::config()
        });
        let (handle, gate) = (executor.handle().clone(), Gate::default());
        let _entered = handle.enter();
        let closed = gate.clone();
        race(|| {
            let _call = spawn_external(move || closed.pass());
            drop(executor);
        });
        gate.open();
    });
}
