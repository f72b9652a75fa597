//! `AsyncFd` and its guards.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use unstall::io::unix::AsyncFd;
use unstall::io::{Interest, Ready};

use crate::{current_thread, would_wait};

fn register(socket: UnixStream) -> AsyncFd<UnixStream> {
    socket.set_nonblocking(true).unwrap();
    // SAFETY: a `UnixStream` keeps its descriptor open.
    unsafe { AsyncFd::register(socket) }.unwrap()
}

#[test]
fn a_guard_clears_only_what_it_is_told_to() {
    current_thread().block_on(async {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(b"x").unwrap();
        let fd = register(ours);
        let mut guard = fd
            .ready(Interest::READABLE | Interest::WRITABLE)
            .await
            .unwrap();
        assert_eq!(guard.ready(), Ready::READABLE | Ready::WRITABLE);
        guard.clear_ready_matching(Ready::WRITABLE);
        assert!(would_wait(fd.writable()) && !would_wait(fd.readable()));

        let mut read = || guard.try_io(|fd| fd.get_ref().read(&mut [0; 8]));
        assert_eq!(read().unwrap().unwrap(), 1);
        assert!(read().is_err());
        assert!(would_wait(fd.readable()));

        drop(theirs);
        fd.readable().await.unwrap().clear_ready();
        assert_eq!(fd.readable().await.unwrap().ready(), Ready::READ_CLOSED);
    });
}

#[test]
fn a_descriptor_can_be_registered_again_once_it_is_out() {
    current_thread().block_on(async {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let fd = register(ours);
        // SAFETY: `fd` keeps the descriptor open.
        let (_, twice) = unsafe { AsyncFd::register(std::os::fd::AsFd::as_fd(&fd)) }
            .unwrap_err()
            .into_parts();
        assert_eq!(twice.kind(), ErrorKind::AlreadyExists);

        let mut fd = register(fd.into_inner());
        theirs.write_all(b"x").unwrap();
        let read = fd.async_io_mut(Interest::READABLE, |socket| socket.read(&mut [0; 8]));
        assert_eq!(read.await.unwrap(), 1);
    });
}
