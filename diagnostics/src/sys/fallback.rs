//! A system without stack samples or signals. Stalls are still reported, by where their task was
//! spawned.

use std::io;
use std::time::Instant;

use unstall_os::Thread;

use crate::DumpSignal;

/// A thread's stack at one moment. There is never one.
#[derive(Clone, Debug)]
pub(crate) enum Stack {}

impl Stack {
    pub(crate) fn taken(&self) -> Instant {
        match *self {}
    }

    pub(crate) fn addresses(&self) -> Vec<usize> {
        match *self {}
    }
}

/// Answers no request.
#[derive(Debug, Default)]
pub(crate) struct Sampler(());

impl Sampler {
    pub(crate) fn install() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn serve<R>(&self, f: impl FnOnce() -> R) -> R {
        f()
    }

    pub(crate) fn request(&self, _: &Thread, _floor: usize) {}

    pub(crate) fn take(&self) -> Option<Stack> {
        None
    }
}

/// Notes the arrival of a signal. There is never one.
pub(crate) enum SignalFlag {}

impl SignalFlag {
    pub(crate) fn new(_: DumpSignal) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn take(&self) -> bool {
        match *self {}
    }
}
