//! An echo server and its clients, under a seccomp filter that allows everything.
//!
//! Usage: server inherited|late WORKERS healthy|stalled. No workers means a current-thread runtime.

use std::io::IoSlice;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket, UnixStream};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let [program, filter, workers, health] = &arguments[..] else {
        panic!("usage: server inherited|late WORKERS healthy|stalled");
    };
    if filter == "inherited" {
        install_filter();
        let error = Command::new(program).args(["none", workers, health]).exec();
        panic!("{error}");
    }
    let mut builder = Builder::new_current_thread();
    if let workers @ 1.. = workers.parse().unwrap() {
        builder = Builder::new_multi_thread();
        builder.worker_threads(workers);
    }
    let runtime = builder.enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    if filter == "late" {
        // Threads that are still starting make calls that are no part of serving.
        std::thread::sleep(Duration::from_millis(200));
        install_filter();
    }
    runtime.spawn(async { signal(SignalKind::hangup()).unwrap().recv().await });
    let served = runtime.spawn(serve(listener, health == "stalled"));
    runtime.block_on(served).unwrap();
}

fn install_filter() {
    let mut allow = libc::sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: libc::SECCOMP_RET_ALLOW,
    };
    let program = libc::sock_fprog {
        len: 1,
        filter: &mut allow,
    };
    let (mode, all_threads) = (
        libc::SECCOMP_SET_MODE_FILTER,
        libc::SECCOMP_FILTER_FLAG_TSYNC,
    );
    // SAFETY: the kernel only reads `program` and its one instruction.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::syscall(libc::SYS_seccomp, mode, all_threads, &program),
            0
        );
    }
}

async fn serve(listener: TcpListener, stall: bool) {
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            tokio::spawn(echo(listener.accept().await.unwrap().0));
        }
    });
    for _ in 0..10 {
        ask(TcpStream::connect(address).await.unwrap()).await;
        let (near, far) = UnixStream::pair().unwrap();
        tokio::spawn(echo(far));
        ask(near).await;

        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        socket
            .send_to(b"ping", socket.local_addr().unwrap())
            .await
            .unwrap();
        socket.recv_from(&mut [0; 4]).await.unwrap();
        if stall {
            tokio::spawn(async { block(Duration::from_millis(30)) });
        }
        sleep(Duration::from_millis(10)).await;
    }
}

/// Waits on a futex, so that `nanosleep` shows up only if the runtime calls it.
fn block(time: Duration) {
    let (_sender, never) = std::sync::mpsc::channel::<()>();
    never.recv_timeout(time).unwrap_err();
}

async fn echo(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut buffer = [0; 4096];
    while let length @ 1.. = stream.read(&mut buffer).await.unwrap() {
        stream.write_all(&buffer[..length]).await.unwrap();
    }
}

async fn ask(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    for size in [10, 3000] {
        let part = vec![7; size];
        let sent = stream.write_vectored(&[IoSlice::new(&part); 2]).await;
        let mut reply = vec![0; sent.unwrap()];
        let answered = timeout(Duration::from_secs(60), stream.read_exact(&mut reply));
        answered.await.unwrap().unwrap();
    }
}
