//! What a polling thread shows to sysmon. The thread only stores to it, and reads no clock.

use std::panic::Location;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};

use unstall_os::Thread;
use unstall_sysmon::{History, Intent, PollId, Stall, stall_from_bits, stall_to_bits};

use unstall_primitives::unwind::OnDrop;
use unstall_task::{Id, Runnable};

use crate::hooks::TaskMeta;

/// A flag beside the `Intent`.
const IN_PLACE: u8 = 0x80;

#[derive(Default)]
pub(crate) struct PollStatus {
    /// Odd during a poll.
    sequence: AtomicU64,
    /// The id and spawn location of the task being polled.
    task: AtomicU64,
    location: AtomicPtr<Location<'static>>,
    /// Its type and its history, for the records.
    type_key: AtomicUsize,
    history: AtomicU8,
    /// The last poll that sysmon found stalled: its sequence number, and the kind in two more bits.
    verdict: AtomicU64,
    intent: AtomicU8,
    /// With a number that no other status has, since a thread has a new one for each duty.
    thread: OnceLock<(Thread, u64)>,
}

impl PollStatus {
    /// Names the calling thread as the one watched.
    pub(crate) fn attach(&self) {
        static STATUSES: AtomicU64 = AtomicU64::new(0);
        (self.thread).get_or_init(|| (Thread::current(), STATUSES.fetch_add(1, Relaxed)));
    }

    pub(crate) fn thread(&self) -> Option<&Thread> {
        self.thread.get().map(|(thread, _)| thread)
    }

    /// Marks the start of user code: a poll or the drop of `task`.
    #[inline(always)]
    pub(crate) fn begin(&self, task: &Runnable) {
        self.task.store(task.id().get(), Relaxed);
        let location = std::ptr::from_ref(task.location());
        self.location.store(location.cast_mut(), Relaxed);
        self.type_key.store(task.type_key(), Relaxed);
        self.history.store(task.notes().history, Relaxed);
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
    pub(crate) fn poll(&self) -> Option<PollId> {
        let sequence = self.sequence.load(Acquire);
        let thread = self.thread.get()?.1;
        (sequence % 2 == 1).then_some(PollId { thread, sequence })
    }

    /// The task being polled. One whose poll ends just then may be given the next one's location.
    pub(crate) fn task(&self) -> Option<TaskMeta> {
        let polling = self.sequence.load(Acquire) % 2 == 1;
        // SAFETY: `begin` stores only null and static references.
        let location = unsafe { self.location.load(Relaxed).as_ref() };
        Id::from_number(self.task.load(Relaxed))
            .zip(location)
            .filter(|_| polling)
            .map(|(id, spawned_at)| TaskMeta { id, spawned_at })
    }

    pub(crate) fn type_key(&self) -> usize {
        self.type_key.load(Relaxed)
    }

    pub(crate) fn history(&self) -> History {
        History::from_bits(self.history.load(Relaxed))
    }

    pub(crate) fn set_verdict(&self, poll: PollId, stall: Stall) {
        let verdict = poll.sequence << 2 | u64::from(stall_to_bits(Some(stall)));
        self.verdict.store(verdict, Relaxed);
    }

    /// How sysmon has found the poll in progress to stall.
    #[inline(always)]
    pub(crate) fn verdict(&self) -> Option<Stall> {
        let verdict = self.verdict.load(Relaxed);
        (verdict >> 2 == self.sequence.load(Relaxed)).then(|| stall_from_bits(verdict as u8))?
    }

    /// The innermost thing that the poll has said about itself.
    pub(crate) fn intent(&self) -> Intent {
        let intent = self.intent.load(Relaxed) & !IN_PLACE;
        [Intent::Async, Intent::Blocking, Intent::Waiting][usize::from(intent)]
    }

    /// Whether the poll is inside `block_in_place`, at any depth.
    pub(crate) fn is_in_place(&self) -> bool {
        self.intent.load(Relaxed) & IN_PLACE != 0
    }

    /// Tells sysmon that `f` means to block.
    #[inline]
    pub(crate) fn declare<R>(&self, intent: Intent, f: impl FnOnce() -> R) -> R {
        let outer = self.intent.load(Relaxed);
        let in_place = match intent {
            Intent::Blocking => IN_PLACE,
            _ => outer & IN_PLACE,
        };
        self.intent.store(intent as u8 | in_place, Relaxed);
        let _restore = OnDrop(|| self.intent.store(outer, Relaxed));
        f()
    }
}
