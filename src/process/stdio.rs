//! The parent's ends of the pipes to a child.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::process::{self, Stdio};

use crate::evented::{Evented, Interest, async_write, set_nonblocking};
use crate::io::traits::forward;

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

    fn close(&mut self) -> io::Result<()> {
        self.0 = None;
        Ok(())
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

async_write!(ChildStdin, |this| this.0.open()?, this.0.close());
forward!(AsyncRead, [] ChildStdout, |this| this.0.open()?);
forward!(AsyncRead, [] ChildStderr, |this| this.0.open()?);
