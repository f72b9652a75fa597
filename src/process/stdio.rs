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
///
/// ```
/// use std::process::Stdio;
/// use unstall::io::AsyncWriteExt;
/// use unstall::process::Command;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut child = Command::new("grep")
///     .args(["-q", "needle"])
///     .stdin(Stdio::piped())
///     .spawn()?;
/// let mut stdin = child.stdin.take().unwrap();
/// stdin.write_all(b"hay needle hay\n").await?;
/// drop(stdin);
/// assert!(child.wait().await?.success());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ChildStdin(Pipe);

/// The pipe from a child's standard output.
///
/// It ends when the child, and every process that inherited the pipe from it, has closed it or
/// exited.
///
/// ```
/// use std::process::Stdio;
/// use unstall::io::{AsyncBufReadExt, BufReader};
/// use unstall::process::Command;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut child =
///     Command::new("echo").arg("ready").stdout(Stdio::piped()).spawn()?;
/// let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
/// assert_eq!(lines.next_line().await?.as_deref(), Some("ready"));
/// child.wait().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ChildStdout(Pipe);

/// The pipe from a child's standard error.
///
/// If standard output is piped too, read both at once, as
/// [`Child::wait_with_output`](super::Child::wait_with_output) does.
///
/// ```
/// use std::process::Stdio;
/// use unstall::io::AsyncReadExt;
/// use unstall::process::Command;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut child = Command::new("sh")
///     .args(["-c", "echo oops >&2"])
///     .stderr(Stdio::piped())
///     .spawn()?;
/// let mut text = String::new();
/// child.stderr.take().unwrap().read_to_string(&mut text).await?;
/// assert_eq!(text, "oops\n");
/// child.wait().await?;
/// # Ok(()) }
/// ```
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
