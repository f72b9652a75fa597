//! Awaits are ready, yield and spend the budget exactly where tokio's do.

differential::on_both!("probes.rs");

macro_rules! same_on_both {
    ($($probe:ident,)*) => {$(
        #[test]
        fn $probe() {
            let real = on_tokio::run(on_tokio::$probe());
            assert_eq!(on_unstall::run(on_unstall::$probe()), real);
        }
    )*};
}

same_on_both! {
    budget_spent_by_each_operation,
    a_deadline_that_passes_during_the_poll_is_pending,
    a_deadline_that_passed_before_the_poll_is_ready,
    a_timeout_does_not_fire_in_the_poll_that_used_up_its_time,
    a_loop_that_overruns_its_frames_lets_a_socket_be_served,
    a_loop_that_keeps_remaking_its_timer_ends,
    a_loop_that_yields_inside_a_combinator_lets_others_run,
    a_yield_that_is_polled_by_hand_is_pending_once,
}

#[test]
fn a_clock_can_be_paused_without_timers() {
    assert_eq!(
        on_unstall::advance_without_timers(),
        on_tokio::advance_without_timers()
    );
}
