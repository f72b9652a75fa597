//! The stalled line, and living with other users of `SIGURG`. `tests/stall-lines` has the same in a
//! release build.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;

use crate::common::in_own_process;
use crate::support::*;

/// The line that is blamed for `stall`, and the one that it says should be.
fn blamed(stall: fn() -> u32) -> (Option<u32>, u32) {
    let (executor, records) = Records::of(one_proc().stall_lines(true));
    let expected = executor.block_on(executor.spawn(async move { stall() }));
    drop(executor);
    let stall = records.finished().remove(0);
    let frame = stall.line().unwrap_or_else(|| panic!("{stall:#?}"));
    assert!(
        frame.file.as_ref().unwrap().ends_with(file!()),
        "{stall:#?}"
    );
    (frame.line, expected.unwrap())
}

#[test]
fn the_line_with_most_of_the_time_is_blamed() {
    let (blamed, expected) = blamed(|| {
        sleep(2 * THRESHOLD);
        (sleep(30 * THRESHOLD), line!()).1
    });
    assert_eq!(blamed, Some(expected));
}

#[test]
fn an_earlier_handler_gets_every_signal_but_ours() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        CALLS.fetch_add(1, SeqCst);
    }
    in_own_process(&[], || {
        // SAFETY: the handler only adds to an atomic.
        unsafe { libc::signal(libc::SIGURG, count as *const () as usize) };
        let (blamed, expected) = blamed(|| {
            nix::sys::signal::raise(nix::sys::signal::SIGURG).unwrap();
            (sleep(10 * STALL), line!()).1
        });
        nix::sys::signal::raise(nix::sys::signal::SIGURG).unwrap();
        assert_eq!((blamed, CALLS.load(SeqCst)), (Some(expected), 2));
    });
}

#[test]
fn no_signal_is_sent_unless_lines_are_asked_for() {
    let (executor, _records) = Records::of(&mut one_proc());
    let task = executor.spawn(async {
        // SAFETY: it is given no descriptors. A signal would end it early, with an error.
        unsafe { libc::poll(std::ptr::null_mut(), 0, STALL.as_millis() as i32) }
    });
    assert_eq!(executor.block_on(task).unwrap(), 0);
}

#[test]
fn sampling_threads_in_the_allocator_and_the_unwinder_harms_nothing() {
    let mut builder = unstall::Executor::builder();
    builder.procs(2).stall_lines(true).on_stall(|_| {});
    let executor = builder
        .stall_threshold(std::time::Duration::from_micros(100))
        .build()
        .unwrap();
    let churn = || async {
        for _ in 0..20 {
            for size in 0..100 {
                let unwind = || std::panic::resume_unwind(Box::new(vec![size; size * 8]));
                let payload = std::panic::catch_unwind(unwind).unwrap_err();
                assert_eq!(payload.downcast::<Vec<usize>>().unwrap().len(), size * 8);
            }
            unstall::task::yield_now().await;
        }
    };
    let tasks = (0..8).map(|_| executor.spawn(churn()));
    executor
        .block_on(futures::future::try_join_all(tasks))
        .unwrap();
    assert!(executor.metrics().snapshot().stalls > 0);
}
