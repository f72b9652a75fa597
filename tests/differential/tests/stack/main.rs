//! A large future, closure or output takes no more stack than on tokio, in an unoptimised build.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

differential::on_both!("entries.rs");

/// The size of the large value. Everything else on the stack comes to less than half of this.
const LARGE: usize = 256 << 10;
const PAINTED: usize = 64 * LARGE;
const STACK: usize = PAINTED + 4 * LARGE;
const PAINT: u8 = 0xa5;

thread_local!(static BOTTOM: Cell<usize> = const { Cell::new(0) });

/// Fills the unused part of this thread's stack.
#[inline(never)]
fn paint() {
    let mut area = [PAINT; PAINTED];
    BOTTOM.set(black_box(&mut area).as_ptr().expose_provenance());
}

/// Raises `most` to the number of large values that would fill the stack used since [`paint`].
fn measure(most: &AtomicUsize) {
    let bottom = std::ptr::with_exposed_provenance::<u8>(BOTTOM.get());
    // SAFETY: the range is mapped, and is this thread's own stack.
    let is_painted = |offset: &usize| unsafe { bottom.add(*offset).read_volatile() } == PAINT;
    let untouched = (0..PAINTED).step_by(64).take_while(is_painted).count() * 64;
    most.fetch_max((PAINTED - untouched + LARGE / 2) / LARGE, SeqCst);
}

#[test]
fn no_entry_point_takes_more_stack_than_on_tokio() {
    let mut worse = Vec::new();
    for (real, ours) in on_tokio::ENTRIES.iter().zip(on_unstall::ENTRIES) {
        let copies = (on_tokio::copies(real.1), on_unstall::copies(ours.1));
        println!("{copies:?} {}", real.0);
        assert!(copies.0 != [0, 0], "{} measured nothing", real.0);
        if copies.1[0] > copies.0[0] || copies.1[1] > copies.0[1] {
            worse.push((real.0, copies));
        }
    }
    assert_eq!(worse, []);
}

/// tokio's task builder is unstable, so these are held to what its `JoinSet` takes.
#[test]
fn native_entry_points_take_no_more() {
    use on_unstall::{closure, future};
    use unstall::task::{Builder, LocalSet};

    let limit = on_tokio::copies(|rt| {
        let _entered = rt.enter();
        real::task::JoinSet::new().spawn(on_tokio::future());
    })[0];
    let entries: [fn(&facade::runtime::Runtime); 9] = [
        |rt| drop(unstall::Executor::spawn(rt, future())),
        |rt| drop(unstall::Executor::spawn_blocking(rt, closure())),
        |rt| unstall::Executor::block_on(rt, future()),
        |_| drop(Builder::new().name("a").spawn(future())),
        |rt| drop(Builder::new().spawn_on(future(), rt.handle())),
        |_| {
            let set = LocalSet::new();
            let _entered = set.enter();
            drop(Builder::new().spawn_local(future()))
        },
        |_| drop(Builder::new().spawn_local_on(future(), &LocalSet::new())),
        |_| drop(Builder::new().spawn_blocking(closure())),
        |rt| drop(Builder::new().spawn_blocking_on(closure(), rt.handle())),
    ];
    let copies = entries.map(|entry| on_unstall::copies(entry)[0]);
    assert!(copies.iter().all(|&n| n <= limit), "{copies:?} > {limit}");
}
