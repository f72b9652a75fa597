//! `rt` for smol: the few of tokio's names that its workloads use.
//!
//! It runs on `StaticExecutor`, which is smol's fastest since it keeps no list of live tasks.

use async_executor::StaticExecutor;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

pub use smol::io;

static EXECUTOR: StaticExecutor = StaticExecutor::new();

/// Stands for the one executor.
pub struct Runtime;

/// Starts the worker threads.
pub fn start(params: harness::Params) -> &'static Runtime {
    for _ in 0..params.procs {
        std::thread::spawn(|| smol::block_on(EXECUTOR.run(std::future::pending::<()>())));
    }
    &Runtime
}

impl Runtime {
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        smol::future::block_on(future)
    }

    pub fn spawn<F: Future<Output: Send> + Send + 'static>(&self, f: F) -> JoinHandle<F::Output> {
        spawn(f)
    }
}

pub fn spawn<F: Future<Output: Send> + Send + 'static>(future: F) -> JoinHandle<F::Output> {
    JoinHandle(Some(EXECUTOR.spawn(future)))
}

/// A task that, like tokio's, goes on when its handle is dropped.
pub struct JoinHandle<T>(Option<smol::Task<T>>);

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let task = self.0.as_mut().expect("only drop takes the task");
        Pin::new(task).poll(cx).map(Ok)
    }
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            task.detach();
        }
    }
}

pub mod task {
    pub use super::JoinHandle;
    pub use smol::future::yield_now;

    pub fn spawn_blocking<T: Send + 'static>(
        job: impl FnOnce() -> T + Send + 'static,
    ) -> super::JoinHandle<T> {
        super::JoinHandle(Some(smol::unblock(job)))
    }
}

pub mod time {
    pub fn sleep(duration: std::time::Duration) -> smol::Timer {
        smol::Timer::after(duration)
    }
}

pub mod net {
    pub use smol::net::TcpStream;

    pub struct TcpListener;

    impl TcpListener {
        pub fn from_std(std: std::net::TcpListener) -> std::io::Result<smol::net::TcpListener> {
            std.try_into()
        }
    }

    pub struct UdpSocket;

    impl UdpSocket {
        pub fn from_std(std: std::net::UdpSocket) -> std::io::Result<smol::net::UdpSocket> {
            std.try_into()
        }
    }
}

include!("../../run.rs");
