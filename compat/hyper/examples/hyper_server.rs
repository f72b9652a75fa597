//! A hyper server that keeps answering while its handlers block or compute. It speaks HTTP/1.1 and
//! HTTP/2 on one loopback port.
//!
//! Usage: `cargo run --release --example hyper_server`, with `PORT` set if 3000 is taken.

use std::convert::Infallible;
use std::error::Error;
use std::hint::black_box;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use unstall::Executor;
use unstall::net::TcpListener;
use unstall::signal::unix::{SignalKind, signal};
use unstall_hyper::{UnstallExecutor, UnstallIo, UnstallTimer};

/// How many handlers are holding their thread right now.
static STALLED: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hyper_server: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let port = std::env::var("PORT").unwrap_or_else(|_| "3000".to_owned());
    let port: u16 = port
        .parse()
        .map_err(|_| format!("PORT must be a number from 0 to 65535, not {port:?}"))?;

    let executor = Executor::new()?;
    let listener = executor
        .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port)))
        .map_err(|error| format!("cannot listen on port {port} (set PORT): {error}"))?;
    executor.block_on(executor.spawn(serve(listener)))??;
    // After a second Ctrl-C some handlers still hold their threads. Do not wait for them.
    executor.shutdown_timeout(Duration::from_millis(100));
    println!("Stopped.");
    Ok(())
}

async fn serve(listener: TcpListener) -> std::io::Result<()> {
    let mut ctrl_c = signal(SignalKind::interrupt())?;
    print_what_to_try(&format!("http://{}", listener.local_addr()?));

    let mut http = auto::Builder::new(UnstallExecutor::new());
    http.http1().timer(UnstallTimer::new());
    http.http2().timer(UnstallTimer::new());
    let connections = GracefulShutdown::new();

    loop {
        let accepted = unstall::select! {
            accepted = listener.accept() => accepted,
            _ = ctrl_c.recv() => break,
        };
        match accepted {
            Ok((stream, _)) => {
                // Fails only if the peer has already gone, which hyper will find out.
                let _ = stream.set_nodelay(true);
                let connection = http.serve_connection(UnstallIo::new(stream), service_fn(route));
                unstall::spawn(connections.watch(connection.into_owned()));
            }
            Err(error) => {
                // Most likely out of descriptors, so give some connections time to close.
                eprintln!("cannot accept a connection: {error}");
                unstall::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    drop(listener);
    println!("\nFinishing the requests in flight. Press Ctrl-C again to abandon them.");
    unstall::select! {
        () = connections.shutdown() => {}
        _ = ctrl_c.recv() => {}
    }
    Ok(())
}

fn print_what_to_try(url: &str) {
    println!(
        "Listening on {url} (HTTP/1.1 and HTTP/2). Ctrl-C stops it.

  curl {url}/fast                 answers at once
  curl {url}/block/1000           blocks its thread for 1000 ms
  curl {url}/compute/1000         computes for 1000 ms without yielding
  curl --http2-prior-knowledge {url}/fast

Block 100 handlers for five seconds, and see that the fast route still answers:

  seq 100 | xargs -P 100 -I % curl -s {url}/block/5000 >/dev/null &
  sleep 2; curl -w 'in %{{time_total}} s\\n' {url}/fast
"
    );
}

async fn route(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let path = request.uri().path();
    let body = match path {
        "/" | "/fast" => Some(format!(
            "Answered while {} handlers block or compute\n",
            STALLED.load(Relaxed)
        )),
        _ => stall(path, "/block/", block).or_else(|| stall(path, "/compute/", compute)),
    };
    Ok(body.map_or_else(not_found, Response::new))
}

/// If `path` is `prefix` and a number of milliseconds, runs `work` for that long. It does so right
/// in the handler, which is the mistake that unstall survives.
fn stall(path: &str, prefix: &str, work: fn(Duration) -> String) -> Option<String> {
    let millis = path.strip_prefix(prefix)?.parse().ok()?;
    STALLED.fetch_add(1, Relaxed);
    let body = work(Duration::from_millis(millis));
    STALLED.fetch_sub(1, Relaxed);
    Some(body)
}

fn block(duration: Duration) -> String {
    std::thread::sleep(duration);
    format!("Blocked for {duration:?}\n")
}

/// Sums the Leibniz series for pi.
fn compute(duration: Duration) -> String {
    let started = Instant::now();
    let (mut pi, mut odd) = (0.0, 1.0);
    loop {
        for _ in 0..10_000 {
            pi += 4.0 / odd - 4.0 / (odd + 2.0);
            odd = black_box(odd + 4.0);
        }
        if started.elapsed() >= duration {
            return format!("Computed for {duration:?}: pi is about {pi}\n");
        }
    }
}

fn not_found() -> Response<String> {
    let routes = "Try /fast, /block/MILLISECONDS or /compute/MILLISECONDS\n";
    let mut response = Response::new(routes.to_owned());
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}
