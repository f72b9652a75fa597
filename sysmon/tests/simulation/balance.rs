//! Which task a worker runs next, and whose.

use std::time::Duration;

use unstall_sysmon::{
    History, Intake, Load, Progress, Stall, StealBackOff, TypeRecord, YieldOrder,
    rests_for_long_polls,
};

const US: Duration = Duration::from_micros(1);

fn load(queued: usize, poll_time: Duration) -> Load {
    Load {
        queued,
        poll_time,
        age: Duration::ZERO,
    }
}

#[test]
fn slow_polls_bring_turns_closer() {
    let polls = [0, 1, 60, 900].map(|micros| load(0, micros * US).polls_per_turn(61));
    assert_eq!(polls, [61, 61, 6, 1]);
}

#[test]
fn a_worker_helps_only_one_whose_tasks_wait_longer() {
    let (pair, batch) = (load(1, US / 10), load(5000, 100 * US));
    let stalled = Load {
        age: 2000 * US,
        ..pair
    };
    assert!(pair.should_help(&batch) && pair.should_help(&stalled));
    assert!(!batch.should_help(&pair) && !batch.should_help(&load(5500, 100 * US)));
    assert!(!pair.should_help(&Load {
        queued: 0,
        ..stalled
    }));
}

/// The share of the time that goes to `yielded` tasks, beside `woken` that are always ready.
fn share_of_yielded(woken: (usize, Duration), yielded: (usize, Duration)) -> f64 {
    let (mut order, mut now, mut theirs) = (YieldOrder::default(), Duration::ZERO, Duration::ZERO);
    while now < 1_000_000 * US {
        if order.woken_goes_next(woken.0, yielded.0, || now) {
            now += woken.1;
        } else {
            (now, theirs) = (now + yielded.1, theirs + yielded.1);
        }
    }
    theirs.div_duration_f64(now)
}

#[test]
fn tasks_that_yield_get_most_of_what_one_queue_would_give_them_and_no_more() {
    for (woken, yielded) in [
        ((2, 1000 * US), (100, 10 * US)),
        ((500, 5 * US), (1, 500 * US)),
        ((1, 5 * US), (3000, 200 * US)),
    ] {
        let round = |(tasks, time): (usize, Duration)| time.as_secs_f64() * tasks as f64;
        let in_one_queue = round(yielded) / (round(yielded) + round(woken));
        let ratio = share_of_yielded(woken, yielded) / in_one_queue;
        assert!((0.7..=1.01).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_woken_task_passes_thousands_that_yield() {
    let (mut order, mut now) = (YieldOrder::default(), Duration::ZERO);
    for _ in 0..100 {
        assert!(order.woken_goes_next(1, 3000, || now));
        now += 5 * US;
        order.note_unopposed(|| now);
        now += 200 * US;
    }
}

/// How many of 200 looks at a racing worker lead to a try, if each try keeps the thief busy for `gain`.
fn tries(victim: Load, gain: Duration) -> usize {
    let mut back_off = StealBackOff::default();
    let mut thief = Progress {
        now: Duration::ZERO,
        polls: 0,
        finished: 0,
    };
    let mut look = |_: &usize| {
        let tries = !back_off.spares(thief, &victim);
        if tries {
            back_off.note_found(1, || thief);
            thief.now += gain;
        }
        tries
    };
    (0..200).filter(&mut look).count()
}

#[test]
fn a_thief_backs_off_only_from_tiny_tasks_that_gained_nothing() {
    assert!((2..8).contains(&tries(load(8, US / 10), US)));
    assert_eq!(tries(load(8, US / 10), 1000 * US), 200);
    assert_eq!(tries(load(8, 10 * US), US), 200);
}

#[test]
fn a_task_is_expected_to_stall_until_two_polls_have_been_short() {
    let expects =
        |history: History| History::from_bits(history.to_bits()).expects(TypeRecord::default);
    let stalled = History::default().after(Some(Stall::Long));
    assert_eq!(expects(stalled.after(None)), Some(Stall::Long));
    assert_eq!(expects(stalled.after(None).after(None)), None);
}

#[test]
fn a_type_counts_only_if_most_of_its_polls_stall_and_not_for_connections() {
    let after = |one_in: usize| {
        let outcome = |poll: usize| (poll % one_in == 0).then_some(Stall::Blocked);
        (0..=30).fold(TypeRecord::default(), |record, poll| {
            record.after(outcome(poll))
        })
    };
    assert_eq!(History::default().expects(|| after(3)), None);
    assert_eq!(
        History::default().expects(|| after(1)),
        Some(Stall::Blocked)
    );
    assert_eq!(History::default().woken_by_io().expects(|| after(1)), None);
}

#[test]
fn new_work_waits_apart_until_the_backlog_has_started() {
    let (acceptor, request) = (History::default().woken_by_io(), History::default());
    let (light, heavy) = (load(10, 100 * US), load(500, 100 * US));
    let mut intake = Intake::default();
    assert!(!intake.holds_back(acceptor, &light, 900));
    assert!(intake.holds_back(acceptor, &heavy, 0));
    assert!(!intake.holds_back(request, &heavy, 1));
    assert!(intake.holds_back(acceptor, &light, 1));
    assert!(!intake.holds_back(acceptor, &light, 0));
}

#[test]
fn a_p_rests_for_each_long_poll_but_never_the_first() {
    for procs in [1, 2, 16, 64] {
        for long_polls in 0..2 * procs {
            let rests = |index: &usize| rests_for_long_polls(*index, procs, long_polls);
            assert_eq!((0..procs).filter(rests).count(), long_polls.min(procs - 1));
            assert!(!rests(&0));
        }
    }
}
