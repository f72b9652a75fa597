//! Anonymous pipes and FIFOs.
//!
//! Whatever makes a [`Sender`] or a [`Receiver`] panics outside an executor with I/O.
//!
//! [`pipe`] makes both ends, and [`OpenOptions`] opens one end of a FIFO. An end can be given to a
//! child process:
//!
//! ```
//! use unstall::io::AsyncReadExt;
//! use unstall::net::unix::pipe;
//! use unstall::process::Command;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (sender, mut receiver) = pipe::pipe()?;
//! Command::new("echo")
//!     .arg("hi")
//!     .stdout(sender.into_blocking_fd()?)
//!     .spawn()?
//!     .wait()
//!     .await?;
//!
//! let mut text = String::new();
//! receiver.read_to_string(&mut text).await?;
//! assert_eq!(text, "hi\n");
//! # Ok(()) }
//! ```

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::evented::{BlockedBy, Evented, Interest, async_write, set_nonblocking};
use crate::io::traits::forward;
use crate::net::socket::{fd_traits, poll_ready_methods, wait_methods};
use crate::net::stream::{try_read_methods, try_write_methods};
use crate::net::sys;

/// Makes an anonymous pipe.
///
/// The receiver sees the end of the stream only when every copy of the sending end is closed,
/// including one that a `Command` still holds for its child.
#[track_caller]
pub fn pipe() -> io::Result<(Sender, Receiver)> {
    let (reading, writing) = sys::pipe()?;
    Ok((
        Sender::from_owned_fd_unchecked(writing)?,
        Receiver::from_owned_fd_unchecked(reading)?,
    ))
}

/// How to open an end of a FIFO. Opening never waits for the other end.
///
/// ```
/// use unstall::io::{AsyncReadExt, AsyncWriteExt};
/// use unstall::net::unix::pipe;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("fifo");
/// nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU)?;
///
/// // The receiver comes first, since a sender needs one to be there.
/// let mut receiver = pipe::OpenOptions::new().open_receiver(&path)?;
/// let mut sender = pipe::OpenOptions::new().open_sender(&path)?;
/// sender.write_u8(7).await?;
/// assert_eq!(receiver.read_u8().await?, 7);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    read_write: bool,
    unchecked: bool,
}

impl OpenOptions {
    /// Options with everything off.
    pub fn new() -> OpenOptions {
        Self::default()
    }

    /// Opens the FIFO for both reading and writing, as Linux allows. A sender then needs no
    /// reader to be there, and a receiver sees no end of stream between writers.
    pub fn read_write(&mut self, value: bool) -> &mut Self {
        self.read_write = value;
        self
    }

    /// Skips the check that the file is a FIFO.
    pub fn unchecked(&mut self, value: bool) -> &mut Self {
        self.unchecked = value;
        self
    }

    /// Opens the reading end. It fails with `InvalidInput` if the file is no FIFO.
    #[track_caller]
    pub fn open_receiver<P: AsRef<Path>>(&self, path: P) -> io::Result<Receiver> {
        Receiver::from_file_unchecked(self.open(path.as_ref(), Interest::READABLE)?)
    }

    /// Opens the writing end. It fails with `InvalidInput` if the file is no FIFO, and with
    /// `ENXIO` if it has no reader and [`read_write`](Self::read_write) is off.
    #[track_caller]
    pub fn open_sender<P: AsRef<Path>>(&self, path: P) -> io::Result<Sender> {
        Sender::from_file_unchecked(self.open(path.as_ref(), Interest::WRITABLE)?)
    }

    fn open(&self, path: &Path, end: Interest) -> io::Result<File> {
        let file = File::options()
            .read(self.read_write || end.is_readable())
            .write(self.read_write || end.is_writable())
            .custom_flags(OFlag::O_NONBLOCK.bits())
            .open(path)?;
        if !self.unchecked {
            expect_pipe(&file)?;
        }
        Ok(file)
    }
}

fn expect_pipe(file: &File) -> io::Result<()> {
    if file.metadata()?.file_type().is_fifo() {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::InvalidInput, "not a pipe"))
    }
}

