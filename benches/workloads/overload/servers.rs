//! Services with more requests, or more other work, than they have CPU for.

use crate::meters::{DONE, millis_since, sleep_until};
use crate::tcp;
use harness::{Params, Random, Request, work};
use rt::io::{AsyncReadExt, AsyncWriteExt};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

fn compute_server() -> u16 {
    tcp::accept_with(|mut stream| async move {
        let mut request = Request::default();
        while stream.read_exact(&mut request.0).await.is_ok() {
            if stream.write_all(&[request.handle()]).await.is_err() {
                break;
            }
        }
    })
}

/// Starts a server that answers each [`Request`] in its connection's task, and returns its port.
pub fn start(params: Params) -> u16 {
    rt::run(params, async { compute_server() })
}

/// The slowest of a series of checks, each on a new connection, among tasks that compute and yield.
pub fn health(params: Params) -> f64 {
    const SLICE_MICROS: u64 = 200;
    let port = rt::run(params, async move {
        let port = compute_server();
        for _ in 0..params.size {
            rt::spawn(crate::flows::compute_and_yield(SLICE_MICROS));
        }
        port
    });
    // Every task has had a turn by then.
    sleep(Duration::from_micros(SLICE_MICROS * (params.size / params.procs) as u64) * 3 / 2);
    let (started, mut worst) = (Instant::now(), 0.0_f64);
    // A request that follows its connection after a pause takes one more wake-up.
    for pause in [0, 2].map(Duration::from_millis).into_iter().cycle() {
        let began = Instant::now();
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        sleep(pause);
        stream.write_all(&Request::new(0, None).0).unwrap();
        stream.read_exact(&mut [0]).unwrap();
        worst = worst.max(millis_since(began + pause));
        if started.elapsed() > params.duration {
            break;
        }
        sleep(Duration::from_millis(23));
    }
    worst
}

/// Answers in time each second, with a new task for each request at 1.5 times capacity.
pub fn shed(params: Params) -> f64 {
    let (runtime, micros) = (rt::start(params), params.size as u64);
    let rate = 1.5 * work::capacity(params.procs, micros);
    let schedule = Random(0).arrivals(rate, params.duration);
    let origin = Instant::now();
    for due in schedule.into_iter().map(|at| origin + at) {
        sleep_until(due);
        runtime.spawn(async move {
            if due.elapsed() <= Request::SHED_AFTER {
                work::compute_micros(micros);
                if due.elapsed() <= Request::DEADLINE {
                    DONE.add();
                }
            }
        });
    }
    sleep(Request::DEADLINE);
    DONE.get() / params.duration.as_secs_f64()
}
