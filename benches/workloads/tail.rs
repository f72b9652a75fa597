//! The latency of a TCP echo at 2,000 requests a second, while other tasks misbehave.

#[path = "shared/tcp.rs"]
mod tcp;

use harness::Target::{AtMost, Go, Tokio};
use harness::{Load, Params, Target, Uses, Workload, metrics, work};
use rt::time::sleep;
use std::time::{Duration, Instant};

/// How long an offender rests between offences.
const PAUSE: Duration = Duration::from_millis(5);
/// How long the server behaves before a timed stall.
const HEALTHY_MILLIS: u64 = 1000;

#[derive(Clone, Copy)]
enum Offence {
    /// Blocks this many milliseconds on the blocking pool, as one should.
    Pool(u64),
    Block(u64),
    /// Blocks in a new task each time, so that remembering the task is no help.
    BlockInNewTask(u64),
    Compute(u64),
}

impl Offence {
    async fn commit(self) {
        match self {
            Self::Pool(millis) => rt::task::spawn_blocking(move || work::block(millis))
                .await
                .unwrap(),
            Self::Block(millis) => work::block(millis),
            Self::BlockInNewTask(millis) => {
                rt::spawn(async move { work::block(millis) }).await.unwrap()
            }
            Self::Compute(millis) => work::compute(millis),
        }
    }
}

fn main() {
    use Offence::{Block, BlockInNewTask, Compute, Pool};
    harness::main([
        p99(echo("tail/nothing", 100, tcp::small_echo), &[Tokio(1.0)]),
        beside("tail/pool-40ms", 8, Pool(40), &[Tokio(1.0)]),
        beside("tail/block-40ms", 8, Block(40), &[Tokio(100.0), Go(1.0)]),
        beside("tail/block-3ms", 64, Block(3), &[Tokio(100.0), Go(2.0)]),
        beside("tail/new-tasks-20ms", 4, BlockInNewTask(20), &[Tokio(30.0)]),
        beside("tail/compute-one", 1, Compute(200), &[Tokio(1.0), Go(2.0)]),
        beside(
            "tail/compute-few",
            4,
            Compute(200),
            &[Tokio(40.0), Go(10.0)],
        ),
        beside(
            "tail/compute-many",
            16,
            Compute(200),
            &[Tokio(50.0), Go(10.0)],
        ),
        echo("tail/first-stall", HEALTHY_MILLIS - 5, first_stall)
            .millis(130)
            .uses(Uses::Timers)
            .metric(metrics::WORST, &[AtMost(2.0)]),
        echo("tail/timeline", HEALTHY_MILLIS / 2, one_bad_second)
            .sizes(&[8], "tasks")
            .millis(2000)
            .timeline()
            .metric(metrics::WORST, &[]),
    ]);
}

fn echo(name: &str, settle_millis: u64, start: impl Fn(Params) -> u16 + 'static) -> Workload {
    let load = Load::Paced {
        rate: Some(2000),
        settle_millis,
    };
    Workload::server(name, load, start)
        .millis(1500)
        .keep_cpus_awake()
}

fn p99(workload: Workload, targets: &[Target]) -> Workload {
    workload
        .metric(metrics::P99, targets)
        .metric(metrics::WHOLE_RUN_P99, &[])
}

fn beside(name: &str, offenders: usize, offence: Offence, targets: &[Target]) -> Workload {
    let start = move |params: Params| {
        with_offenders(params, params.size, move || async move {
            // Lets the client connect first.
            sleep(Duration::from_millis(30)).await;
            loop {
                offence.commit().await;
                sleep(PAUSE).await;
            }
        })
    };
    p99(echo(name, 100, start), targets)
        .sizes(&[offenders], "tasks")
        .uses(Uses::Timers)
        .metric(metrics::OFFENDER_WORK, &[])
}

fn with_offenders<F>(params: Params, count: usize, offender: impl Fn() -> F + Send + 'static) -> u16
where
    F: Future<Output = ()> + Send + 'static,
{
    work::steps_per_milli();
    rt::run(params, async move {
        let port = tcp::echo_server(1024);
        for _ in 0..count {
            rt::spawn(offender());
        }
        port
    })
}

/// After a healthy spell, one task for each P blocks for 100 ms.
fn first_stall(params: Params) -> u16 {
    with_offenders(params, params.procs, || async {
        // The extra time keeps the stall inside the client's window if the client starts late.
        sleep(Duration::from_millis(HEALTHY_MILLIS + 10)).await;
        work::block(100);
    })
}

/// After a healthy spell, tasks block for 40 ms at a time until a second has passed.
fn one_bad_second(params: Params) -> u16 {
    with_offenders(params, params.size, || async {
        let healthy = Duration::from_millis(HEALTHY_MILLIS);
        let end = Instant::now() + healthy + Duration::from_secs(1);
        sleep(healthy).await;
        while Instant::now() < end {
            work::block(40);
            sleep(PAUSE).await;
        }
    })
}
