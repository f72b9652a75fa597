//! What a polling thread shows to sysmon. The thread only stores to it, and reads no clock.

use std::panic::Location;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use unstall_sysmon::sys::Thread;
use unstall_sysmon::{Intent, Poll};

use crate::task::Runnable;
use crate::unwind::OnDrop;

#[derive(Default)]
pub(crate) struct Watch {
    /// Odd during a poll.
    sequence: AtomicU64,
    /// The value of `sequence` at which sysmon asked for a yield.
    asked_to_yield: AtomicU64,
    /// The id and spawn location of the task being polled.
    task: AtomicU64,
    location: AtomicPtr<Location<'static>>,
    intent: AtomicU8,
    thread: OnceLock<Thread>,
}

impl Watch {
    /// Names the calling thread as the one watched.
    pub(crate) fn attach(&self) {
        self.thread.get_or_init(Thread::current);
    }

    pub(crate) fn thread(&self) -> Option<&Thread> {
        self.thread.get()
    }

    /// Marks the start of user code: a poll of `task`, or else a hook or a foreign waker.
    #[inline(always)]
    pub(crate) fn begin(&self, task: Option<&Runnable>) {
        self.task
            .store(task.map_or(0, |task| task.id().get()), Relaxed);
        let location = task.map_or(std::ptr::null(), |task| std::ptr::from_ref(task.location()));
        self.location.store(location.cast_mut(), Relaxed);
        self.step();
    }

    #[inline(always)]
    pub(crate) fn end(&self) {
        self.step();
    }

    /// Pairs with the load in `poll`, which then sees the task.
    #[inline(always)]
    fn step(&self) {
        self.sequence
            .store(self.sequence.load(Relaxed) + 1, Release);
    }

    /// The poll in progress.
    pub(crate) fn poll(&self) -> Option<Poll> {
        let sequence = self.sequence.load(Acquire);
        let thread = self.thread()?.id() as u64;
        (sequence % 2 == 1).then_some(Poll { thread, sequence })
    }

    pub(crate) fn ask_to_yield(&self, poll: Poll) {
        self.asked_to_yield.store(poll.sequence, Relaxed);
    }

    pub(crate) fn forget_request(&self) {
        self.asked_to_yield.store(0, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn should_yield(&self) -> bool {
        self.asked_to_yield.load(Relaxed) == self.sequence.load(Relaxed) | 1
    }

    pub(crate) fn intent(&self) -> Intent {
        [Intent::Async, Intent::Blocking, Intent::Waiting][usize::from(self.intent.load(Relaxed))]
    }

    /// Tells sysmon that `f` means to block.
    #[inline]
    pub(crate) fn declare<R>(&self, intent: Intent, f: impl FnOnce() -> R) -> R {
        let outer = self.intent.load(Relaxed);
        self.intent.store(intent as u8, Relaxed);
        let _restore = OnDrop(|| self.intent.store(outer, Relaxed));
        f()
    }
}
