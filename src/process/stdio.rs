//! The parent's ends of the pipes to a child.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::pin::Pin;
use std::process::{self, Stdio};
use std::task::{Context, Poll};

use crate::evented::{Evented, Interest, set_nonblocking};
use crate::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The pipe to a child's standard input. Dropping it or shutting it down ends that input.
///
/// After a shutdown, writes and conversions fail with `BrokenPipe`, and borrowing the descriptor
/// panics.
#[derive(Debug)]
pub struct ChildStdin(Pipe);

/// The pipe from a child's standard output.
#[derive(Debug)]
pub struct ChildStdout(Pipe);

/// The pipe from a child's standard error.
#[derive(Debug)]
pub struct ChildStderr(Pipe);

/// Empty after a shutdown, which only standard input can have.
#[derive(Debug)]
struct Pipe(Option<Evented<File>>);

const SHUT_DOWN: &str = "child stdin has been shut down";

fn shut_down() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, SHUT_DOWN)
}

impl Pipe {
    #[track_caller]
    fn new(fd: OwnedFd, interest: Interest) -> io::Result<Self> {
        set_nonblocking(&fd, true)?;
        Ok(Self(Some(Evented::new(fd.into(), interest)?)))
    }

    fn open(&self) -> io::Result<&Evented<File>> {
        self.0.as_ref().ok_or_else(shut_down)
    }

    fn into_blocking(self) -> io::Result<OwnedFd> {
        let file = self.0.ok_or_else(shut_down)?.into_inner();
        set_nonblocking(&file, false)?;
        Ok(file.into())
    }
}

macro_rules! conversions {
    ($name:ident, $interest:ident) => {
        impl $name {
            /// Takes over a pipe of a child that the standard library started, and makes it
            /// non-blocking.
            ///
            /// # Panics
            ///
            /// Panics outside an executor, or in one with I/O disabled.
            #[track_caller]
            pub fn from_std(inner: process::$name) -> io::Result<Self> {
                Pipe::new(inner.into(), Interest::$interest).map(Self)
            }

            /// Gives up the descriptor, in the blocking mode that other programs expect.
            pub fn into_owned_fd(self) -> io::Result<OwnedFd> {
                self.0.into_blocking()
            }
        }

        /// Connects the pipe to another child.
        impl TryInto<Stdio> for $name {
            type Error = io::Error;

            fn try_into(self) -> io::Result<Stdio> {
                self.into_owned_fd().map(Stdio::from)
            }
        }

        impl AsFd for $name {
            #[track_caller]
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.0.0.as_ref().expect(SHUT_DOWN).get_ref().as_fd()
            }
        }

        impl AsRawFd for $name {
            #[track_caller]
            fn as_raw_fd(&self) -> RawFd {
                self.as_fd().as_raw_fd()
            }
        }
    };
}

conversions!(ChildStdin, WRITABLE);
conversions!(ChildStdout, READABLE);
conversions!(ChildStderr, READABLE);

impl AsyncWrite for ChildStdin {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.open()?.poll_write(cx, buf)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.open()?.poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0 = Pipe(None);
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for ChildStdout {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.open()?.poll_read(cx, buf)
    }
}

impl AsyncRead for ChildStderr {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.open()?.poll_read(cx, buf)
    }
}
