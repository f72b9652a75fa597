//! The server's half of a server workload. The runner is the client.

use crate::{sys, work};
use socket2::{Domain, Socket, Type};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Instant;

/// The length of a small request.
pub const MESSAGE_BYTES: usize = 64;

/// The metrics that a server workload can ask for.
pub mod metrics {
    /// Requests answered.
    pub const THROUGHPUT: &str = "requests/s";
    /// Payload echoed, counted once. Only from `Load::Echo`.
    pub const BANDWIDTH: &str = "MB/s";
    /// User and kernel time of the whole server process.
    pub const CPU_TIME: &str = "CPU ns/request";
    /// Its user time alone.
    pub const USER_TIME: &str = "user ns/request";
    /// Time that the misbehaving tasks got to block or compute for, summed.
    pub const OFFENDER_WORK: &str = "offenders' ms/s";
    /// The median of the p99s of several windows. Only from `Load::Paced`, like `WORST`.
    pub const P99: &str = "p99 ms";
    /// The p99 of all requests that were served.
    pub const WHOLE_RUN_P99: &str = "whole-run p99 ms";
    /// The slowest request.
    pub const WORST: &str = "worst ms";
    /// The highest mean latency of any connection, over the mean of all. Only from `Load::Compute`.
    pub const UNFAIRNESS: &str = "worst connection / mean";
    /// Requests served before their deadline. Only from `Load::Offered`.
    pub const GOODPUT: &str = "in time/s";
}

/// A non-blocking loopback listener, with the same long backlog for every contender, and its port.
pub fn listen() -> (TcpListener, u16) {
    let open = || {
        let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        socket.listen(4096)?;
        let listener = TcpListener::from(socket);
        listener.local_addr().map(|addr| (listener, addr.port()))
    };
    open().expect("cannot listen on loopback")
}

/// A server's running totals.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub wall_nanos: f64,
    pub cpu_nanos: f64,
    pub user_nanos: f64,
    pub offender_millis: f64,
}

/// Prints `listening PORT`, answers each line of input with `usage` and the fields of [`Usage`],
/// and exits when the input ends.
pub fn serve(port: u16) -> ! {
    let started = Instant::now();
    println!("listening {port}");
    for _ in std::io::stdin().lines().map_while(Result::ok) {
        let (cpu, user) = sys::cpu_and_user_time();
        let [wall, cpu, user] = [started.elapsed(), cpu, user].map(|time| time.as_nanos());
        println!("usage {wall} {cpu} {user} {}", work::offender_millis());
    }
    std::process::exit(0)
}
