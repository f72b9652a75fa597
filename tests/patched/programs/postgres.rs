//! sqlx and tokio-postgres against a real PostgreSQL.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{SinkExt, TryStreamExt};
use sqlx::PgPool;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::task::JoinSet;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, NoTls};

use crate::support::server_url;

fn url() -> String {
    server_url("PATCHED_POSTGRES_URL")
}

async fn pool(connections: u32) -> PgPool {
    let options = PgPoolOptions::new().max_connections(connections);
    options.connect(&url()).await.unwrap()
}

async fn client() -> Client {
    let (client, connection) = tokio_postgres::connect(&url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sqlx_tasks_share_a_small_pool_and_dropped_transactions_roll_back() {
    let pool = pool(3).await;
    let setup = "DROP TABLE IF EXISTS ledger; CREATE TABLE ledger (amount int)";
    sqlx::raw_sql(setup).execute(&pool).await.unwrap();

    let mut tasks = JoinSet::new();
    for amount in 0..60 {
        let pool = pool.clone();
        tasks.spawn(async move {
            let mut transaction = pool.begin().await.unwrap();
            let insert = sqlx::query("INSERT INTO ledger VALUES ($1)").bind(amount);
            insert.execute(&mut *transaction).await.unwrap();
            if amount % 2 == 0 {
                transaction.commit().await.unwrap();
            }
        });
    }
    tasks.join_all().await;

    let rows = sqlx::query_scalar::<_, i32>("SELECT amount FROM ledger ORDER BY 1").fetch(&pool);
    let amounts: Vec<i32> = rows.try_collect().await.unwrap();
    assert_eq!(amounts, Vec::from_iter((0..60).step_by(2)));
    pool.close().await;
}

#[tokio::test]
async fn sqlx_gives_up_waiting_for_a_connection_and_later_hears_a_notification() {
    let pool = pool(2).await;
    let mut listener = PgListener::connect_with(&pool).await.unwrap();
    listener.listen("news").await.unwrap();

    let last = pool.acquire().await.unwrap();
    let starved = tokio::time::timeout(Duration::from_millis(10), pool.acquire());
    assert!(starved.await.is_err());
    drop(last);

    sqlx::raw_sql("NOTIFY news, 'hello'")
        .execute(&pool)
        .await
        .unwrap();
    assert_eq!(listener.recv().await.unwrap().payload(), "hello");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tokio_postgres_pipelines_queries_and_copies_both_ways() {
    let client = client().await;
    let double = client.prepare("SELECT $1::int * 2").await.unwrap();
    let queries = (0..200).map(async |n: i32| client.query_one(&double, &[&n]).await);
    let rows = try_join_all(queries).await.unwrap();
    let doubles = rows.iter().map(|row| row.get::<_, i32>(0));
    assert!(doubles.eq((0..400).step_by(2)));

    client
        .batch_execute("CREATE TEMP TABLE bulk (n int)")
        .await
        .unwrap();
    let text: String = (0..20_000).map(|n| format!("{n}\n")).collect();
    let mut sink = pin!(client.copy_in("COPY bulk FROM STDIN").await.unwrap());
    sink.send(Bytes::from(text.clone())).await.unwrap();
    assert_eq!(sink.finish().await.unwrap(), 20_000);
    let copied = client.copy_out("COPY (SELECT n FROM bulk ORDER BY n) TO STDOUT");
    let copied: Vec<Bytes> = copied.await.unwrap().try_collect().await.unwrap();
    assert!(copied.concat() == text.as_bytes());
}

#[tokio::test]
async fn tokio_postgres_cancels_a_running_query() {
    let client = client().await;
    let token = client.cancel_token();
    let mut query = pin!(client.batch_execute("SELECT pg_sleep(600)"));
    // The server ignores a cancellation that overtakes its query.
    let mut ticks = tokio::time::interval(Duration::from_millis(20));
    let error = loop {
        tokio::select! {
            outcome = &mut query => break outcome.unwrap_err(),
            _ = ticks.tick() => token.cancel_query(NoTls).await.unwrap(),
        }
    };
    assert_eq!(error.code(), Some(&SqlState::QUERY_CANCELED));
}
