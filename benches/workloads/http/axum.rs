//! An ordinary axum service under wrk. axum calls tokio, so unstall runs it through the facade.

#[path = "../shared/http.rs"]
mod http;

use axum::{Router, routing::get, serve::ListenerExt};

fn main() {
    harness::main(http::workloads("axum", |params, careless| {
        let app = Router::new().route("/", get(move || async move { http::respond(careless) }));
        let (listener, port) = harness::listen();
        rt::start(params).spawn(async move {
            let listener = rt::net::TcpListener::from_std(listener).unwrap();
            let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
            axum::serve(listener, app).await
        });
        port
    }));
}