/// Checks that `file` is a pipe that can be used as this end, and makes it non-blocking.
fn prepare(file: &File, end: Interest) -> io::Result<()> {
    expect_pipe(file)?;
    let (wanted, name) = if end.is_readable() {
        (OFlag::O_RDONLY, "O_RDONLY")
    } else {
        (OFlag::O_WRONLY, "O_WRONLY")
    };
    let access = OFlag::from_bits_retain(fcntl(file, FcntlArg::F_GETFL)?) & OFlag::O_ACCMODE;
    if access != wanted && access != OFlag::O_RDWR {
        let message = format!("not in {name} or O_RDWR access mode");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    set_nonblocking(file, true)
}

/// The methods of both ends. `$owned` is like `$io`, but takes the `Evented` out.
macro_rules! pipe_end {
    ($name:ident, $interest:ident, |$this:ident| $io:expr, $owned:expr) => {
        impl $name {
            /// Takes over an end of a pipe and makes it non-blocking. It fails with
            /// `InvalidInput` if `file` is no pipe, or is not open in this direction.
            #[track_caller]
            pub fn from_file(file: File) -> io::Result<$name> {
                prepare(&file, Interest::$interest)?;
                Self::from_file_unchecked(file)
            }

            /// Like [`from_file`](Self::from_file), from a descriptor.
            #[track_caller]
            pub fn from_owned_fd(owned_fd: OwnedFd) -> io::Result<$name> {
                Self::from_file(owned_fd.into())
            }

            /// Takes over `file` as it is. If it is in blocking mode, its I/O will block.
            #[track_caller]
            pub fn from_file_unchecked(file: File) -> io::Result<$name> {
                Evented::new(file, Interest::$interest).map(|io| Self { io: io.into() })
            }

            /// Like [`from_file_unchecked`](Self::from_file_unchecked), from a descriptor.
            #[track_caller]
            pub fn from_owned_fd_unchecked(owned_fd: OwnedFd) -> io::Result<$name> {
                Self::from_file_unchecked(owned_fd.into())
            }

            /// Deregisters this end and returns it in non-blocking mode.
            pub fn into_nonblocking_fd(self) -> io::Result<OwnedFd> {
                let $this = self;
                Ok($owned.into_inner().into())
            }

            /// Deregisters this end and returns it in blocking mode, as a child process expects.
            pub fn into_blocking_fd(self) -> io::Result<OwnedFd> {
                let fd = self.into_nonblocking_fd()?;
                set_nonblocking(&fd, false).map(|()| fd)
            }

            /// Runs `f`, a syscall of your own on this end, if it is ready. Otherwise fails with
            /// `WouldBlock`. That error from `f` clears the readiness, so `f` must return it only
            /// when the kernel did.
            pub fn try_io<R>(&self, f: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
                let $this = self;
                $io.try_io(Interest::$interest, BlockedBy::User, f)
            }
        }
    };
}

/// The writing end of a pipe. Writes of up to `PIPE_BUF` bytes are never split.
///
/// Shutting it down as an [`AsyncWrite`](crate::io::AsyncWrite) closes it. After that its methods
/// fail with `BrokenPipe`, and asking for its descriptor panics.
///
/// Writes also fail with `BrokenPipe` once the last reader has gone.
///
/// ```
/// use std::io::ErrorKind;
/// use unstall::io::AsyncWriteExt;
/// use unstall::net::unix::pipe;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (mut sender, receiver) = pipe::pipe()?;
/// drop(receiver);
/// assert_eq!(sender.write_u8(1).await.unwrap_err().kind(), ErrorKind::BrokenPipe);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Sender {
    io: Option<Evented<File>>,
}

const SHUT_DOWN: &str = "pipe sender has been shut down";

fn still_open<T>(end: Option<T>) -> io::Result<T> {
    end.ok_or_else(|| io::Error::new(io::ErrorKind::BrokenPipe, SHUT_DOWN))
}

impl Sender {
    wait_methods!(|this| this.end()?, writable: WRITABLE);
    poll_ready_methods!(|this| this.end()?, poll_write_ready: Write);
    try_write_methods!(|this| this.end()?);

    fn end(&self) -> io::Result<&Evented<File>> {
        still_open(self.io.as_ref())
    }

    fn close(&mut self) -> io::Result<()> {
        self.io = None;
        Ok(())
    }
}

pipe_end!(Sender, WRITABLE, |this| this.end()?, still_open(this.io)?);
async_write!(Sender, |this| this.end()?, this.close());
fd_traits!(Sender, |this| this.io.as_ref().expect(SHUT_DOWN).get_ref());

/// The reading end of a pipe.
///
/// It reads the end of the stream when the last writer has gone. A FIFO can get new writers after
/// that, and reading then goes on.
///
/// ```
/// use unstall::io::{AsyncReadExt, AsyncWriteExt};
/// use unstall::net::unix::pipe;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (mut sender, mut receiver) = pipe::pipe()?;
/// sender.write_all(b"last words").await?;
/// drop(sender);
/// assert_eq!(receiver.read_to_end(&mut Vec::new()).await?, 10);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Receiver {
    io: Evented<File>,
}

impl Receiver {
    wait_methods!(|this| this.io, readable: READABLE);
    poll_ready_methods!(|this| this.io, poll_read_ready: Read);
    try_read_methods!(|this| this.io);
}

pipe_end!(Receiver, READABLE, |this| this.io, this.io);
forward!(AsyncRead, [] Receiver, |this| this.io);
fd_traits!(Receiver, |this| this.io.get_ref());
