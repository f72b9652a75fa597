//! hyper's HTTP/1.1 server under wrk.

#[path = "../shared/http.rs"]
mod http;
#[path = "../shared/tcp.rs"]
mod tcp;

use http_body_util::Full;
use hyper::{Response, body::Bytes, server::conn::http1, service::service_fn};
use std::convert::Infallible;

fn main() {
    harness::main(http::workloads("hyper", |params, careless| {
        let service = service_fn(move |_| async move {
            let body = Bytes::from(http::respond(careless));
            Ok::<_, Infallible>(Response::new(Full::new(body)))
        });
        let connection = move |stream| async move {
            let io = rt::HyperIo::new(stream);
            // wrk ends by dropping its connections mid-request.
            let _ = http1::Builder::new().serve_connection(io, service).await;
        };
        rt::run(params, async move { tcp::accept_with(connection) })
    }));
}
