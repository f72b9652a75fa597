//! tonic: streaming calls. The service is written out as tonic's generator would write
//! it, over a codec of plain numbers, so that the build needs no `protoc`.

use std::convert::Infallible;
use std::task::{Context, Poll};

use bytes::{Buf, BufMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::{mpsc, oneshot};
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::{NamedService, StreamingService};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status, Streaming};

use crate::support::listen;

struct Numbers;

impl Codec for Numbers {
    type Encode = u64;
    type Decode = u64;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Numbers {
    type Item = u64;
    type Error = Status;

    fn encode(&mut self, number: u64, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_u64(number);
        Ok(())
    }
}

impl Decoder for Numbers {
    type Item = u64;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<u64>, Status> {
        Ok(Some(buffer.get_u64()))
    }
}

/// Answers each number with the sum so far, and fails when that overflows.
#[derive(Clone)]
struct Adder;

impl NamedService for Adder {
    const NAME: &str = "test.Adder";
}

struct RunningSum;

impl StreamingService<u64> for RunningSum {
    type Response = u64;
    type ResponseStream = BoxStream<'static, Result<u64, Status>>;
    type Future = BoxFuture<Response<Self::ResponseStream>, Status>;

    fn call(&mut self, request: Request<Streaming<u64>>) -> Self::Future {
        let (sums, answers) = mpsc::channel(4);
        tokio::spawn(async move {
            let (mut numbers, mut sum) = (request.into_inner(), Some(0u64));
            while let Ok(Some(number)) = numbers.message().await {
                sum = sum.and_then(|sum| sum.checked_add(number));
                let answer = sum.ok_or_else(|| Status::out_of_range("overflow"));
                if sums.send(answer).await.is_err() {
                    break;
                }
            }
        });
        Box::pin(async { Ok(Response::new(ReceiverStream::new(answers).boxed())) })
    }
}

impl Service<http::Request<Body>> for Adder {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let mut grpc = tonic::server::Grpc::new(Numbers);
        Box::pin(async move { Ok(grpc.streaming(RunningSum, request).await) })
    }
}

async fn running_sum(channel: &Channel, numbers: BoxStream<'static, u64>) -> Streaming<u64> {
    let mut client = tonic::client::Grpc::new(channel.clone());
    client.ready().await.unwrap();
    let path = http::uri::PathAndQuery::from_static("/test.Adder/RunningSum");
    let response = client.streaming(Request::new(numbers), path, Numbers).await;
    response.unwrap().into_inner()
}

/// Runs `calls` against a new server, which must then shut down gracefully.
async fn with_server(calls: impl AsyncFnOnce(Channel)) {
    let (listener, address) = listen().await;
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let (stop, stopped) = oneshot::channel();
    let router = Server::builder().add_service(Adder);
    let server = router.serve_with_incoming_shutdown(incoming, async { stopped.await.unwrap() });
    let server = tokio::spawn(server);

    let endpoint = Channel::from_shared(format!("http://{address}")).unwrap();
    calls(endpoint.connect().await.unwrap()).await;
    stop.send(()).unwrap();
    server.await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn long_streams_share_one_connection() {
    with_server(async |channel| {
        let calls = (1..=8).map(async |step| {
            let sums = running_sum(&channel, stream::repeat(step).take(1000).boxed()).await;
            let sums: Vec<_> = sums.try_collect().await.unwrap();
            assert!(sums.into_iter().eq((1..=1000).map(|n| n * step)));
        });
        futures_util::future::join_all(calls).await;
    })
    .await;
}

#[tokio::test]
async fn a_two_way_stream_runs_in_lockstep_and_ends_with_a_status() {
    with_server(async |channel| {
        let (numbers, to_send) = mpsc::channel(1);
        let mut sums = running_sum(&channel, ReceiverStream::new(to_send).boxed()).await;
        for n in 1..=100 {
            numbers.send(n).await.unwrap();
            assert_eq!(sums.message().await.unwrap(), Some(n * (n + 1) / 2));
        }
        numbers.send(u64::MAX).await.unwrap();
        assert_eq!(sums.message().await.unwrap_err().code(), Code::OutOfRange);
    })
    .await;
}
