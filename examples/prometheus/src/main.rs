//! Serves the executor's metrics to Prometheus from a patched tokio program.
//!
//! Usage: `cargo run --release [-- ADDRESS]`

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::{Handle, RuntimeMetrics};
use unstall::diagnostics::Histogram;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let registry = Arc::new(registry());
    let metrics = async move || ([(CONTENT_TYPE, OPEN_METRICS)], scrape(&registry));
    let block = async || std::thread::sleep(Duration::from_millis(50));
    let app = Router::new()
        .route("/metrics", get(metrics))
        .route("/block", get(block));

    let address = std::env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:3000")).await?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("Listening on {url}");
    println!("  curl {url}/metrics    what Prometheus scrapes");
    println!("  curl {url}/block      blocks its thread for 50 ms");
    axum::serve(listener, app).await
}

fn registry() -> Registry {
    let mut registry = Registry::with_prefix("unstall");
    registry.register_collector(Box::new(Scheduler(Handle::current().metrics())));
    registry
}

fn scrape(registry: &Registry) -> String {
    let mut body = String::new();
    text::encode(&mut body, registry).expect("writing to a string cannot fail");
    body
}

/// Takes one snapshot for each scrape.
#[derive(Debug)]
struct Scheduler(RuntimeMetrics);

impl Collector for Scheduler {
    #[rustfmt::skip]
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let now = self.0.snapshot();
        let queued = now.global_queue + now.local_queues.iter().sum::<usize>();
        for (name, help, value) in [
            ("procs", "Ps", now.procs),
            ("idle_procs", "Workers with no work", now.idle_procs),
            ("threads", "Worker threads", now.threads),
            ("blocked_threads", "Blocked polls without a P", now.blocked_threads),
            ("long_threads", "Long polls without a P", now.long_threads),
            ("blocking_threads", "Threads of the blocking pool", now.blocking_threads),
            ("queued_blocking_jobs", "Jobs that wait for that pool", now.queued_blocking_jobs),
            ("alive_tasks", "Tasks that have not ended", now.alive_tasks),
            ("queued_tasks", "Tasks that wait for a P", queued),
        ] {
            let mut gauge = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            gauge.encode_gauge(&(value as i64))?;
        }
        for (name, help, value) in [
            ("polls", "Polls of tasks", now.polls),
            ("polls_aside", "Polls of tasks that had just stalled", now.polls_aside),
            ("steals", "Batches stolen", now.steals),
            ("cap_hits", "Handoffs refused at a limit", now.cap_hits),
            ("thread_refusals", "Threads that the OS refused", now.thread_refusals),
        ] {
            let mut counter = out.encode_descriptor(name, help, None, MetricType::Counter)?;
            counter.encode_counter::<NoLabelSet, _, u64>(&value, None)?;
        }
        let mut handoffs = out.encode_descriptor("handoffs", "Ps handed off", None, MetricType::Counter)?;
        for (kind, value) in [
            ("blocked", now.handoffs_blocked),
            ("long", now.handoffs_long),
            ("voluntary", now.handoffs_voluntary),
        ] {
            let labels = [("kind", kind)];
            handoffs.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)?;
        }
        let delay = "Sampled time from wake to poll";
        histogram(&mut out, "scheduling_delay_seconds", delay, &now.scheduling_delay, 1e6)?;
        histogram(&mut out, "batch_size", "Tasks woken at once", &now.batch_sizes, 1.0)
    }
}

fn histogram(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    values: &Histogram,
    per_unit: f64,
) -> fmt::Result {
    let scale = |value| match value {
        u64::MAX => f64::INFINITY,
        _ => value as f64 / per_unit,
    };
    let buckets = values.buckets().map(|(bound, count)| (scale(bound), count));
    let buckets: Vec<_> = buckets.collect();
    out.encode_descriptor(name, help, None, MetricType::Histogram)?
        .encode_histogram::<NoLabelSet>(scale(values.sum()), values.count(), &buckets, None)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_scrape_has_gauges_counters_and_histograms() {
    tokio::spawn(async {}).await.unwrap();
    let body = scrape(&registry());
    for line in [
        "unstall_procs 3",
        "unstall_polls_total 1",
        "unstall_handoffs_total{kind=\"voluntary\"} 0",
        "unstall_scheduling_delay_seconds_bucket{le=\"+Inf\"} 1",
    ] {
        assert!(body.lines().any(|found| found == line), "{line}\n{body}");
    }
}
