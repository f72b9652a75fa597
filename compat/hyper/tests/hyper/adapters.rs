//! The I/O and timer adapters.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::rt::{self, Read, Timer, Write};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use unstall::Executor;
use unstall::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf, duplex};
use unstall::net::UnixStream;
use unstall::time::Instant;
use unstall_hyper::{UnstallIo, UnstallTimer};

fn run_paused(test: impl Future<Output = ()>) {
    let executor = Executor::builder()
        .current_thread()
        .start_paused(true)
        .build();
    executor.unwrap().block_on(test);
}

struct ReadWith<F>(F);

impl<F: Fn(&mut ReadBuf<'_>)> AsyncRead for ReadWith<F> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        (self.0)(buf);
        Poll::Ready(Ok(()))
    }
}

fn read_into(buf: &mut rt::ReadBuf<'_>, read: impl Fn(&mut ReadBuf<'_>) + Unpin) {
    let mut io = UnstallIo::new(ReadWith(read));
    let cx = &mut Context::from_waker(Waker::noop());
    let outcome = Pin::new(&mut io).poll_read(cx, buf.unfilled());
    assert!(matches!(outcome, Poll::Ready(Ok(()))));
}

#[test]
fn reads_land_in_the_callers_buffer_and_the_rest_is_untouched() {
    let mut memory = [MaybeUninit::new(b'.'); 8];
    let start = memory.as_ptr().addr();
    let mut buf = rt::ReadBuf::uninit(&mut memory);
    for (offset, bytes) in [(0, b"ab"), (2, b"cd")] {
        read_into(&mut buf, |lent| {
            assert_eq!(lent.filled().as_ptr().addr(), start + offset);
            lent.put_slice(bytes);
        });
    }
    assert_eq!(buf.filled(), b"abcd");
    // SAFETY: every byte was initialized above.
    let memory = memory.map(|byte| unsafe { byte.assume_init() });
    assert_eq!(&memory, b"abcd....");
}

#[test]
#[should_panic(expected = "replaced its buffer")]
fn a_reader_cannot_pass_off_uninitialized_memory_by_swapping_buffers() {
    let mut memory = [MaybeUninit::uninit(); 8];
    read_into(&mut rt::ReadBuf::uninit(&mut memory), |lent| {
        *lent = ReadBuf::new(&mut []);
    });
}

#[test]
fn vectored_writes_reach_the_socket_as_one() {
    Executor::new().unwrap().block_on(async {
        let (near, mut far) = UnixStream::pair().unwrap();
        let mut io = UnstallIo::new(near);
        assert!(io.is_write_vectored());
        let parts = [IoSlice::new(b"head "), IoSlice::new(b"body")];
        let written = poll_fn(|cx| Pin::new(&mut io).poll_write_vectored(cx, &parts));
        assert_eq!(written.await.unwrap(), 9);
        poll_fn(|cx| Pin::new(&mut io).poll_shutdown(cx))
            .await
            .unwrap();

        let mut received = String::new();
        far.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "head body");
    });
}

#[test]
fn an_upgraded_connection_has_unstalls_traits() {
    async fn upgrade_and_echo(request: Request<Incoming>) -> hyper::http::Result<Response<String>> {
        unstall::spawn(async {
            let mut io = UnstallIo::new(hyper::upgrade::on(request).await.unwrap());
            let mut received = Vec::new();
            io.read_to_end(&mut received).await.unwrap();
            io.write_all(&received).await.unwrap();
            io.shutdown().await.unwrap();
        });
        Response::builder().status(101).body(String::new())
    }

    run_paused(async {
        let (mut client, server) = duplex(1024);
        let connection = http1::Builder::new()
            .serve_connection(UnstallIo::new(server), service_fn(upgrade_and_echo));
        unstall::spawn(connection.with_upgrades());

        let message = "0123456789".repeat(1000);
        let request = format!("GET / HTTP/1.1\r\nupgrade: echo\r\n\r\n{message}");
        client.write_all(request.as_bytes()).await.unwrap();
        client.shutdown().await.unwrap();
        let mut response = String::new();
        client.read_to_string(&mut response).await.unwrap();
        assert_eq!(response.split_once("\r\n\r\n").unwrap().1, message);
    });
}

#[test]
fn a_silent_client_meets_the_header_timeout_on_the_paused_clock() {
    run_paused(async {
        unstall::time::sleep(Duration::from_secs(3600)).await;
        let (_client, server) = duplex(64);
        let answer = async |_| Response::builder().body(String::new());
        let started = Instant::now();
        let connection = http1::Builder::new()
            .timer(UnstallTimer::new())
            .header_read_timeout(Duration::from_secs(7))
            .serve_connection(UnstallIo::new(server), service_fn(answer));
        assert!(connection.await.unwrap_err().is_timeout());
        assert_eq!(started.elapsed().as_secs(), 7);
    });
}

#[test]
fn reset_moves_our_sleep_in_place_and_replaces_a_foreign_one() {
    struct Never;
    impl rt::Sleep for Never {}
    impl Future for Never {
        type Output = ();
        fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
            Poll::Pending
        }
    }

    run_paused(async {
        let timer = UnstallTimer::new();
        let ours = timer.sleep(Duration::from_secs(1));
        for (mut sleep, in_place) in [(ours, true), (Box::pin(Never), false)] {
            let (started, before) = (timer.now(), &raw const *sleep);
            timer.reset(&mut sleep, started + Duration::from_secs(5));
            assert_eq!(std::ptr::addr_eq(before, &*sleep), in_place);
            sleep.await;
            assert_eq!((timer.now() - started).as_secs(), 5);
        }
    });
}
