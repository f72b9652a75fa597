//! HTTP load from wrk.

use crate::{Mark, Outcome, PATIENCE, client_threads};
use anyhow::{Context, Result, ensure};
use harness::metrics;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

pub(crate) fn run(
    server: SocketAddr,
    connections: usize,
    duration: Duration,
    mark: Mark,
) -> Result<Outcome> {
    mark()?;
    let output = Command::new("wrk")
        .arg(format!("--threads={}", client_threads(connections)))
        .arg(format!("--connections={connections}"))
        .arg(format!("--duration={}s", duration.as_secs_f64().ceil()))
        .arg(format!("--timeout={}s", PATIENCE.as_secs()))
        .arg(format!("http://{server}/"))
        .output()
        .context("cannot run wrk")?;
    mark()?;
    let report = String::from_utf8_lossy(&output.stdout);
    let complaint = String::from_utf8_lossy(&output.stderr);
    let clean = !report.contains("Socket errors") && !report.contains("Non-2xx");
    ensure!(output.status.success() && clean, "wrk: {report}{complaint}");
    let number_beside = |label: &str| {
        let line = report.lines().find(|line| line.contains(label));
        line.and_then(|line| line.split_whitespace().find_map(|word| word.parse().ok()))
            .with_context(|| format!("no `{label}` in wrk's report: {report}"))
    };
    Ok(Outcome {
        requests: number_beside("requests in")?,
        figures: vec![(metrics::THROUGHPUT, number_beside("Requests/sec")?)],
        ..Outcome::default()
    })
}
