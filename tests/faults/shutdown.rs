//! The executor is dropped in the middle of a poll.

use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use unstall::Handle;
use unstall::net::UnixStream;
use unstall::time::sleep;

use crate::common::{Count, OnDrop, eventually, with_procs};
use crate::support::{MS, alone};

const HOUR: Duration = Duration::from_secs(3600);

/// Drops an executor while a task is in `rest`, and returns whether that panicked.
fn panics_at_shutdown(rest: fn()) -> bool {
    let (executor, entered) = (with_procs(1), Count::default());
    let inside = entered.clone();
    let task = executor.spawn(async move {
        inside.add();
        eventually(|| unstall::spawn(pending::<()>()).is_finished());
        rest();
    });
    entered.wait_for(1);
    drop(executor);
    task.now_or_never().unwrap().is_err()
}

#[test]
fn a_poll_that_shutdown_overtakes_keeps_its_sockets_and_timers() {
    alone(|| {
        assert!(!panics_at_shutdown(|| {
            std::thread::sleep(5 * MS);
            assert!(sleep(HOUR).now_or_never().is_none());
            UnixStream::pair().unwrap();
        }));
    });
}

#[test]
fn a_poll_that_blocks_on_a_timer_does_not_hold_up_shutdown_for_good() {
    alone(|| {
        assert!(panics_at_shutdown(
            || Handle::current().block_on(sleep(HOUR))
        ));
    });
}

#[test]
fn nor_does_a_destructor_that_blocks_on_one_with_another_executor() {
    alone(|| {
        let executor = with_procs(1);
        let guard = OnDrop(|| futures::executor::block_on(sleep(HOUR)));
        let task = executor.spawn(async move { (pending::<()>().await, guard).0 });
        drop(executor);
        assert!(task.now_or_never().unwrap().unwrap_err().is_panic());
    });
}
