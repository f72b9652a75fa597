//! The record of a stall.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::frames::{self, Frame};
use unstall_executor::ExecutorId;
use unstall_executor::inspect::{TaskLabel, site};
use unstall_executor::{Id, Limit};

/// A poll that took too long. Its `Display` is one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stall {
    /// The executor that ran it.
    pub executor: ExecutorId,
    /// The task, or `None` for the future given to `block_on`.
    pub task: Option<Id>,
    /// The name that the task was spawned with.
    pub name: Option<Arc<str>>,
    /// Where the task was spawned, or `block_on` was called.
    pub spawned_at: &'static Location<'static>,
    /// What it did for most of the time.
    pub kind: StallKind,
    /// How long the poll took.
    pub wall: Duration,
    /// The CPU time that it used, to within a quarter of the threshold and at most 1 ms.
    pub cpu: Duration,
    /// What sysmon did about it.
    pub response: Response,
    /// Which limit that was, if the response is [`Response::AtCap`].
    pub limit: Option<Limit>,
    /// False if the poll had not returned yet. It then gets another record when it does.
    pub finished: bool,
    /// Where it spent the time, innermost call first. Empty unless lines were asked for, or if the
    /// poll ended before the signal came.
    pub stack: Vec<Frame>,
}

/// Why a poll took long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StallKind {
    /// Its thread was asleep in the kernel.
    Blocked,
    /// Its thread was computing.
    Long,
}

/// What sysmon did about a stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Response {
    /// Nothing: no work waited for the worker, the poll ended first, or handoff is off.
    Nothing,
    /// It did not hand off the worker, because of the limit in [`Stall::limit`].
    AtCap,
    /// It gave the worker to another thread.
    HandedOff,
    /// The poll held no worker: it was expected to stall, or it is the future of `block_on`.
    NoProc,
    /// Nothing could be done: this is a current-thread executor or a `LocalSet`.
    Pinned,
}

impl Stall {
    /// The frame to blame: the innermost in the program's own code, or else in a dependency.
    pub fn line(&self) -> Option<&Frame> {
        frames::culprit(&self.stack)
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match (self.kind, self.finished) {
            (StallKind::Blocked, true) => "blocked for",
            (StallKind::Long, true) => "computed for",
            (StallKind::Blocked, false) => "is still blocked after",
            (StallKind::Long, false) => "is still computing after",
        };
        let who = TaskLabel(self.task, self.name.as_deref());
        write!(f, "{who} {what} {:.1?} (cpu {:.1?})", self.wall, self.cpu)?;
        if let Some(frame) = self.line() {
            write!(f, " at {}", frame.place())?;
        }
        let origin = if self.task.is_some() {
            "spawned"
        } else {
            "called"
        };
        write!(
            f,
            "; {origin} at {}; {}",
            site(self.spawned_at),
            self.response
        )?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", as {limit}"))
    }
}

impl fmt::Display for StallKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Blocked => "blocked",
            Self::Long => "long",
        })
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nothing => "it kept its worker",
            Self::AtCap => "other tasks had to wait",
            Self::HandedOff => "its worker was handed off",
            Self::NoProc => "it held no worker",
            Self::Pinned => "the other tasks of its thread had to wait",
        })
    }
}
