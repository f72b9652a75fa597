//! The clients of the server workloads. Every contender gets the same one, on loopback.

mod compute;
mod paced;
mod saturate;
mod sys;
mod wrk;

pub use sys::Spinners;

use anyhow::Result;
use harness::{Load, work};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

/// A server that has not answered for this long has lost a request.
const PATIENCE: Duration = Duration::from_secs(20);

/// Asks the server to note its usage. Called as measuring starts and as it ends; does not wait.
pub type Mark<'a> = &'a mut dyn FnMut() -> io::Result<()>;

/// What a client saw between the two marks.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Requests answered.
    pub requests: f64,
    /// Figures, named as in [`harness::metrics`].
    pub figures: Vec<(&'static str, f64)>,
    /// Seconds since measuring began, and the worst latency in milliseconds around then.
    pub timeline: Vec<(f64, f64)>,
}

/// Loads the server at `port`, which has `procs` Ps, and measures for `duration`.
pub fn run(
    load: Load,
    port: u16,
    procs: usize,
    size: usize,
    duration: Duration,
    mark: Mark,
) -> Result<Outcome> {
    let server = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let mut saturate = |peer| saturate::run(peer, server, size, duration, mark);
    match load {
        Load::Echo { bytes } => saturate(saturate::Mode::Echo { bytes }),
        Load::Churn => saturate(saturate::Mode::Churn),
        Load::Udp => saturate(saturate::Mode::Udp),
        Load::Wrk => wrk::run(server, size, duration, mark),
        Load::Compute { micros } => compute::closed_loop(server, micros, size, duration, mark),
        Load::Offered { micros } => {
            let rate = work::capacity(procs, micros) * size as f64 / 100.0;
            compute::open_loop(server, micros, rate, duration, mark)
        }
        Load::Paced {
            rate,
            settle_millis,
        } => {
            let settle = Duration::from_millis(settle_millis);
            paced::run(server, rate.unwrap_or(size), settle, duration, mark)
        }
    }
}

/// Half of the CPUs go to the client, which leaves the rest to the server.
fn client_threads(connections: usize) -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    (cpus / 2).min(connections).max(1)
}

/// A blocking connection that closes by reset, so that no port is left in `TIME_WAIT`.
fn connect(server: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(server)?;
    stream.set_nodelay(true)?;
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    Ok(stream)
}
