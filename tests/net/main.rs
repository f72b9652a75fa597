//! Sockets, pipes and `AsyncFd` against the real kernel, on loopback only.
#![cfg(feature = "full")]

mod async_fd;
mod datagrams;
mod faults;
mod lifecycle;
mod lookup;
mod streams;

use std::pin::pin;
use std::task::{Context, Waker};

use unstall::Executor;
use unstall::net::{TcpListener, TcpStream};

const LOOPBACK: &str = "127.0.0.1:0";

/// Runs `test` as a task, which also checks that it is `Send`.
fn run<T: Send + 'static>(test: impl Future<Output = T> + Send + 'static) -> T {
    let executor = Executor::builder().procs(2).build().unwrap();
    executor.block_on(executor.spawn(test)).unwrap()
}

/// An executor that sees events only while its `block_on` waits.
fn current_thread() -> Executor {
    Executor::builder().current_thread().build().unwrap()
}

async fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    (client, listener.accept().await.unwrap().0)
}

fn would_wait(future: impl Future) -> bool {
    pin!(future)
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_pending()
}

/// An abstract socket name that no other process uses.
fn abstract_name(label: &str) -> String {
    format!("\0unstall-{}-{label}", std::process::id())
}
