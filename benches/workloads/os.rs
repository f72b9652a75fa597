//! Child processes, signals and Unix sockets.

#[path = "shared/laps.rs"]
mod laps;

use harness::{Params, Target, Uses, Workload};
use laps::time_laps;
use rt::io::{AsyncReadExt, AsyncWriteExt};
use rt::net::UnixStream;
use rt::process::Command;
use rt::signal::unix::{SignalKind, signal};

fn main() {
    let workload = |name, run: fn(Params) -> f64, size, what: &str| {
        Workload::new(name, run)
            .sizes(&[size], &format!("{what}s"))
            .uses(Uses::Io)
            .metric(&format!("ns/{what}"), &[Target::Tokio(1.0)])
    };
    harness::main([
        workload("os/child-status", status, 4, "call"),
        workload("os/child-output", output, 4, "call"),
        workload("os/signal", signals, 100, "signal"),
        workload("os/unix-ping-pong", ping_pong, 100, "round trip"),
    ]);
}

fn status(params: Params) -> f64 {
    time_laps!(params, {
        for _ in 0..params.size {
            assert!(Command::new("true").status().await.unwrap().success());
        }
    })
}

fn output(params: Params) -> f64 {
    time_laps!(params, {
        for _ in 0..params.size {
            let output = Command::new("echo").arg("text").output().await.unwrap();
            assert_eq!(output.stdout, b"text\n");
        }
    })
}

fn signals(params: Params) -> f64 {
    time_laps!(params, {
        let mut listener = signal(SignalKind::user_defined1()).unwrap();
        for _ in 0..params.size {
            harness::sys::raise_user_signal();
            listener.recv().await.unwrap();
        }
    })
}

fn ping_pong(params: Params) -> f64 {
    time_laps!(params, {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        rt::spawn(async move {
            let (mut reader, mut writer) = far.split();
            rt::io::copy(&mut reader, &mut writer).await
        });
        let mut message = [0; 64];
        for _ in 0..params.size {
            near.write_all(&message).await.unwrap();
            near.read_exact(&mut message).await.unwrap();
        }
    })
}
