//! An open loop: requests leave on a fixed schedule, whether or not earlier ones were answered.
//!
//! Latency counts from the scheduled time, so a stall is charged for every request it delays.

use crate::sys::Readable;
use crate::{Mark, Outcome, PATIENCE, connect};
use anyhow::{Result, ensure};
use harness::stats::percentile;
use harness::{MESSAGE_BYTES, metrics};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

/// Request `n` goes to connection `n % CONNECTIONS`.
const CONNECTIONS: usize = 16;
const WINDOWS: usize = 3;
const TIMELINE_POINTS_PER_SECOND: usize = 200;

pub(crate) fn run(
    server: SocketAddr,
    rate: usize,
    settle: Duration,
    duration: Duration,
    mark: Mark,
) -> Result<Outcome> {
    let requests_in = |time: Duration| (time.as_secs_f64() * rate as f64) as usize;
    let (skipped, counted) = (requests_in(settle), requests_in(duration));
    ensure!(counted >= WINDOWS, "too few requests to measure");
    let period = Duration::from_secs(1) / rate as u32;
    let latencies = exchange(server, period, skipped, skipped + counted, mark)?;
    Ok(summarise(&latencies[skipped..], rate))
}

fn now() -> Result<Duration> {
    Ok(nix::time::ClockId::CLOCK_MONOTONIC.now()?.into())
}

/// Returns the latency of each of `total` requests, in milliseconds.
fn exchange(
    server: SocketAddr,
    period: Duration,
    first_counted: usize,
    total: usize,
    mark: Mark,
) -> Result<Vec<f64>> {
    // Read before connecting, to stay in step with servers that misbehave at a set time.
    let origin = now()?;
    let due = |request: usize| origin + period * request as u32;
    let mut readable = Readable::new()?;
    let mut streams = Vec::new();
    for index in 0..CONNECTIONS {
        streams.push(connect(server)?);
        streams[index].set_write_timeout(Some(PATIENCE))?;
        readable.watch(&streams[index], index)?;
    }
    let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
    let ticks = Expiration::IntervalDelayed(TimeSpec::from(origin), TimeSpec::from(period));
    timer.set(ticks, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
    readable.watch(&timer, CONNECTIONS)?;

    let mut latencies = vec![0.0; total];
    let mut received = [0; CONNECTIONS];
    let (mut sent, mut answered) = (0, 0);
    let (mut ready, mut buffer) = (Vec::new(), [0; 16 << 10]);
    // The schedule has one slot after the last request, for the closing mark.
    while answered < total || sent <= total {
        readable.wait(&mut ready)?;
        for &index in ready.iter().filter(|&&index| index < CONNECTIONS) {
            let length = streams[index].read(&mut buffer)?;
            ensure!(length > 0, "the server closed a connection");
            let arrived = now()?;
            let before = received[index] / MESSAGE_BYTES;
            received[index] += length;
            for nth in before..received[index] / MESSAGE_BYTES {
                let request = nth * CONNECTIONS + index;
                ensure!(request < sent.min(total), "an echo of nothing");
                latencies[request] = (arrived - due(request)).as_secs_f64() * 1e3;
                answered += 1;
            }
        }
        if ready.contains(&CONNECTIONS) {
            timer.wait()?;
            while sent <= total && due(sent) <= now()? {
                if sent == first_counted || sent == total {
                    mark()?;
                }
                match sent < total {
                    true => streams[sent % CONNECTIONS].write_all(&[0; MESSAGE_BYTES])?,
                    false => timer.unset()?,
                }
                sent += 1;
            }
        }
    }
    Ok(latencies)
}

fn summarise(latencies: &[f64], rate: usize) -> Outcome {
    let windows = latencies.chunks(latencies.len().div_ceil(WINDOWS));
    let p99s: Vec<f64> = windows.map(|window| percentile(window, 99)).collect();
    let per_point = (rate / TIMELINE_POINTS_PER_SECOND).max(1);
    let points = latencies.chunks(per_point).enumerate();
    Outcome {
        requests: latencies.len() as f64,
        figures: vec![
            (metrics::P99, percentile(&p99s, 50)),
            (metrics::WHOLE_RUN_P99, percentile(latencies, 99)),
            (metrics::WORST, percentile(latencies, 100)),
        ],
        timeline: points
            .map(|(n, point)| ((n * per_point) as f64 / rate as f64, percentile(point, 100)))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_window_shows_in_the_whole_run_only() {
        let mut latencies = vec![1.0; 300];
        latencies[..4].fill(50.0);
        latencies[0] = 90.0;
        let figures = summarise(&latencies, 100).figures;
        let figures: Vec<f64> = figures.iter().map(|figure| figure.1).collect();
        assert_eq!(figures, [1.0, 50.0, 90.0]);
    }
}
