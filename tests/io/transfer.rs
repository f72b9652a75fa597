//! Copying, pipes in memory, and split streams.

use std::cell::Cell;
use std::io::ErrorKind;
use std::marker::PhantomPinned;
use std::pin::Pin;
use std::task::{Context, Poll};

use fastrand::Rng;
use unstall::io::{self, *};
use unstall::{Executor, join, select};

use crate::support::{Moody, poll_once, random_bytes, run};

#[test]
fn copy_loses_nothing_as_its_buffer_grows_and_shrinks() {
    run(async {
        let rng = &mut Rng::with_seed(1);
        let data = random_bytes(rng, 1 << 20);
        let (bulk, trickle, bulk_again) =
            (&data[..400_000], &data[400_000..401_000], &data[401_000..]);
        let mut source = bulk.chain(Moody(trickle, rng.fork())).chain(bulk_again);
        let mut target = BufWriter::new(Moody(Vec::new(), rng.fork()));
        assert_eq!(io::copy(&mut source, &mut target).await.unwrap(), 1 << 20);
        assert!(target.get_ref().0 == data);
    });
}

#[test]
fn an_endless_copy_yields() {
    run(async {
        let (mut source, mut target) = (repeat(1), sink());
        select! {
            biased;
            _ = async { loop { copy_buf(&mut &b"x"[..], &mut Vec::new()).await.unwrap(); } } => unreachable!(),
            _ = io::copy(&mut source, &mut target) => unreachable!(),
            () = unstall::task::yield_now() => {}
        }
    });
}

#[test]
fn a_relay_flushes_while_it_waits_and_passes_on_a_half_close() {
    run(async {
        let ((mut client, mut near), (far, mut server)) = (duplex(3), duplex(3));
        let mut far = BufWriter::new(far);
        let conversation = async {
            client.write_u32(7).await.unwrap();
            assert_eq!(server.read_u32().await.unwrap(), 7);
            client.shutdown().await.unwrap();
            assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
            server.write_u16(8).await.unwrap();
            assert_eq!(client.read_u16().await.unwrap(), 8);
            drop(server);
        };
        let (counts, ()) = join!(copy_bidirectional(&mut near, &mut far), conversation);
        assert_eq!(counts.unwrap(), (4, 2));
    });
}

#[test]
fn duplex_carries_every_byte_between_threads() {
    let data = random_bytes(&mut Rng::with_seed(2), 100_000);
    let (mut near, far) = duplex(61);
    let executor = Executor::builder().procs(2).build().unwrap();
    let (mut reader, mut writer) = split(far);
    let echo = executor.spawn(async move {
        io::copy(&mut reader, &mut writer).await.unwrap();
        reader.unsplit(writer).shutdown().await
    });
    executor.block_on(async {
        let (mut reader, mut writer) = split(&mut near);
        let mut echoed = Vec::new();
        let send = async {
            writer.write_all(&data).await?;
            writer.shutdown().await
        };
        unstall::try_join!(send, reader.read_to_end(&mut echoed)).unwrap();
        assert!(echoed == data);
        echo.await.unwrap().unwrap();
    });
}

#[test]
fn dropping_one_end_of_a_duplex_fails_a_waiting_write() {
    run(async {
        let (mut near, mut far) = duplex(2);
        far.write_u8(9).await.unwrap();
        let (written, ()) = join!(biased; near.write_all(b"abc"), async { drop(far) });
        assert_eq!(written.unwrap_err().kind(), ErrorKind::BrokenPipe);
        assert_eq!(near.read_u8().await.unwrap(), 9);
    });
}

#[test]
fn field_18_dropping_a_duplex_wakes_its_writer_though_its_readers_waker_panics() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    use std::task::{Wake, Waker};

    struct Touchy(AtomicBool);
    impl Wake for Touchy {
        fn wake(self: Arc<Self>) {
            assert!(!self.0.swap(true, SeqCst), "a waker panicked on purpose");
        }
    }

    let [reader, writer] = [true, false].map(|panics| Arc::new(Touchy(panics.into())));
    let wakers = [reader.into(), Waker::from(writer.clone())];
    let [mut reading, mut writing] = wakers.each_ref().map(Context::from_waker);
    let (mut near, far) = duplex(1);
    let read = Pin::new(&mut near).poll_read(&mut reading, &mut ReadBuf::new(&mut [0]));
    assert!(read.is_pending());
    let mut write = || Pin::new(&mut near).poll_write(&mut writing, b"a");
    assert!(write().is_ready() && write().is_pending());
    assert!(std::panic::catch_unwind(|| drop(far)).is_err());
    assert!(writer.0.load(SeqCst));
}

/// That `unsplit` refuses a bare `!Unpin` stream is a `compile_fail` example in its docs.
#[test]
fn field_17_a_split_stream_that_is_not_unpin_never_moves() {
    #[derive(Default)]
    struct Anchored(Cell<Option<usize>>, PhantomPinned);

    impl Anchored {
        fn check_address(&self) {
            let here = std::ptr::from_ref(self).addr();
            assert_eq!(self.0.replace(Some(here)).unwrap_or(here), here);
        }
    }

    impl AsyncRead for Anchored {
        fn poll_read(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
            _: &mut ReadBuf<'_>,
        ) -> Poll<Result<()>> {
            self.check_address();
            Poll::Ready(Ok(()))
        }
    }

    impl Drop for Anchored {
        fn drop(&mut self) {
            self.check_address();
        }
    }

    let stream = || io::join(Anchored::default(), sink());
    let (mut reader, writer) = split(stream());
    assert!(poll_once(reader.read(&mut [0])).is_ready());
    drop(Box::new((reader, writer)));

    let (mut reader, writer) = split(Box::pin(stream()));
    assert!(poll_once(reader.read(&mut [0])).is_ready());
    assert!(poll_once(reader.unsplit(writer).read(&mut [0])).is_ready());
}
