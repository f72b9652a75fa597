//! axum: WebSockets, graceful shutdown, and handlers that block.

use std::sync::{Arc, Barrier};

use axum::Router;
use axum::extract::State;
use axum::extract::ws::{self, WebSocket, WebSocketUpgrade};
use axum::routing::{any, get};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, broadcast, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_tungstenite::connect_async;
use tokio_tungstenite::tungstenite::Message;

use crate::support::{get_text, http_client, listen, payload, serve};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn websocket_echoes_large_frames_in_both_directions_at_once() {
    async fn echo(mut socket: WebSocket) {
        while let Some(Ok(message)) = socket.recv().await {
            if let ws::Message::Binary(_) = message {
                socket.send(message).await.unwrap();
            }
        }
    }
    let upgrade = async |request: WebSocketUpgrade| request.on_upgrade(echo);
    let address = serve(Router::new().route("/", any(upgrade))).await;

    let (socket, _) = connect_async(format!("ws://{address}/")).await.unwrap();
    let (mut sink, mut stream) = socket.split();
    let frame = |n| Message::binary(payload(n, 128 * 1024));
    let writer = tokio::spawn(async move {
        for n in 0..32 {
            sink.send(frame(n)).await.unwrap();
        }
        sink
    });
    for n in 0..32 {
        assert!(
            stream.next().await.unwrap().unwrap() == frame(n),
            "frame {n}"
        );
    }
    writer.await.unwrap().close().await.unwrap();
    assert!(stream.next().await.unwrap().unwrap().is_close());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn websocket_chat_delivers_every_line_to_every_member() {
    const MEMBERS: usize = 8;
    const LINES: usize = 25;
    type Room = broadcast::Sender<ws::Message>;

    let enter = async |request: WebSocketUpgrade, State(room): State<Room>| {
        let mut lines = room.subscribe();
        request.on_upgrade(async move |mut socket| {
            loop {
                tokio::select! {
                    said = socket.recv() => match said {
                        Some(Ok(line)) => drop(room.send(line)),
                        _ => break,
                    },
                    heard = lines.recv() => if socket.send(heard.unwrap()).await.is_err() {
                        break;
                    },
                }
            }
        })
    };
    let room = Room::new(MEMBERS * LINES);
    let address = serve(Router::new().route("/", any(enter)).with_state(room)).await;

    let mut sockets = Vec::new();
    for _ in 0..MEMBERS {
        sockets.push(connect_async(format!("ws://{address}/")).await.unwrap().0);
    }
    let mut members = JoinSet::new();
    for (member, mut socket) in sockets.into_iter().enumerate() {
        members.spawn(async move {
            for line in 0..LINES {
                let line = Message::text(format!("{member} {line}"));
                socket.send(line).await.unwrap();
            }
            let heard = socket.take(MEMBERS * LINES).map(Result::unwrap);
            heard.collect::<Vec<_>>().await
        });
    }
    let transcripts = members.join_all().await;
    assert_eq!(transcripts[0].len(), MEMBERS * LINES);
    assert!(transcripts.iter().all(|heard| *heard == transcripts[0]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn graceful_shutdown_finishes_the_request_in_flight() {
    let (entered, mut has_entered) = mpsc::channel(1);
    let release = Arc::new(Notify::new());
    let gate = release.clone();
    let slow = async move || {
        entered.send(()).await.unwrap();
        gate.notified().await;
        "finished"
    };
    let app = Router::new().route("/slow", get(slow));
    let app = app.route("/fast", get(async || "ok"));
    let (listener, address) = listen().await;
    let (stop, stopped) = oneshot::channel();
    let server =
        axum::serve(listener, app).with_graceful_shutdown(async { stopped.await.unwrap() });
    let server = tokio::spawn(server.into_future());

    let mut idle = TcpStream::connect(address).await.unwrap();
    idle.write_all(b"GET /fast HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(idle.read_u8().await.unwrap(), b'H');
    let url = format!("http://{address}/slow");
    let request = tokio::spawn(async { get_text(&http_client(), url).await });
    has_entered.recv().await.unwrap();
    stop.send(()).unwrap();

    // The server hangs up on idle connections as soon as it starts to shut down.
    idle.read_to_end(&mut Vec::new()).await.unwrap();
    assert!(!server.is_finished());
    release.notify_one();
    assert_eq!(request.await.unwrap(), "finished");
    server.await.unwrap().unwrap();
}

/// This one never ends on tokio, so it also shows that the patch took effect.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn health_check_is_answered_while_more_handlers_than_workers_block() {
    const BLOCKED: usize = 6;
    let (entered, mut has_entered) = mpsc::unbounded_channel();
    let barrier = Arc::new(Barrier::new(BLOCKED + 1));
    let gate = barrier.clone();
    let careless = async move || {
        entered.send(()).unwrap();
        gate.wait();
        "released"
    };
    let app = Router::new().route("/careless", get(careless));
    let address = serve(app.route("/health", get(async || "ok"))).await;

    let client = http_client();
    let mut requests = JoinSet::new();
    for _ in 0..BLOCKED {
        let client = client.clone();
        requests
            .spawn(async move { get_text(&client, format!("http://{address}/careless")).await });
        has_entered.recv().await.unwrap();
    }
    assert_eq!(
        get_text(&client, format!("http://{address}/health")).await,
        "ok"
    );
    barrier.wait();
    assert_eq!(requests.join_all().await, ["released"; BLOCKED]);
}
