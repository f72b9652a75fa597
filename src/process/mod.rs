//! Child processes, with the interface of [`std::process`].
//!
//! [`Command`] starts a [`Child`], whose exit and whose pipes can be awaited.
//!
//! Dropping a `Child`, or the future of [`Command::status`] or [`Command::output`], leaves the
//! process running unless [`Command::kill_on_drop`] was set. Either way it is reaped when it exits,
//! as long as the executor runs, so it leaves no zombie.
//!
//! A `SIGCHLD` handler is installed only when it is needed: to reap a child that was dropped while
//! running, or where the kernel gives no pidfd (before Linux 5.3, and in some sandboxes).
//!
//! One child's output can be the next one's input:
//!
//! ```
//! use std::process::Stdio;
//! use unstall::process::Command;
//!
//! # #[unstall::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut first =
//!     Command::new("printf").arg("b\\na\\n").stdout(Stdio::piped()).spawn()?;
//! let between: Stdio = first.stdout.take().unwrap().try_into()?;
//!
//! let sorted = Command::new("sort").stdin(between).output().await?;
//! assert_eq!(sorted.stdout, b"a\nb\n");
//! assert!(first.wait().await?.success());
//! # Ok(()) }
//! ```

mod child;
mod command;
mod orphans;
mod running;
mod stdio;
mod sys;

pub use child::Child;
pub use command::Command;
pub use stdio::{ChildStderr, ChildStdin, ChildStdout};
