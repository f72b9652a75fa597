//! What the programs share: listeners, payloads and the addresses of the database servers.

use std::net::SocketAddr;

use axum::Router;
use tokio::net::TcpListener;

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves `app` over plain HTTP until the runtime ends.
pub async fn serve(app: Router) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

/// reqwest needs a crypto provider even for plain HTTP.
#[allow(
    deprecated,
    reason = "ring builds far faster than the default provider"
)]
pub fn use_ring() {
    // Fails only when another test came first.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn http_client() -> reqwest::Client {
    use_ring();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

pub async fn get_text(client: &reqwest::Client, url: String) -> String {
    let response = client.get(url).send().await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

/// Bytes whose period is a prime, so that a lost, repeated or swapped buffer shows.
pub fn payload(seed: usize, len: usize) -> Vec<u8> {
    (seed..seed + len).map(|i| (i % 251) as u8).collect()
}

pub fn server_url(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: use tests/patched/run"))
}
