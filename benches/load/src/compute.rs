//! The clients of a server that computes for each [`Request`]: a closed loop and an open one.

use crate::sys::Readable;
use crate::{Mark, Outcome, PATIENCE, connect};
use anyhow::{Context, Result, ensure};
use harness::stats::{mean, percentile};
use harness::{Random, Request, metrics};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant, SystemTime};

/// Long enough for a queue to reach the length at which requests are shed.
const WARM_UP: Duration = Duration::from_millis(200);
/// More than the open loop has in flight, so that a request seldom waits behind another.
const OPEN_CONNECTIONS: usize = 512;

struct Connection {
    stream: TcpStream,
    /// When each unanswered request was due.
    waiting: VecDeque<Instant>,
}

impl Connection {
    /// Returns once the server has answered an empty request on each.
    fn open(server: SocketAddr, count: usize, readable: &Readable) -> Result<Vec<Self>> {
        let open = |index| {
            let stream = connect(server)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            readable.watch(&stream, index)?;
            let waiting = VecDeque::new();
            let mut connection = Self { stream, waiting };
            connection.send(Request::new(0, None), Instant::now())?;
            Ok(connection)
        };
        let mut connections = (0..count).map(open).collect::<Result<Vec<_>>>()?;
        for connection in &mut connections {
            connection.receive()?;
        }
        Ok(connections)
    }

    fn send(&mut self, request: Request, due: Instant) -> Result<()> {
        self.waiting.push_back(due);
        Ok(self.stream.write_all(&request.0)?)
    }

    /// When the oldest request was due, and whether it was served.
    fn receive(&mut self) -> Result<(Instant, bool)> {
        let mut answer = [0];
        self.stream.read_exact(&mut answer)?;
        let due = self.waiting.pop_front().context("an answer to nothing")?;
        Ok((due, answer == [1]))
    }
}

fn millis_since(due: Instant) -> f64 {
    due.elapsed().as_secs_f64() * 1e3
}

/// Every connection sends again as soon as it is answered.
pub(crate) fn closed_loop(
    server: SocketAddr,
    micros: u64,
    count: usize,
    duration: Duration,
    mark: Mark,
) -> Result<Outcome> {
    let mut readable = Readable::new()?;
    let mut connections = Connection::open(server, count, &readable)?;
    let request = Request::new(micros, None);
    for connection in &mut connections {
        connection.send(request, Instant::now())?;
    }
    // Runs for `time`, and for at least as many answers as there are connections.
    let mut exchange = |time: Duration| -> Result<(Vec<Vec<f64>>, f64)> {
        let (mut latencies, mut ready) = (vec![Vec::new(); count], Vec::new());
        let (started, mut answers) = (Instant::now(), 0);
        while started.elapsed() < time || answers < count {
            readable.wait(&mut ready)?;
            for &index in &ready {
                latencies[index].push(millis_since(connections[index].receive()?.0));
                connections[index].send(request, Instant::now())?;
            }
            answers += ready.len();
        }
        Ok((latencies, answers as f64 / started.elapsed().as_secs_f64()))
    };
    exchange(WARM_UP)?;
    mark()?;
    let (mut latencies, rate) = exchange(duration)?;
    mark()?;
    let answered = latencies.concat();
    // A starved connection has no answers to show it, so a long wait at the end counts as one.
    let median = percentile(&answered, 50);
    for (connection, latencies) in connections.iter().zip(&mut latencies) {
        let waited = millis_since(connection.waiting[0]);
        if waited > median || latencies.is_empty() {
            latencies.push(waited);
        }
    }
    let means: Vec<f64> = latencies.iter().map(|each| mean(each)).collect();
    Ok(Outcome {
        requests: answered.len() as f64,
        figures: vec![
            (metrics::THROUGHPUT, rate),
            (metrics::WHOLE_RUN_P99, percentile(&latencies.concat(), 99)),
            (metrics::UNFAIRNESS, percentile(&means, 100) / mean(&means)),
        ],
        ..Outcome::default()
    })
}

/// Requests leave on a fixed random schedule. Latency and expiry count from the scheduled time.
pub(crate) fn open_loop(
    server: SocketAddr,
    micros: u64,
    rate: f64,
    duration: Duration,
    mark: Mark,
) -> Result<Outcome> {
    let mut readable = Readable::new()?;
    let mut connections = Connection::open(server, OPEN_CONNECTIONS, &readable)?;
    let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
    readable.watch(&timer, OPEN_CONNECTIONS)?;
    let mut random = Random(0);
    let mut schedule = random.arrivals(rate, WARM_UP);
    schedule.extend(
        random
            .arrivals(rate, duration)
            .iter()
            .map(|&at| WARM_UP + at),
    );

    mark()?;
    let (origin, wall_origin) = (Instant::now(), SystemTime::now());
    let (mut sent, mut answered) = (0, 0);
    let (mut served, mut ready) = (Vec::new(), Vec::new());
    while answered < schedule.len() {
        // Setting the timer also clears its last expiry.
        timer.unset()?;
        while let Some(&at) = schedule.get(sent) {
            let wait = at.saturating_sub(origin.elapsed());
            if !wait.is_zero() {
                timer.set(Expiration::OneShot(wait.into()), TimerSetTimeFlags::empty())?;
                break;
            }
            let request = Request::new(micros, Some(wall_origin + at + Request::SHED_AFTER));
            connections[sent % OPEN_CONNECTIONS].send(request, origin + at)?;
            sent += 1;
        }
        readable.wait(&mut ready)?;
        for &index in ready.iter().filter(|&&index| index < OPEN_CONNECTIONS) {
            let (due, was_served) = connections[index].receive()?;
            if was_served && due >= origin + WARM_UP {
                served.push(millis_since(due));
            }
            answered += 1;
        }
    }
    mark()?;
    ensure!(!served.is_empty(), "every request was shed");
    let deadline = Request::DEADLINE.as_secs_f64() * 1e3;
    let in_time = served.iter().filter(|&&millis| millis <= deadline).count();
    Ok(Outcome {
        requests: answered as f64,
        figures: vec![
            (metrics::GOODPUT, in_time as f64 / duration.as_secs_f64()),
            (metrics::WHOLE_RUN_P99, percentile(&served, 99)),
        ],
        ..Outcome::default()
    })
}
