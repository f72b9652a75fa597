//! Byte streams: whole transfers, awkward peers, and short reads that have not drained anything.

use std::io::{ErrorKind, IoSlice, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use nix::fcntl::OFlag;
use nix::sys::socket::{ControlMessage, MsgFlags, recv, send, sendmsg};
use unstall::compat::Compat;
use unstall::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use unstall::net::unix::pipe;
use unstall::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream, lookup_host};

use crate::{LOOPBACK, abstract_name, current_thread, run, tcp_pair, would_wait};

/// Sends more than any kernel buffer holds, in pieces of random size, and checks every byte.
pub async fn transfer(
    mut writer: impl AsyncWrite + Unpin + Send + 'static,
    mut reader: impl AsyncRead + Unpin,
) {
    let mut random = fastrand::Rng::with_seed(7);
    let mut data = vec![0; 8 << 20];
    random.fill(&mut data);
    let (sent, mut sizes) = (data.clone(), random.fork());
    let sending = unstall::spawn(async move {
        let mut rest = &sent[..];
        while !rest.is_empty() {
            let piece = &rest[..sizes.usize(1..300_000).min(rest.len())];
            let slices: Vec<_> = piece
                .chunks(sizes.usize(1..=piece.len()))
                .map(IoSlice::new)
                .collect();
            rest = &rest[writer.write_vectored(&slices).await.unwrap()..];
        }
        writer.shutdown().await.unwrap();
    });
    let (mut rest, mut buf) = (&data[..], vec![0; 100_000]);
    while !rest.is_empty() {
        let len = reader
            .read(&mut buf[..random.usize(1..100_000)])
            .await
            .unwrap();
        assert!(len > 0 && buf[..len] == rest[..len]);
        rest = &rest[len..];
    }
    assert_eq!(reader.read(&mut buf).await.unwrap(), 0);
    sending.await.unwrap();
}

#[test]
fn every_kind_of_stream_carries_every_byte() {
    run(async {
        let (a, b) = tcp_pair().await;
        let ((a_in, a_out), (b_in, b_out)) = (a.into_split(), b.into_split());
        unstall::join!(transfer(a_out, b_in), transfer(b_out, a_in));
        let name = abstract_name("transfer");
        let listener = UnixListener::bind(&name).unwrap();
        let writer = UnixStream::connect(&name).await.unwrap();
        transfer(writer, listener.accept().await.unwrap().0).await;
        let (writer, reader) = pipe::pipe().unwrap();
        transfer(writer, reader).await;
    });
}

#[test]
fn a_vectored_write_keeps_its_order_whether_or_not_it_is_gathered() {
    run(async {
        let (mut stream, mut peer) = tcp_pair().await;
        for len in [3, 2047, 2048, 2049] {
            let sent = Vec::from_iter((0..len).map(|index| (index % 251) as u8));
            let slices = [&sent[..1], &[], &sent[1..2], &sent[2..]].map(IoSlice::new);
            assert_eq!(stream.write_vectored(&slices).await.unwrap(), len);
            let mut received = vec![0; len];
            peer.read_exact(&mut received).await.unwrap();
            assert_eq!(received, sent);
        }
    });
}

#[test]
fn more_slices_than_the_kernel_takes_are_a_short_write() {
    run(async {
        let (mut stream, _peer) = tcp_pair().await;
        assert_eq!(
            stream
                .write_vectored(&[IoSlice::new(b"x"); 2000])
                .await
                .unwrap(),
            1024
        );
    });
}

#[test]
fn a_vectored_read_fills_each_slice_in_turn() {
    run(async {
        let (reader, writer) = UnixStream::pair().unwrap();
        writer.try_write(b"abc").unwrap();
        reader.readable().await.unwrap();
        let (mut first, mut second) = ([0; 2], [0; 2]);
        let len = reader.try_read_vectored(
            &mut [&mut first[..], &mut second[..]].map(std::io::IoSliceMut::new),
        );
        assert_eq!((len.unwrap(), &first, &second), (3, b"ab", b"c\0"));
    });
}

#[test]
fn a_peer_that_half_closes_still_gets_its_answer() {
    run(async {
        let (mut client, mut server) = tcp_pair().await;
        client.write_all(b"question").await.unwrap();
        client.shutdown().await.unwrap();
        let mut text = String::new();
        server.read_to_string(&mut text).await.unwrap();
        let ready = server
            .ready(Interest::READABLE | Interest::WRITABLE)
            .await
            .unwrap();
        assert!(ready.is_read_closed() && !ready.is_write_closed());
        server.write_all(b" answer").await.unwrap();
        drop(server);
        client.read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "question answer");
    });
}

/// Writes until the kernel takes no more, and returns how much it took.
async fn fill(stream: &TcpStream) -> usize {
    stream.writable().await.unwrap();
    std::iter::from_fn(|| stream.try_write(&[0; 1 << 16]).ok()).sum()
}

