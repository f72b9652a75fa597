//! Other schedulers and other crates in the same process.

use unstall::Executor;
use unstall::task::{LocalSet, spawn_local};

use crate::common::{Count, eventually};
use crate::support::{Blockers, MS, alone, join};

/// An executor whose only P is stuck until the blockers finish.
fn stuck() -> (Executor, Blockers) {
    let executor = Executor::builder().procs(1).handoff(false).build().unwrap();
    let blockers = Blockers::start(&executor, 1);
    blockers.entered.wait_for(1);
    (executor, blockers)
}

#[test]
fn a_local_task_gets_its_wake_while_every_proc_is_stuck() {
    alone(|| {
        let (executor, blockers) = stuck();
        LocalSet::new().block_on(&executor, async {
            spawn_local(unstall::time::sleep(5 * MS)).await.unwrap();
        });
        blockers.finish(&executor);
    });
}

/// Caches and skip lists leave their values to crossbeam's collector, which a run queue drives when
/// it grows.
#[test]
fn a_destructor_that_another_crate_deferred_may_spawn() {
    alone(|| {
        let ((executor, blockers), ran) = (stuck(), Count::default());
        let batch: Vec<_> = (0..1000).map(|_| executor.spawn(async {})).collect();
        let (handle, token) = (executor.handle().clone(), ran.on_drop());
        let guard = crossbeam_epoch::pin();
        guard.defer(move || handle.spawn(async move { drop(token) }));
        guard.flush();
        drop(guard);
        blockers.finish(&executor);
        join(&executor, batch);
        eventually(|| {
            crossbeam_epoch::pin().flush();
            ran.get() == 1
        });
    });
}
