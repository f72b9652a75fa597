//! An ordinary axum service with one careless route. It knows nothing of unstall: the `[patch]`
//! entry in Cargo.toml is the whole switch.
//!
//! Usage: `cargo run --release [-- ADDRESS]`

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let app = Router::new()
        .route("/", get(hello))
        .route("/report", get(report));

    let address = std::env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:3000")).await?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("Listening on {url}");
    println!("  curl {url}/          answers at once");
    println!("  curl {url}/report    blocks its thread for 20 ms");

    let interrupted = async {
        tokio::signal::ctrl_c()
            .await
            .expect("cannot wait for Ctrl-C");
    };
    axum::serve(listener, app)
        .with_graceful_shutdown(interrupted)
        .await
}

async fn hello() -> &'static str {
    "Hello, world!\n"
}

/// The mistake: a blocking call in an async handler, with no `spawn_blocking` around it.
async fn report() -> String {
    format!("{} orders today\n", count_orders())
}

/// Stands for a query through a synchronous database driver.
fn count_orders() -> u32 {
    std::thread::sleep(Duration::from_millis(20));
    42
}
