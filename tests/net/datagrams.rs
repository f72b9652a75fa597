//! UDP and Unix datagram sockets.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::Arc;

use unstall::io::ReadBuf;
use unstall::net::{UdpSocket, UnixDatagram};

use crate::{LOOPBACK, abstract_name, current_thread, run, would_wait};

async fn udp_pair() -> (UdpSocket, UdpSocket) {
    let sender = UdpSocket::bind(LOOPBACK).await.unwrap();
    let receiver = UdpSocket::bind(LOOPBACK).await.unwrap();
    sender
        .connect(receiver.local_addr().unwrap())
        .await
        .unwrap();
    (sender, receiver)
}

#[test]
fn datagrams_keep_their_bounds_and_sender() {
    run(async {
        let (sender, receiver) = udp_pair().await;
        let from = sender.local_addr().unwrap();
        for datagram in ["first", "", "far too long", "last"] {
            sender.send(datagram.as_bytes()).await.unwrap();
        }
        let mut buf = [0; 8];
        assert_eq!(receiver.peek_sender().await.unwrap(), from);
        assert_eq!(receiver.recv_from(&mut buf).await.unwrap(), (5, from));
        assert_eq!(receiver.recv(&mut buf).await.unwrap(), 0);
        assert_eq!(receiver.recv(&mut buf).await.unwrap(), 8);
        let mut grown = b"the ".to_vec();
        assert_eq!(receiver.recv_buf_from(&mut grown).await.unwrap(), (4, from));
        assert_eq!(grown, b"the last");
    });
}

#[test]
fn each_of_many_waiting_tasks_gets_a_datagram() {
    run(async {
        let (sender, receiver) = udp_pair().await;
        let receive = |socket: Arc<UdpSocket>| {
            unstall::spawn(async move {
                let mut buf = [0];
                socket.recv(&mut buf).await.unwrap();
                buf[0]
            })
        };
        let tasks: Vec<_> = std::iter::repeat_n(Arc::new(receiver), 40)
            .map(receive)
            .collect();
        for number in 0..40 {
            sender.send(&[number]).await.unwrap();
            unstall::task::yield_now().await;
        }
        let mut numbers = futures::future::try_join_all(tasks).await.unwrap();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..40));
    });
}

#[test]
fn a_refused_datagram_wakes_the_receiver_once() {
    current_thread().block_on(async {
        // Connected to itself, it refuses everyone else but keeps its port.
        let (socket, deaf) = udp_pair().await;
        deaf.connect(deaf.local_addr().unwrap()).await.unwrap();
        let receive = poll_fn(|cx| socket.poll_recv(cx, &mut ReadBuf::new(&mut [0])));
        let (received, sent) = unstall::join!(biased; receive, socket.send(b"x"));
        assert_eq!(sent.unwrap(), 1);
        assert_eq!(received.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert!(would_wait(socket.recv(&mut [0])) && would_wait(socket.readable()));
    });
}

#[test]
fn a_full_unix_queue_holds_a_connected_sender() {
    current_thread().block_on(async {
        let (sender, receiver) = UnixDatagram::pair().unwrap();
        let queued = std::iter::from_fn(|| sender.try_send(b"x").ok()).count();
        assert!(would_wait(sender.send(b"x")));
        let drain = async {
            for _ in 0..=queued {
                assert!(receiver.recv_from(&mut [0]).await.unwrap().1.is_unnamed());
            }
        };
        assert_eq!(unstall::join!(sender.send(b"x"), drain).0.unwrap(), 1);
    });
}

#[test]
fn a_unix_sender_is_known_by_its_address() {
    run(async {
        let name = abstract_name("datagram");
        let path = std::env::temp_dir().join(&name[1..]);
        let (by_name, by_path) = (
            UnixDatagram::bind(&name).unwrap(),
            UnixDatagram::bind(&path).unwrap(),
        );
        by_name.send_to(b"x", &path).await.unwrap();
        by_path.send_to(b"x", &path).await.unwrap();
        std::fs::remove_file(&path).unwrap();
        let sender = async || by_path.recv_from(&mut [0]).await.unwrap().1;
        assert_eq!(
            sender().await.as_abstract_name(),
            Some(&name.as_bytes()[1..])
        );
        assert_eq!(sender().await.as_pathname(), Some(&*path));
    });
}

/// Events stop while the queue never runs dry, and must be back when it does.
#[test]
fn a_flooded_socket_hears_of_the_datagram_after_the_flood() {
    current_thread().block_on(async {
        let (sender, receiver) = udp_pair().await;
        for _ in 0..3 {
            for _ in 0..30 {
                sender.send(b"x").await.unwrap();
                unstall::task::yield_now().await;
                receiver.recv(&mut [0]).await.unwrap();
            }
            let mut buf = [0; 8];
            let (received, _) =
                unstall::join!(biased; receiver.recv(&mut buf), sender.send(b"last"));
            assert_eq!(received.unwrap(), 4);
        }
    });
}
