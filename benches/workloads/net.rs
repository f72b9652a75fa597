//! Echo servers: at saturation, and at fixed request rates.

#[path = "shared/tcp.rs"]
mod tcp;

use harness::{Load, MESSAGE_BYTES, Params, Target, Workload, metrics};

const BULK_BYTES: usize = 64 << 10;

fn main() {
    let saturated = |workload: Workload, rate| {
        workload
            .metric(rate, &[Target::Tokio(1.0)])
            .metric(metrics::USER_TIME, &[Target::AboveEpoll(2.0)])
    };
    let (small, large) = (
        Load::Echo {
            bytes: MESSAGE_BYTES,
        },
        Load::Echo { bytes: BULK_BYTES },
    );
    let paced = Load::Paced {
        rate: None,
        settle_millis: 160,
    };
    let bulk = |params| rt::run(params, async { tcp::echo_server(BULK_BYTES) });
    harness::main([
        saturated(
            Workload::server("net/echo", small, tcp::small_echo),
            metrics::THROUGHPUT,
        )
        .sizes(&[256], "connections")
        .millis(1500),
        saturated(
            Workload::server("net/churn", Load::Churn, tcp::small_echo),
            metrics::THROUGHPUT,
        )
        .sizes(&[32], "at a time"),
        saturated(
            Workload::server("net/bulk", large, bulk),
            metrics::BANDWIDTH,
        )
        .sizes(&[8], "connections"),
        saturated(
            Workload::server("net/udp", Load::Udp, udp_echo),
            metrics::THROUGHPUT,
        )
        .sizes(&[64], "senders"),
        Workload::server("net/paced", paced, tcp::small_echo)
            .sizes(&[100, 2_000, 20_000], "requests/s")
            .metric(metrics::CPU_TIME, &[Target::Tokio(1.0)]),
    ]);
}

fn udp_echo(params: Params) -> u16 {
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    let port = socket.local_addr().unwrap().port();
    rt::start(params).spawn(async move {
        let socket = rt::net::UdpSocket::from_std(socket).unwrap();
        let mut buffer = [0; 1024];
        loop {
            let (length, peer) = socket.recv_from(&mut buffer).await.unwrap();
            socket.send_to(&buffer[..length], peer).await.unwrap();
        }
    });
    port
}
