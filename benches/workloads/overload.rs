//! Programs with more work than CPUs, where an extra thread can do harm. Targets are for 2 Ps.

#[path = "overload/batches.rs"]
mod batches;
#[path = "overload/flows.rs"]
mod flows;
#[path = "overload/meters.rs"]
mod meters;
#[path = "overload/mixed.rs"]
mod mixed;
#[path = "overload/queues.rs"]
mod queues;
#[path = "overload/servers.rs"]
mod servers;
#[path = "shared/tcp.rs"]
mod tcp;

use batches::Busy;
use harness::Target::{AtMost, Tokio};
use harness::{Figures, Kind, Load, Params, Target, Uses, Workload, metrics, mix, work};

const NO_WORSE: &[Target] = &[Tokio(1.0)];
const WITHIN_A_TENTH: &[Target] = &[Tokio(1.0 / 1.1)];
const FEW_IN_FLIGHT: &[Target] = &[AtMost(16.0)];

fn main() {
    harness::main([
        saturated("server-20us", 20, &[100, 1000], 500),
        saturated("server-300us", 300, &[100, 1000], 1000),
        saturated("server-3ms", 3000, &[100], 1000),
        saturated("server-3ms-wide", 3000, &[1000], 3000),
        long("health", 1500, servers::health)
            .sizes(&[3000], "tasks")
            .uses(Uses::Io)
            .metric(metrics::WORST, &[AtMost(50.0)]),
        long("shed", 1500, servers::shed)
            .sizes(&[2000, 20_000], "µs")
            .metric(metrics::GOODPUT, &[Tokio(0.9)]),
        long("cpu-batch", 500, batches::cpu)
            .sizes(&[2000, 20_000], "µs")
            .metric("ms", &[Tokio(1.0 / 1.05)])
            .metric("mean finish ms", WITHIN_A_TENTH)
            .metric("most places late", &[])
            .metric("in flight per P", &[AtMost(2.0)])
            .metric("peak MB", &[Tokio(1.0 / 2.5)]),
        backlog("backlog-200us", 200, 100, 40, 1000),
        backlog("backlog-15ms", 15_000, 2000, 100, 2400),
        queue("lock-sleep", queues::lock_sleep, FEW_IN_FLIGHT),
        queue("lock-compute", queues::lock_compute, FEW_IN_FLIGHT),
        queue("pipe", queues::pipe, &[]),
        queue("database", queues::database, &[]).metric("busy timeouts", &[]),
        queue("own-pool", queues::own_pool, &[]),
        long("stages", 400, flows::pipeline)
            .sizes(&[1, 4, 16], "slots")
            .metric("items/s", NO_WORSE)
            .metric("idle Ps", &[AtMost(0.2)]),
        beside("beside-pair", Busy::Pair),
        beside("beside-yield", Busy::Yield(0)),
        beside("beside-slices", Busy::Yield(5)),
        long("in-place", 400, flows::in_place)
            .sizes(&[1, 16], "callers")
            .uses(Uses::BlockingPool)
            .metric("calls/s", NO_WORSE),
        long("spawn-blocking", 1000, flows::spawn_blocking)
            .sizes(&[64], "tasks")
            .uses(Uses::BlockingPool)
            .metric("jobs/s", &[Tokio(0.6)]),
        long("block-100ms", 100, batches::sleepers)
            .sizes(&[32], "tasks")
            .keep_cpus_awake()
            .metric("ms", &[AtMost(130.0)]),
        Workload::new(mix::WORKLOAD, mixed::run)
            .kind(Kind::Long)
            .millis(520)
            .sizes(&[0], "as the seed")
            .keep_cpus_awake()
            .only_by_name()
            .metric(metrics::THROUGHPUT, &[])
            .metric(metrics::WHOLE_RUN_P99, &[])
            .metric("peak MB", &[]),
        Workload::server(
            "overload/sweep",
            Load::Offered { micros: 3000 },
            servers::start,
        )
        .millis(2800)
        .sizes(&[25, 50, 75, 100, 125, 150, 175, 200], "% of capacity")
        .keep_cpus_awake()
        .only_by_name()
        .metric(metrics::GOODPUT, &[Tokio(0.9)])
        .metric(metrics::WHOLE_RUN_P99, &[]),
    ]);
}

fn long<R: Into<Figures>>(
    name: &str,
    millis: u64,
    run: impl Fn(Params) -> R + 'static,
) -> Workload {
    let calibrated = move |params| {
        // If the runner has not passed it in, it must be measured before the load starts.
        work::steps_per_milli();
        run(params)
    };
    Workload::new(&format!("overload/{name}"), calibrated)
        .kind(Kind::Long)
        .millis(millis)
}

fn saturated(name: &str, micros: u64, connections: &[usize], millis: u64) -> Workload {
    Workload::server(
        &format!("overload/{name}"),
        Load::Compute { micros },
        servers::start,
    )
    .sizes(connections, "connections")
    .millis(millis)
    .metric(metrics::WHOLE_RUN_P99, WITHIN_A_TENTH)
    .metric(metrics::UNFAIRNESS, WITHIN_A_TENTH)
    .metric(metrics::THROUGHPUT, &[])
}

/// In first-come order each producer adds one item between the consumer's turns. Two are allowed.
fn backlog(name: &str, produce: u64, consume: u64, producers: usize, millis: u64) -> Workload {
    long(name, millis, move |params| {
        flows::backlog(params, produce, consume)
    })
    .sizes(&[producers], "producers")
    .metric("peak backlog", &[AtMost(2.0 * producers as f64)])
    .metric("growth in second half", &[AtMost(producers as f64 / 2.0)])
}

fn queue<const N: usize>(name: &str, run: fn(Params) -> [f64; N], at_peak: &[Target]) -> Workload {
    long(name, 1500, run)
        .sizes(&[300], "tasks")
        .metric("jobs/s", NO_WORSE)
        .metric("most in flight", at_peak)
        .metric("in flight, settled", FEW_IN_FLIGHT)
}

fn beside(name: &str, busy: Busy) -> Workload {
    long(name, 300, move |params| batches::beside(params, busy))
        .sizes(&[1], "busy")
        .metric("ms", NO_WORSE)
        .metric("% on busiest thread", &[])
}
