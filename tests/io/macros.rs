//! `select!`, `join!`, `try_join!`, `pin!` and `task_local!`.

use std::cell::RefCell;
use std::future::{pending, ready};
use std::panic::catch_unwind;
use std::rc::Rc;

use unstall::task::yield_now;
use unstall::{join, pin, select, task_local, try_join};

use crate::support::{poll_once, run};

#[test]
fn select_gives_every_ready_branch_its_share() {
    let mut wins = [0; 3];
    for _ in 0..3000 {
        let round = async {
            select! {
                () = ready(()) => wins[0] += 1,
                () = ready(()) => wins[1] += 1,
                () = ready(()) => wins[2] += 1,
            }
        };
        assert!(poll_once(round).is_ready());
    }
    // Each expects 1,000, with a standard deviation of 26.
    assert!(wins.iter().all(|&count| count > 700), "{wins:?}");
}

#[test]
fn select_passes_over_guards_mismatches_and_cfgs() {
    run(async {
        let winner = select! {
            biased;
            () = ready(()), if false => String::new(),
            #[cfg(any())]
            Missing(name) = missing() => name,
            Some(text) = ready(None) => { text }
            (1, mut text) | (2, mut text) = async { yield_now().await; (2, String::from("won")) } => {
                text.push('!');
                text
            }
            else => unreachable!(),
        };
        assert_eq!(winner, "won!");

        let fallback = select! {
            Ok(ref mut n) = ready(Err::<u8, ()>(())) => *n,
            &0 = &mut ready(&1) => 0,
            else => 9
        };
        assert_eq!(fallback, 9);
    });
}

#[test]
fn select_drops_the_losers_before_the_handler() {
    run(async {
        let shared = Rc::new(());
        let (held, kept) = (Rc::clone(&shared), async { 5 });
        pin!(kept);
        select! {
            biased;
            () = async move { let _held = held; pending().await } => unreachable!(),
            () = ready(()) => assert_eq!(Rc::strong_count(&shared), 1),
            _ = &mut kept => unreachable!(),
        }
        assert_eq!(kept.await, 5);
    });
}

#[test]
#[should_panic = "all branches are disabled and there is no else branch"]
fn select_with_no_branch_left_panics() {
    run(async {
        select! { true = ready(false) => {} }
    });
}

#[test]
fn join_rotates_unless_biased() {
    run(async {
        let log = &RefCell::new(String::new());
        let twice = |name| async move {
            log.borrow_mut().push(name);
            yield_now().await;
            log.borrow_mut().push(name);
            name
        };
        assert_eq!(join!(twice('a'), twice('b'), twice('c')), ('a', 'b', 'c'));
        assert_eq!(log.take(), "abcbca");
        join!(biased; twice('a'), twice('b'), twice('c'));
        assert_eq!(log.take(), "abcabc");
    });
}

#[test]
fn try_join_ends_at_the_first_error() {
    run(async {
        let stuck = pending::<Result<u8, &str>>();
        assert_eq!(try_join!(stuck, ready(Err::<(), _>("no"))), Err("no"));
        assert_eq!(
            try_join!(ready(Ok::<_, ()>(1)), ready(Ok('x'))),
            Ok((1, 'x'))
        );
    });
}

task_local! {
    static DEPTH: u32;
}

#[test]
fn task_locals_nest_and_stay_with_their_future() {
    run(async {
        let after_a_wait = || async {
            yield_now().await;
            DEPTH.get()
        };
        let nested = DEPTH.scope(1, async {
            join!(DEPTH.scope(2, after_a_wait()), after_a_wait())
        });
        assert_eq!(nested.await, (2, 1));
        assert!(DEPTH.try_get().is_err());
    });
}

#[test]
fn a_task_local_is_there_for_destructors_and_is_restored_after_a_panic() {
    struct ExpectsTwo;

    impl Drop for ExpectsTwo {
        fn drop(&mut self) {
            assert_eq!(DEPTH.get(), 2);
        }
    }

    DEPTH.sync_scope(1, || {
        let held = ExpectsTwo;
        drop(DEPTH.scope(2, async move { drop(held) }));
        assert!(catch_unwind(|| DEPTH.sync_scope(3, || panic!("on purpose"))).is_err());
        assert_eq!(DEPTH.get(), 1);
    });
}
