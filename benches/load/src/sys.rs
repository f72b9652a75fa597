//! What the clients ask of Linux: readiness, and spinners that keep the CPUs from halting.

use crate::PATIENCE;
use anyhow::{Result, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::unistd::Pid;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Level-triggered epoll, so that one read per event is enough and never blocks.
pub(crate) struct Readable {
    epoll: Epoll,
    events: Vec<EpollEvent>,
}

impl Readable {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            events: vec![EpollEvent::empty(); 256],
        })
    }

    /// Watches `source` until it is closed.
    pub(crate) fn watch(&self, source: impl AsFd, index: usize) -> Result<()> {
        let event = EpollEvent::new(EpollFlags::EPOLLIN, index as u64);
        Ok(self.epoll.add(source, event)?)
    }

    /// Replaces the contents of `ready` with the indices of the readable sources.
    pub(crate) fn wait(&mut self, ready: &mut Vec<usize>) -> Result<()> {
        ready.clear();
        let count = match (self.epoll).wait(&mut self.events, PATIENCE.as_millis() as u16) {
            Err(Errno::EINTR) => return Ok(()),
            result => result?,
        };
        ensure!(count > 0, "the server gave no answer in {PATIENCE:?}");
        ready.extend(self.events[..count].iter().map(|e| e.data() as usize));
        Ok(())
    }
}

/// A `SCHED_IDLE` thread spinning on each CPU until this is dropped.
///
/// A halted virtual CPU can take 10 ms to resume, which would drown any tail being measured.
#[derive(Debug, Default)]
pub struct Spinners {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Spinners {
    /// Returns once every spinner is in place.
    #[allow(clippy::missing_spin_loop)]
    pub fn start() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut spinners = Self::default();
        for cpu in (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)) {
            let stop = spinners.stop.clone();
            let (report, placed) = mpsc::channel();
            spinners.threads.push(thread::spawn(move || {
                let _ = report.send(become_idle_on(cpu));
                // No `spin_loop` hint: a hypervisor may answer it by running something else.
                while !stop.load(Relaxed) {}
            }));
            placed.recv()??;
        }
        Ok(spinners)
    }
}

impl Drop for Spinners {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

fn become_idle_on(cpu: usize) -> nix::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu)?;
    sched_setaffinity(THIS_THREAD, &only)?;
    let param = libc::sched_param { sched_priority: 0 };
    // SAFETY: `param` is a valid `sched_param` that outlives the call.
    Errno::result(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &param) }).map(drop)
}