#[test]
fn a_peer_that_stops_reading_holds_the_writer_until_it_resumes() {
    current_thread().block_on(async {
        let (mut writer, reader) = tcp_pair().await;
        let queued = fill(&writer).await as u64;
        assert!(would_wait(writer.write(b"x")));
        let (mut backlog, mut sink) = (reader.take(queued + 1), unstall::io::sink());
        let (written, read) = unstall::join!(
            writer.write(b"x"),
            unstall::io::copy(&mut backlog, &mut sink)
        );
        assert_eq!((written.unwrap(), read.unwrap()), (1, queued + 1));
    });
}

#[test]
fn a_reset_wakes_both_directions() {
    current_thread().block_on(async {
        let (mut ours, theirs) = tcp_pair().await;
        fill(&ours).await;
        theirs.set_zero_linger().unwrap();
        let (mut reader, mut writer) = ours.split();
        let (mut buf, more) = ([0], vec![0; 16 << 20]);
        let (read, written, ()) = unstall::join!(biased; reader.read(&mut buf), writer.write_all(&more), async { drop(theirs) });
        // The first to ask collects the error, and the other finds the stream closed.
        match (read.map_err(|error| error.kind()), written.unwrap_err().kind()) {
            (Err(ErrorKind::ConnectionReset), ErrorKind::BrokenPipe) | (Ok(0), ErrorKind::ConnectionReset) => {}
            other => panic!("{other:?}"),
        }
        writer.shutdown().await.unwrap();
    });
}

/// Everything has been sent and its events dispatched, so no further event will come to help.
async fn expect_two_short_reads(mut reader: impl AsyncRead + Unpin) {
    let mut buf = [0; 64];
    for expected in [b"one", b"two"] {
        let len = reader.read(&mut buf).await.unwrap();
        assert_eq!(&buf[..len], expected);
    }
}

#[test]
fn a_read_that_stops_at_urgent_data_is_not_the_last() {
    current_thread().block_on(async {
        let (reader, writer) = tcp_pair().await;
        writer.set_nodelay(true).unwrap();
        send(writer.as_raw_fd(), b"one!", MsgFlags::MSG_OOB).unwrap();
        send(writer.as_raw_fd(), b"two", MsgFlags::empty()).unwrap();
        expect_two_short_reads(reader).await;
    });
}

#[test]
fn a_read_still_stops_at_the_mark_once_the_urgent_byte_is_taken() {
    current_thread().block_on(async {
        let (mut reader, writer) = tcp_pair().await;
        writer.set_nodelay(true).unwrap();
        send(writer.as_raw_fd(), b"one!", MsgFlags::MSG_OOB).unwrap();
        send(writer.as_raw_fd(), b"two", MsgFlags::empty()).unwrap();
        let take = || match recv(reader.as_raw_fd(), &mut [0], MsgFlags::MSG_OOB) {
            // That is how the kernel says that there is none.
            Err(nix::Error::EINVAL) => Err(ErrorKind::WouldBlock.into()),
            taken => Ok(taken?),
        };
        assert_eq!(reader.async_io(Interest::PRIORITY, take).await.unwrap(), 1);
        assert!(would_wait(reader.async_io(Interest::PRIORITY, take)));
        let mut buf = [0; 64];
        assert_eq!(reader.read(&mut buf).await.unwrap(), 3);
        assert!(
            !would_wait(reader.readable()),
            "no event will come for the rest"
        );
        assert_eq!(reader.read(&mut buf).await.unwrap(), 3);
        assert_eq!(&buf[..3], b"two");
    });
}

#[test]
fn a_read_that_stops_at_a_passed_descriptor_is_not_the_last() {
    current_thread().block_on(async {
        let (reader, writer) = UnixStream::pair().unwrap();
        let (fd, data) = (writer.as_raw_fd(), [IoSlice::new(b"one")]);
        sendmsg::<()>(
            fd,
            &data,
            &[ControlMessage::ScmRights(&[fd])],
            MsgFlags::empty(),
            None,
        )
        .unwrap();
        writer.try_write(b"two").unwrap();
        expect_two_short_reads(reader).await;
    });
}

#[test]
fn a_read_of_one_pipe_packet_is_not_the_last() {
    current_thread().block_on(async {
        let (reader, writer) = nix::unistd::pipe2(OFlag::O_DIRECT | OFlag::O_CLOEXEC).unwrap();
        let mut writer = std::fs::File::from(writer);
        writer.write_all(b"one").unwrap();
        writer.write_all(b"two").unwrap();
        expect_two_short_reads(pipe::Receiver::from_owned_fd(reader).unwrap()).await;
    });
}

