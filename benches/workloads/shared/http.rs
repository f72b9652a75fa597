//! The two cases of an HTTP server under wrk: healthy, and with 1% of requests blocking 20 ms.

use harness::{Load, Params, Target, Workload, metrics};

/// The workloads of `group`. `start` is told whether its handler is the careless one.
pub fn workloads(group: &str, start: fn(Params, bool) -> u16) -> [Workload; 2] {
    let case = |name, careless| {
        let name = format!("{group}/{name}");
        Workload::server(&name, Load::Wrk, move |params| start(params, careless))
            .sizes(&[256], "connections")
            .millis(1000)
    };
    [
        case("healthy", false)
            .metric(metrics::THROUGHPUT, &[Target::Tokio(1.0)])
            .metric(metrics::USER_TIME, &[Target::AboveEpoll(2.0)]),
        case("blocking", true).metric(metrics::THROUGHPUT, &[Target::Tokio(5.0)]),
    ]
}

/// The handler, which returns the body.
pub fn respond(careless: bool) -> &'static str {
    if careless {
        harness::work::block_one_in_a_hundred();
    }
    "Hello, world!"
}
