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

mod child;
mod command;
mod orphans;
mod running;
mod stdio;
mod sys;

pub use child::Child;
pub use command::Command;
pub use stdio::{ChildStderr, ChildStdin, ChildStdout};
