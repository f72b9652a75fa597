//! A server that shows whether an executor still answers.

use unstall::io::AsyncWriteExt;
use unstall::net::TcpListener;
use unstall::{Executor, spawn};

use crate::support::HANG;

/// Starts a server that greets each connection. Returns a health check that blocks for the greeting.
pub fn health_server(executor: &Executor) -> impl Fn() + use<> {
    let listener = executor.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    executor.spawn(async move {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            spawn(async move { stream.write_all(b"ok").await.unwrap() });
        }
    });
    move || {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(HANG)).unwrap();
        assert_eq!(std::io::read_to_string(&mut stream).unwrap(), "ok");
    }
}
