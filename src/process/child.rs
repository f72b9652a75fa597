//! The handle to a child process.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::process::{ExitStatus, Output};
use std::task::{Context, Poll};

use super::running::{Running, Unreaped};
use super::{ChildStderr, ChildStdin, ChildStdout};
use crate::io::{AsyncRead, AsyncReadExt};

/// A process started by [`Command::spawn`](super::Command::spawn).
///
/// Dropping it leaves the process running, unless
/// [`kill_on_drop`](super::Command::kill_on_drop) was set.
///
/// A child stops when a pipe from it is full, so read its output while you write its input or wait
/// for it.
///
/// ```
/// use std::process::Stdio;
/// use unstall::io::AsyncWriteExt;
/// use unstall::process::Command;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut child =
///     Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
///
/// // More than the pipes hold, so another task has to write it.
/// let mut stdin = child.stdin.take().unwrap();
/// unstall::spawn(async move { stdin.write_all(&vec![0; 1 << 20]).await });
///
/// assert_eq!(child.wait_with_output().await?.stdout.len(), 1 << 20);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Child {
    state: State,
    /// The pipe to its standard input, if one was asked for. `take` it to use it while waiting.
    pub stdin: Option<ChildStdin>,
    /// The pipe from its standard output, if one was asked for.
    pub stdout: Option<ChildStdout>,
    /// The pipe from its standard error, if one was asked for.
    pub stderr: Option<ChildStderr>,
}

#[derive(Debug)]
enum State {
    Running(Running),
    Exited(ExitStatus),
}

impl Child {
    /// On failure the pipes close and `process` is dropped like any other child.
    pub(super) fn new(mut process: Unreaped) -> io::Result<Self> {
        let child = &mut process.child;
        Ok(Self {
            stdin: child.stdin.take().map(ChildStdin::from_std).transpose()?,
            stdout: child.stdout.take().map(ChildStdout::from_std).transpose()?,
            stderr: child.stderr.take().map(ChildStderr::from_std).transpose()?,
            state: State::Running(Running::watch(process)?),
        })
    }

    /// The process id. It is `None` once the exit status has been collected, because the system may
    /// then give that id to another process.
    pub fn id(&self) -> Option<u32> {
        match &self.state {
            State::Running(running) => Some(running.process.child.id()),
            State::Exited(_) => None,
        }
    }

    /// Sends `SIGKILL` and does not wait. It does nothing to a child that has been waited for.
    pub fn start_kill(&mut self) -> io::Result<()> {
        match &mut self.state {
            State::Running(running) => running.process.child.kill(),
            State::Exited(_) => Ok(()),
        }
    }

    /// Sends `SIGKILL` and waits for the child to exit.
    ///
    /// ```
    /// use std::os::unix::process::ExitStatusExt;
    /// use unstall::process::Command;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut child = Command::new("sleep").arg("600").spawn()?;
    /// child.kill().await?;
    /// assert_eq!(child.wait().await?.signal(), Some(9));
    /// assert_eq!(child.id(), None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// The signal is sent at the first poll. After a cancellation, [`wait`](Self::wait) still gives
    /// the status.
    pub async fn kill(&mut self) -> io::Result<()> {
        self.start_kill()?;
        self.wait().await.map(drop)
    }

    /// Waits for the child to exit. Later calls give the same status.
    ///
    /// It first closes [`stdin`](Self::stdin), so that a child which reads to the end of its input
    /// can finish. Take the pipe out beforehand to keep it open.
    ///
    /// # Cancel safety
    ///
    /// A wait that is dropped loses no status.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        let status = match &mut self.state {
            State::Running(running) => poll_fn(|cx| running.poll_exit(cx)).await?,
            State::Exited(status) => *status,
        };
        self.state = State::Exited(status);
        Ok(status)
    }

    /// Collects the exit status if the child has exited. It leaves [`stdin`](Self::stdin) open.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = match &mut self.state {
            State::Running(running) => running.process.child.try_wait()?,
            State::Exited(status) => Some(*status),
        };
        if let Some(status) = status {
            self.state = State::Exited(status);
        }
        Ok(status)
    }

    /// Closes [`stdin`](Self::stdin), reads both output pipes to their end, and waits for the child
    /// to exit. A stream that is not piped, or was taken, comes back empty.
    pub async fn wait_with_output(mut self) -> io::Result<Output> {
        let mut reading_stdout = pin!(read_all(self.stdout.take()));
        let mut reading_stderr = pin!(read_all(self.stderr.take()));
        let mut waiting = pin!(self.wait());
        let (mut status, mut stdout, mut stderr) = (None, None, None);
        // All at once, or a child that fills one pipe would wait for us while we wait on the other.
        poll_fn(|cx| {
            poll_into(&mut status, waiting.as_mut(), cx)?;
            poll_into(&mut stdout, reading_stdout.as_mut(), cx)?;
            poll_into(&mut stderr, reading_stderr.as_mut(), cx)?;
            match (status, &mut stdout, &mut stderr) {
                (Some(status), Some(stdout), Some(stderr)) => Poll::Ready(Ok(Output {
                    status,
                    stdout: std::mem::take(stdout),
                    stderr: std::mem::take(stderr),
                })),
                _ => Poll::Pending,
            }
        })
        .await
    }
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

/// Polls `future` unless `slot` already holds its output.
fn poll_into<T>(
    slot: &mut Option<T>,
    future: Pin<&mut impl Future<Output = io::Result<T>>>,
    cx: &mut Context<'_>,
) -> io::Result<()> {
    if slot.is_none() {
        if let Poll::Ready(output) = future.poll(cx)? {
            *slot = Some(output);
        }
    }
    Ok(())
}
