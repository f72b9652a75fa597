//! The redis crate against a real Redis.

use futures_util::StreamExt;
use redis::aio::MultiplexedConnection;
use redis::{AsyncCommands, AsyncConnectionConfig, Client};
use tokio::task::JoinSet;

use crate::support::{payload, server_url};

fn client() -> Client {
    Client::open(server_url("PATCHED_REDIS_URL")).unwrap()
}

async fn connect() -> MultiplexedConnection {
    // The default limits are about a second, which a loaded machine can exceed.
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    let connection = client()
        .get_multiplexed_async_connection_with_config(&config)
        .await;
    connection.unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_share_one_multiplexed_connection() {
    let mut connection = connect().await;
    let () = connection.del("counter").await.unwrap();
    let mut tasks = JoinSet::new();
    for _ in 0..20 {
        let mut connection = connection.clone();
        tasks.spawn(async move {
            let mut seen = Vec::<u32>::new();
            for _ in 0..50 {
                seen.push(connection.incr("counter", 1).await.unwrap());
            }
            seen
        });
    }
    let mut seen = tasks.join_all().await.concat();
    seen.sort_unstable();
    assert!(seen.into_iter().eq(1..=1000));

    let value = payload(0, 2 << 20);
    let mut pipeline = redis::pipe();
    pipeline.atomic().set("large", &value).ignore().get("large");
    let (read,): (Vec<u8>,) = pipeline.query_async(&mut connection).await.unwrap();
    assert!(read == value);
}

#[tokio::test]
async fn a_subscriber_hears_every_message_in_order() {
    let mut subscriber = client().get_async_pubsub().await.unwrap();
    subscriber.subscribe("events").await.unwrap();
    let mut publisher = connect().await;
    let publish = async {
        for n in 0..200 {
            let listeners: u32 = publisher.publish("events", n).await.unwrap();
            assert_eq!(listeners, 1);
        }
    };
    let messages = subscriber.on_message().take(200);
    let heard = messages.map(|message| message.get_payload::<u32>().unwrap());
    let ((), heard) = tokio::join!(publish, heard.collect::<Vec<_>>());
    assert!(heard.into_iter().eq(0..200));
}
