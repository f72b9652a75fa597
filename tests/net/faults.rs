//! The kernel runs out of things, or interrupts us.

use std::fs::File;
use std::io::{self, Write};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction, signal};
use unstall::Executor;
use unstall::io::{AsyncReadExt, AsyncWriteExt};
use unstall::net::unix::pipe;
use unstall::net::{TcpListener, TcpStream, UdpSocket, UnixStream};

use crate::streams::transfer;
use crate::{LOOPBACK, current_thread, tcp_pair};

/// Runs the calling test again, alone in a process, where `test` may change what all threads share.
fn in_own_process(test: impl FnOnce()) {
    const MARK: &str = "NET_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child
        .args(["--exact", thread::current().name().unwrap()])
        .env(MARK, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        report.contains("ok. 1 passed"),
        "{}: {report}",
        output.status
    );
}

fn errno<T>(result: io::Result<T>) -> Option<i32> {
    result.err()?.raw_os_error()
}

/// A listener with one connection in its queue, which has sent the byte 7.
async fn listener_with_client() -> (TcpListener, std::net::TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.write_all(&[7]).unwrap();
    (listener, client)
}

/// Everything that makes a socket fails with `code`, and retrying does not starve other tasks.
async fn expect_no_new_sockets(listener: &TcpListener, code: i32) {
    let other = unstall::spawn(async {});
    for attempt in 0.. {
        assert_eq!(errno(listener.accept().await), Some(code));
        if attempt > 2 && other.is_finished() {
            break;
        }
    }
    let addr = listener.local_addr().unwrap();
    assert_eq!(errno(TcpStream::connect(addr).await), Some(code));
    assert_eq!(errno(TcpListener::bind(LOOPBACK).await), Some(code));
    assert_eq!(errno(UdpSocket::bind(LOOPBACK).await), Some(code));
    assert_eq!(errno(UnixStream::pair()), Some(code));
    assert_eq!(errno(pipe::pipe()), Some(code));
}

async fn expect_the_client(listener: &TcpListener) {
    let (mut stream, _) = listener.accept().await.unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), 7);
}

#[test]
fn running_out_of_descriptors_loses_no_connection() {
    in_own_process(|| {
        current_thread().block_on(async {
            let (listener, _client) = listener_with_client().await;
            setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
            let hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
            expect_no_new_sockets(&listener, libc::EMFILE).await;
            drop(hoard);
            expect_the_client(&listener).await;
        });
    });
}

/// Makes this thread's `epoll_ctl` calls fail as they do at `max_user_watches`.
fn exhaust_epoll_watches() {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_epoll_ctl as u32),
        step(
            libc::BPF_RET,
            0,
            libc::SECCOMP_RET_ERRNO | libc::ENOSPC as u32,
        ),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: the kernel only copies the program.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
            0
        );
    }
}

#[test]
fn running_out_of_epoll_watches_loses_no_connection() {
    let executor = current_thread();
    let (listener, _client) = executor.block_on(listener_with_client());
    thread::scope(|scope| {
        scope.spawn(|| {
            exhaust_epoll_watches();
            executor.block_on(expect_no_new_sockets(&listener, libc::ENOSPC));
        });
    });
    executor.block_on(expect_the_client(&listener));
}

#[test]
fn signals_do_not_disturb_a_transfer() {
    static CAUGHT: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn count(_: libc::c_int) {
        CAUGHT.fetch_add(1, Relaxed);
    }

    in_own_process(|| {
        let no_restart = SigAction::new(
            SigHandler::Handler(count),
            SaFlags::empty(),
            SigSet::empty(),
        );
        // SAFETY: the handler only touches an atomic.
        unsafe { sigaction(Signal::SIGUSR1, &no_restart) }.unwrap();
        let (mut go, idle) = std::os::unix::net::UnixStream::pair().unwrap();
        idle.set_nonblocking(true).unwrap();
        let worker = thread::spawn(|| {
            current_thread().block_on(async {
                // The first signals find the thread in `epoll_wait`.
                UnixStream::from_std(idle).unwrap().read_u8().await.unwrap();
                let (writer, reader) = tcp_pair().await;
                transfer(writer, reader).await;
            });
        });
        let target = std::os::unix::thread::JoinHandleExt::as_pthread_t(&worker);
        let mut started = false;
        while !worker.is_finished() {
            // SAFETY: the thread has not been joined, so its id is valid.
            unsafe { libc::pthread_kill(target, libc::SIGUSR1) };
            if !started && CAUGHT.load(Relaxed) >= 50 {
                go.write_all(&[0]).unwrap();
                started = true;
            }
            thread::sleep(std::time::Duration::from_micros(50));
        }
        worker.join().unwrap();
    });
}

#[test]
fn writing_to_a_closed_socket_raises_no_sigpipe() {
    in_own_process(|| {
        // SAFETY: this installs no handler.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
        current_thread().block_on(async {
            let (mut stream, _) = UnixStream::pair().unwrap();
            assert_eq!(errno(stream.write(b"x").await), Some(libc::EPIPE));
            assert_eq!(
                errno(stream.write_vectored(&[io::IoSlice::new(b"x"); 2]).await),
                Some(libc::EPIPE)
            );
        });
    });
}

fn table_size() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("FDSize:"));
    size.unwrap().trim().parse().unwrap()
}

/// The gaps come from the kernel doubling the descriptor table, so that must never happen.
#[test]
fn field_13_a_burst_of_connections_finds_the_descriptor_table_grown() {
    in_own_process(|| {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).unwrap().1.min(4096);
        setrlimit(Resource::RLIMIT_NOFILE, limit / 4, limit).unwrap();
        assert!(table_size() < limit / 4);
        let executor = Executor::builder().procs(2).build().unwrap();
        assert!(table_size() >= limit / 4);

        setrlimit(Resource::RLIMIT_NOFILE, limit, limit).unwrap();
        let listener = executor.block_on(TcpListener::bind(LOOPBACK)).unwrap();
        let grown = table_size();
        assert!(grown >= limit);
        executor.block_on(async {
            let mut open = Vec::new();
            for _ in 0..(limit / 2 - 32).min(2000) {
                let client = TcpStream::connect(listener.local_addr().unwrap())
                    .await
                    .unwrap();
                client.set_zero_linger().unwrap();
                open.push((client, listener.accept().await.unwrap()));
            }
        });
        assert_eq!(table_size(), grown);
    });
}

#[test]
fn a_forked_child_grows_a_descriptor_table_of_its_own() {
    use nix::sys::wait::{WaitStatus, waitpid};
    use nix::unistd::{ForkResult, fork};

    in_own_process(|| {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).unwrap().1.min(4096);
        setrlimit(Resource::RLIMIT_NOFILE, limit, limit).unwrap();
        let grows = || {
            let listener = current_thread().block_on(TcpListener::bind(LOOPBACK));
            listener.is_ok() && table_size() >= limit
        };
        assert!(grows());
        // SAFETY: the only other thread is the harness's, which waits for this one.
        match unsafe { fork() }.unwrap() {
            // SAFETY: it has no precondition.
            ForkResult::Child => unsafe { libc::_exit((!grows()).into()) },
            ForkResult::Parent { child } => {
                assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
            }
        }
    });
}
