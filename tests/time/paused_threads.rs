//! A paused clock that other threads use too.

use std::sync::mpsc;
use std::thread;

use unstall::Executor;
use unstall::sync::oneshot;
use unstall::time::{Duration, Instant, sleep};

#[test]
fn a_timer_from_another_thread_wakes_the_idle_executor() {
    const MINUTE: Duration = Duration::from_secs(60);
    let mut builder = Executor::builder();
    // A turn of upkeep would wake the executor too.
    builder.upkeep_interval(60 * MINUTE);
    let executor = builder.current_thread().start_paused(true).build().unwrap();
    let (handle, metrics) = (executor.handle().clone(), executor.metrics());
    let (stop, stopped) = oneshot::channel::<()>();
    thread::spawn(move || executor.block_on(stopped));

    let (report, reports) = mpsc::channel();
    thread::spawn(move || {
        let _entered = handle.enter();
        for _ in 0..3 {
            while metrics.worker_park_unpark_count(0) % 2 == 0 {
                thread::yield_now();
            }
            let start = Instant::now();
            futures::executor::block_on(sleep(MINUTE));
            report.send(start.elapsed()).unwrap();
        }
    });
    for _ in 0..3 {
        assert_eq!(reports.recv_timeout(MINUTE), Ok(MINUTE));
    }
    drop(stop);
}