#[test]
fn a_fifo_waits_again_once_it_has_a_new_writer() {
    let path = std::env::temp_dir().join(&abstract_name("fifo")[1..]);
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    current_thread().block_on(async {
        let options = pipe::OpenOptions::new();
        let mut reader = options.open_receiver(&path).unwrap();
        drop(options.open_sender(&path).unwrap());
        assert_eq!(reader.read(&mut [0]).await.unwrap(), 0);

        let mut writer = options.open_sender(&path).unwrap();
        std::fs::remove_file(&path).unwrap();
        assert_eq!(
            reader.try_read(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
        assert!(
            would_wait(reader.readable()),
            "a stale hang-up would make readers spin"
        );
        writer.write_u8(7).await.unwrap();
        assert_eq!(reader.read_u8().await.unwrap(), 7);
    });
}

#[test]
fn tasks_share_a_listener() {
    run(async {
        let listener = Arc::new(TcpListener::bind(LOOPBACK).await.unwrap());
        let addr = listener.local_addr().unwrap();
        let accept = |listener: Arc<TcpListener>| {
            unstall::spawn(async move { listener.accept().await.unwrap().1 })
        };
        let servers: Vec<_> = std::iter::repeat_n(listener, 50).map(accept).collect();
        let mut clients = Vec::new();
        for _ in &servers {
            clients.push(TcpStream::connect(addr).await.unwrap());
        }
        for server in servers {
            let peer = server.await.unwrap();
            let client = clients
                .iter()
                .position(|client| client.local_addr().unwrap() == peer);
            clients.swap_remove(client.unwrap());
        }
    });
}

#[test]
fn connect_tries_each_address_and_reports_the_last_failure() {
    run(async {
        // Bound, so that nobody else can listen there.
        let deaf = TcpSocket::new_v4().unwrap();
        deaf.bind(LOOPBACK.parse().unwrap()).unwrap();
        let listener = TcpListener::bind(LOOPBACK).await.unwrap();
        let addrs = [deaf.local_addr().unwrap(), listener.local_addr().unwrap()];
        let outcome = async |addrs: &[SocketAddr]| match TcpStream::connect(addrs).await {
            Ok(stream) => Ok(stream.peer_addr().unwrap()),
            Err(error) => Err(error.kind()),
        };
        assert_eq!(outcome(&addrs).await, Ok(addrs[1]));
        assert_eq!(
            outcome(&addrs[..1]).await,
            Err(ErrorKind::ConnectionRefused)
        );
        assert_eq!(outcome(&[]).await, Err(ErrorKind::InvalidInput));
    });
}

#[test]
fn names_resolve_and_malformed_ones_are_refused() {
    run(async {
        let expected = |addr: SocketAddr| addr.ip().is_loopback() && addr.port() == 81;
        assert!(lookup_host("localhost:81").await.unwrap().any(expected));
        assert!(lookup_host(("localhost", 81)).await.unwrap().any(expected));
        assert!(
            lookup_host((String::from("::1"), 81))
                .await
                .unwrap()
                .any(expected)
        );
        assert_eq!(
            lookup_host("localhost").await.err().unwrap().kind(),
            ErrorKind::InvalidInput
        );
    });
}

#[test]
fn unix_peers_have_addresses_and_credentials() {
    run(async {
        let name = abstract_name("listener");
        let listener = UnixListener::bind(&name).unwrap();
        let client = UnixStream::connect(&name).await.unwrap();
        let (server, peer) = listener.accept().await.unwrap();
        assert!(peer.is_unnamed());
        assert_eq!(
            client.peer_addr().unwrap().as_abstract_name(),
            Some(&name.as_bytes()[1..])
        );
        assert_eq!(
            server.peer_cred().unwrap().pid(),
            Some(std::process::id() as i32)
        );
        assert_eq!(
            UnixListener::bind("x".repeat(200)).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    });
}

#[test]
fn an_always_ready_socket_lets_other_tasks_run() {
    current_thread().block_on(async {
        let (mut closed, _) = UnixStream::pair().unwrap();
        closed.readable().await.unwrap();
        let other = unstall::spawn(async {});
        while !other.is_finished() {
            assert_eq!(closed.read(&mut [0]).await.unwrap(), 0);
        }
    });
}

#[test]
fn compat_speaks_the_futures_traits() {
    use futures::{AsyncBufReadExt, AsyncSeekExt, AsyncWriteExt};

    run(async {
        let (writer, reader) = tcp_pair().await;
        let mut writer = Compat::new(writer);
        writer.write_all(b"one\ntwo").await.unwrap();
        writer.close().await.unwrap();
        let (mut reader, mut text) = (
            Compat::new(unstall::io::BufReader::new(reader)),
            String::new(),
        );
        assert_eq!(reader.read_line(&mut text).await.unwrap(), 4);
        futures::AsyncReadExt::read_to_string(&mut reader, &mut text)
            .await
            .unwrap();
        assert_eq!(text, "one\ntwo");

        let mut cursor = Compat::new(std::io::Cursor::new(text));
        for expected in [2, 4] {
            assert_eq!(
                cursor.seek(std::io::SeekFrom::Current(2)).await.unwrap(),
                expected
            );
        }
    });
}
