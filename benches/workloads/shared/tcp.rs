//! TCP servers that several groups use.
#![allow(dead_code, reason = "each group uses only some of them")]

use rt::io::{AsyncReadExt, AsyncWriteExt};
use rt::net::{TcpListener, TcpStream};

/// Starts a server with a task for each connection, and returns its port.
pub fn accept_with<F>(connection: impl Fn(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = ()> + Send + 'static,
{
    let (listener, port) = harness::listen();
    let listener = TcpListener::from_std(listener).unwrap();
    rt::spawn(async move {
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            rt::spawn(connection(stream));
        }
    });
    port
}

/// Starts a TCP echo server, and returns its port.
pub fn echo_server(buffer_bytes: usize) -> u16 {
    accept_with(move |mut stream| async move {
        let mut buffer = vec![0; buffer_bytes];
        while let Ok(length @ 1..) = stream.read(&mut buffer).await {
            if stream.write_all(&buffer[..length]).await.is_err() {
                break;
            }
        }
    })
}

/// An echo server for small messages, on a runtime of its own.
pub fn small_echo(params: harness::Params) -> u16 {
    rt::run(params, async { echo_server(1024) })
}
