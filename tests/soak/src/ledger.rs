//! One byte of history for each task, which shows one that is lost, polled twice at once, polled
//! after its end, or dropped twice. It orders nothing, so it hides no fault of the executor's.

use std::pin::Pin;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::task::{Context, Poll};

use unstall::task::JoinHandle;

use crate::fail;

const CAPACITY: usize = 1 << 21;

const POLLING: u8 = 1;
const ENDED: u8 = 1 << 1;
const DROPPED: u8 = 1 << 2;

pub static LEDGER: Ledger = Ledger {
    histories: [const { AtomicU8::new(0) }; CAPACITY],
    issued: AtomicUsize::new(0),
    dropped: AtomicUsize::new(0),
};

pub struct Ledger {
    histories: [AtomicU8; CAPACITY],
    issued: AtomicUsize,
    dropped: AtomicUsize,
}

impl Ledger {
    /// Whether there is room to start another job.
    pub fn has_room(&self) -> bool {
        self.issued.load(Relaxed) < CAPACITY / 2
    }

    /// Tasks that have not been dropped.
    pub fn open(&self) -> usize {
        let dropped = self.dropped.load(Acquire);
        self.issued.load(Relaxed) - dropped
    }

    /// Checks and forgets every task so far, and returns their number.
    pub fn close(&self) -> u64 {
        let issued = self.issued.swap(0, Relaxed);
        self.dropped.store(0, Relaxed);
        for history in &self.histories[..issued] {
            if history.swap(0, Relaxed) & DROPPED == 0 {
                fail("a task was never dropped");
            }
        }
        issued as u64
    }
}

struct Entry(&'static AtomicU8);

impl Entry {
    fn new() -> Self {
        Self(&LEDGER.histories[LEDGER.issued.fetch_add(1, Relaxed)])
    }

    /// Records one poll.
    fn during<R>(&self, work: impl FnOnce() -> Poll<R>) -> Poll<R> {
        match self.0.swap(POLLING, Relaxed) {
            0 => {}
            POLLING => fail("a task was polled on two threads at once"),
            _ => fail("a task was polled after its end"),
        }
        let guard = Leave(self.0);
        let poll = work();
        if poll.is_pending() {
            std::mem::forget(guard);
            self.0.fetch_and(!POLLING, Relaxed);
        }
        poll
    }
}

/// Marks the end of a task, by return or by panic.
struct Leave(&'static AtomicU8);

impl Drop for Leave {
    fn drop(&mut self) {
        self.0.fetch_xor(POLLING | ENDED, Relaxed);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if self.0.fetch_or(DROPPED, Relaxed) & (POLLING | DROPPED) != 0 {
            fail("a task was dropped twice, or during a poll");
        }
        LEDGER.dropped.fetch_add(1, Release);
    }
}

pin_project_lite::pin_project! {
    struct Tracked<F> {
        #[pin]
        future: F,
        entry: Entry,
    }
}

impl<F: Future> Future for Tracked<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.entry.during(|| this.future.poll(cx))
    }
}

pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let entry = Entry::new();
    unstall::spawn(Tracked { future, entry })
}

pub fn spawn_blocking<R: Send + 'static>(
    job: impl FnOnce() -> R + Send + 'static,
) -> JoinHandle<R> {
    let entry = Entry::new();
    unstall::task::spawn_blocking(move || match entry.during(|| Poll::Ready(job())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!(),
    })
}
