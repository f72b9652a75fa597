//! `rt` with no runtime: each task has a thread, and each `await` is a blocking call.

/// Holds nothing, since the kernel does the scheduling.
pub struct Runtime;

/// The number of Ps has no meaning here.
pub fn start(_: harness::Params) -> &'static Runtime {
    &Runtime
}

impl Runtime {
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        pollster::block_on(future)
    }

    pub fn spawn<F: Future<Output: Send> + Send + 'static>(&self, f: F) -> JoinHandle<F::Output> {
        spawn(f)
    }
}

pub fn spawn<F: Future<Output: Send> + Send + 'static>(future: F) -> JoinHandle<F::Output> {
    task::spawn_blocking(|| pollster::block_on(future))
}

/// Awaiting it joins the thread.
pub struct JoinHandle<T>(std::thread::JoinHandle<T>);

impl<T> IntoFuture for JoinHandle<T> {
    type Output = std::thread::Result<T>;
    type IntoFuture = std::future::Ready<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        std::future::ready(self.0.join())
    }
}

pub mod task {
    pub fn spawn_blocking<T: Send + 'static>(
        job: impl FnOnce() -> T + Send + 'static,
    ) -> super::JoinHandle<T> {
        super::JoinHandle(std::thread::spawn(job))
    }
}

pub mod time {
    pub async fn sleep(duration: std::time::Duration) {
        std::thread::sleep(duration);
    }
}

pub mod io {
    use std::io::{Read, Result, Write};

    pub trait AsyncReadExt: Read {
        fn read(&mut self, buffer: &mut [u8]) -> std::future::Ready<Result<usize>> {
            std::future::ready(Read::read(self, buffer))
        }
    }

    pub trait AsyncWriteExt: Write {
        fn write_all(&mut self, bytes: &[u8]) -> std::future::Ready<Result<()>> {
            std::future::ready(Write::write_all(self, bytes))
        }
    }

    impl AsyncReadExt for std::net::TcpStream {}
    impl AsyncWriteExt for std::net::TcpStream {}
}

pub mod net {
    use std::io::Result;
    use std::net::SocketAddr;
    pub use std::net::TcpStream;

    pub struct TcpListener(std::net::TcpListener);

    impl TcpListener {
        pub fn from_std(listener: std::net::TcpListener) -> Result<Self> {
            listener.set_nonblocking(false).map(|()| Self(listener))
        }

        pub async fn accept(&self) -> Result<(TcpStream, SocketAddr)> {
            self.0.accept()
        }
    }

    pub struct UdpSocket(std::net::UdpSocket);

    impl UdpSocket {
        pub fn from_std(socket: std::net::UdpSocket) -> Result<Self> {
            socket.set_nonblocking(false).map(|()| Self(socket))
        }

        pub async fn recv_from(&self, buffer: &mut [u8]) -> Result<(usize, SocketAddr)> {
            self.0.recv_from(buffer)
        }

        pub async fn send_to(&self, bytes: &[u8], peer: SocketAddr) -> Result<usize> {
            self.0.send_to(bytes, peer)
        }
    }
}

include!("../../run.rs");
