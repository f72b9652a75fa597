//! Sockets before, beside and after their executor.

use std::io;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::executor::block_on;
use unstall::Executor;
use unstall::io::{AsyncReadExt, AsyncWriteExt};
use unstall::net::{TcpListener, UdpSocket, UnixStream};

use crate::{LOOPBACK, current_thread, tcp_pair};

#[test]
fn a_socket_outside_an_executor_says_so() {
    let panic = catch_unwind(UnixStream::pair).unwrap_err();
    let message = (panic.downcast_ref::<String>().map(String::as_str))
        .or(panic.downcast_ref::<&str>().copied());
    assert!(message.unwrap().contains("there is no reactor running"));
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "blocking socket")]
fn a_blocking_socket_is_caught() {
    let socket = std::net::UdpSocket::bind(LOOPBACK).unwrap();
    current_thread()
        .block_on(async { UdpSocket::from_std(socket) })
        .unwrap();
}

#[test]
fn a_socket_works_under_another_executor() {
    let executor = Executor::builder().procs(1).build().unwrap();
    let (mut writer, mut reader) = executor.block_on(tcp_pair());
    let (read, _) = block_on(futures::future::join(reader.read_u8(), writer.write_u8(7)));
    assert_eq!(read.unwrap(), 7);
}

#[test]
fn shutdown_fails_waiting_and_later_operations() {
    fn expect_shutdown<T>(result: io::Result<T>) {
        assert!(result.err().unwrap().to_string().contains("shutdown"));
    }

    let executor = Executor::builder().procs(2).build().unwrap();
    let handle = executor.handle().clone();
    let listener = executor.block_on(TcpListener::bind(LOOPBACK)).unwrap();
    let (mut stream, _peer) = executor.block_on(tcp_pair());
    let (accepted, ()) = block_on(futures::future::join(listener.accept(), async {
        drop(executor)
    }));
    expect_shutdown(accepted);
    expect_shutdown(block_on(stream.write(b"x")));
    expect_shutdown(stream.try_read(&mut [0]));
    let _inside = handle.enter();
    expect_shutdown(block_on(UdpSocket::bind(LOOPBACK)));
    assert!(stream.into_std().unwrap().peer_addr().is_ok());
}

#[test]
fn a_replaced_waker_may_call_back_into_its_socket() {
    struct Meddler(Arc<UnixStream>);

    impl Wake for Meddler {
        fn wake(self: Arc<Self>) {}
    }

    impl Drop for Meddler {
        fn drop(&mut self) {
            assert!(crate::would_wait(self.0.readable()));
        }
    }

    current_thread().block_on(async {
        let (socket, _peer) = UnixStream::pair().unwrap();
        let socket = Arc::new(socket);
        let poll = |waker: &Waker| socket.poll_read_ready(&mut Context::from_waker(waker));
        assert!(poll(&Arc::new(Meddler(socket.clone())).into()).is_pending());
        assert!(poll(Waker::noop()).is_pending());
        assert_eq!(Arc::strong_count(&socket), 1);
    });
}
