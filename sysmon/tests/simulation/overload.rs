//! More stalls than there are CPUs for, with bounds on threads, order and progress.

use std::time::Duration;

use crate::world::Work::{Barrier, Compute, Hold, Short, Sleep};
use crate::world::{MS, World};

const PROCS: [usize; 3] = [2, 16, 64];
const HOUR: Duration = Duration::from_secs(3600);

/// The worst latency of short tasks that come every few milliseconds for `span`.
fn worst_short_latency(world: &mut World, span: Duration) -> Duration {
    let checks = span.as_millis() as usize / 7;
    (0..checks).for_each(|_| _ = world.request(1, Short).run(7 * MS));
    let short = world.finished.iter().filter(|(_, work, _)| *work == Short);
    assert_eq!(short.clone().count(), checks);
    short.map(|(_, _, latency)| *latency).max().unwrap()
}

#[test]
fn a_batch_finishes_in_order_with_two_polls_in_flight_for_each_p() {
    for procs in PROCS {
        for work in [3 * MS, 20 * MS, 600 * MS] {
            let mut world = World::new(procs);
            world
                .spawn(5 * procs, Compute(work))
                .finish_within(5 * work + MS);
            assert!(world.most_in_flight <= 2 * procs);
            for (place, (number, ..)) in world.finished.iter().enumerate() {
                assert!(place.abs_diff(*number as usize) < 2 * procs);
            }
        }
    }
}

#[test]
fn short_tasks_do_not_wait_for_a_batch_however_large() {
    for procs in PROCS {
        for work in [Compute(200 * MS), Sleep(100 * MS), Hold(10 * MS)] {
            let mut world = World::new(procs);
            world.spawn(50 * procs, work).run(5 * MS);
            assert!(worst_short_latency(&mut world, 300 * MS) < MS, "{work:?}");
        }
    }
}

#[test]
fn requests_that_compute_are_served_about_in_order_by_few_threads() {
    for procs in PROCS {
        let mut world = World::new(procs);
        world
            .request(20 * procs, Compute(20 * MS))
            .finish_within(410 * MS);
        assert!(world.most_in_flight <= 2 * procs);
    }
}

#[test]
fn a_server_whose_handlers_never_end_answers_again() {
    for procs in PROCS {
        let mut world = World::new(procs);
        world
            .request(12 * procs, Compute(HOUR))
            .request(1, Short)
            .run(1100 * MS);
        assert_eq!(world.finished.len(), 1);
        world.request(12 * procs, Compute(HOUR)).run(300 * MS);
        assert_eq!(world.in_flight(), 17 * procs);
    }
}

#[test]
fn thirty_two_sleepers_finish_together() {
    for procs in PROCS {
        World::new(procs)
            .spawn(32, Sleep(100 * MS))
            .finish_within(115 * MS);
    }
}

#[test]
fn independent_sleepers_widen_their_lane_up_to_the_cap() {
    for procs in PROCS {
        let mut world = World::new(procs);
        world.spawn(3000, Sleep(20 * MS)).finish_within(220 * MS);
        assert!((512..=512 + procs).contains(&world.most_in_flight));
    }
}

#[test]
fn a_convoy_on_one_lock_gets_few_threads_and_loses_no_time() {
    for procs in PROCS {
        for hold in [MS / 5, 10 * MS] {
            let mut world = World::new(procs);
            world.waits_are_locks = true;
            world.spawn(400, Hold(hold)).finish_within(400 * hold + MS);
            assert!(
                world.most_in_flight <= 6 * procs,
                "{}",
                world.most_in_flight
            );
        }
    }
}

#[test]
fn a_queue_for_any_other_resource_settles_at_what_that_can_serve() {
    for procs in PROCS {
        for permits in [1, 4 * procs] {
            let mut world = World::new(procs);
            world.permits = permits;
            let rounds = 1500 / permits.min(4) as u32;
            world
                .spawn(rounds as usize * permits, Hold(MS))
                .run(MS * rounds * 2 / 3);
            world.most_in_flight = 0;
            world.finish_within(MS * rounds * 2 / 5);
            assert!(
                world.most_in_flight <= 4 * permits.max(2 * procs),
                "{}",
                world.most_in_flight
            );
        }
    }
}

#[test]
fn polls_that_wait_for_each_other_all_get_a_thread() {
    for procs in PROCS {
        for waits_are_locks in [false, true] {
            let mut world = World::new(procs);
            world.waits_are_locks = waits_are_locks;
            for _ in 0..2 {
                world.spawn(500, Barrier(500)).finish_within(2000 * MS);
            }
        }
    }
}

#[test]
fn polls_that_block_for_ever_leave_room_for_others() {
    let mut world = World::new(2);
    world.spawn(100, Sleep(HOUR)).run(1000 * MS);
    world.spawn(32, Sleep(100 * MS)).run(360 * MS);
    assert_eq!(world.finished.len(), 32);
}
