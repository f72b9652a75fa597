//! reqwest over rustls, async and blocking, against an axum server behind tokio-rustls.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use bytes::Bytes;
use reqwest::{Certificate, Version};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::support::{get_text, listen, payload, use_ring};

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, peer) = self.0.accept().await.unwrap();
            // A client that times out may leave in the middle of the handshake.
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

#[derive(Clone)]
struct Site {
    port: u16,
    certificate: Certificate,
}

impl Site {
    async fn start() -> Self {
        use_ring();
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let mut config =
            ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(vec![identity.cert.der().clone()], key.into())
                .unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let app = Router::new()
            .route("/hello", get(async || "hello"))
            .route("/echo", post(async |body: Bytes| body))
            .route("/never", get(std::future::pending::<()>));
        let (listener, address) = listen().await;
        let listener = TlsListener(listener, Arc::new(config).into());
        tokio::spawn(axum::serve(listener, app).into_future());
        Self {
            port: address.port(),
            certificate: Certificate::from_der(identity.cert.der()).unwrap(),
        }
    }

    /// By name, so that the client's resolver runs too.
    fn url(&self, path: &str) -> String {
        format!("https://localhost:{}{path}", self.port)
    }

    fn client(&self) -> reqwest::ClientBuilder {
        let builder = reqwest::Client::builder().no_proxy();
        builder.tls_certs_only([self.certificate.clone()])
    }

    fn get_with_a_new_blocking_client(&self) -> String {
        let client = reqwest::blocking::ClientBuilder::from(self.client());
        let request = client.build().unwrap().get(self.url("/hello"));
        request.send().unwrap().text().unwrap()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_streamed_uploads_come_back_whole_over_both_protocols() {
    let site = Site::start().await;
    for (client, version) in [
        (site.client().http1_only(), Version::HTTP_11),
        (site.client(), Version::HTTP_2),
    ] {
        let client = client.build().unwrap();
        let mut uploads = JoinSet::new();
        for seed in 0..8 {
            let sent = payload(seed, 256 * 1024);
            let chunks: Vec<io::Result<_>> = sent.chunks(5000).map(|c| Ok(c.to_vec())).collect();
            let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
            let request = client.post(site.url("/echo")).body(body);
            uploads.spawn(async move {
                let response = request.send().await.unwrap();
                assert_eq!(response.version(), version);
                assert!(response.bytes().await.unwrap() == sent, "upload {seed}");
            });
        }
        uploads.join_all().await;
    }
}

#[tokio::test]
async fn a_request_times_out_and_the_client_goes_on() {
    let site = Site::start().await;
    let client = site.client().build().unwrap();
    assert_eq!(get_text(&client, site.url("/hello")).await, "hello");
    let request = client.get(site.url("/never"));
    let outcome = request.timeout(Duration::from_millis(20)).send().await;
    assert!(outcome.unwrap_err().is_timeout());
    assert_eq!(get_text(&client, site.url("/hello")).await, "hello");
}

#[test]
fn blocking_client_works_from_a_plain_thread() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let site = runtime.block_on(Site::start());
    assert_eq!(site.get_with_a_new_blocking_client(), "hello");
}

/// The blocking client owns a runtime and a thread. Here the server shares the workers that the
/// callers block, too.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn field_06_tasks_use_and_drop_the_blocking_client() {
    let site = Site::start().await;
    let mut tasks = JoinSet::new();
    for _ in 0..4 {
        let site = site.clone();
        tasks.spawn(async move { site.get_with_a_new_blocking_client() });
    }
    assert_eq!(tasks.join_all().await, ["hello"; 4]);
}
