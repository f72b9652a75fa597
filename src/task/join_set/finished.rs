//! Tells a `JoinSet` which of its tasks have finished, in order, with no allocation per task.
//!
//! Each task has a number, and a waker that pushes that number on a lock-free stack. The stack's
//! links live in blocks of 64, and a waker is a counted pointer to a block with the position in its
//! low bits. A number is pushed at most once before it is popped, since a task finishes once.
//!
//! | `top` | Meaning | Set by |
//! |---|---|---|
//! | a number | The latest to finish; its link leads to the one before | a waker |
//! | `END` | Empty | the set, taking the whole stack |
//! | `ASLEEP` | Empty, and the set has left a waker | the set, only in place of `END` |
//!
//! The set stores its waker *before* it moves `END` to `ASLEEP`, and the push that replaces
//! `ASLEEP` takes the waker afterwards. A push that comes first makes that move fail instead.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use unstall_primitives::Mutex;
use unstall_primitives::atomic::AtomicU32;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use unstall_primitives::waker::{self, ArcVTable, ArcWake};

const END: u32 = u32::MAX;
const ASLEEP: u32 = END - 1;
const BLOCK: usize = if cfg!(unstall_loom) { 2 } else { 64 };

struct FinishedStack {
    top: AtomicU32,
    sleeper: Mutex<Option<Waker>>,
}

#[repr(align(64))]
struct LinkBlock {
    stack: Arc<FinishedStack>,
    first: u32,
    /// Each belongs to its waker until it is pushed, and then to the set.
    links: [AtomicU32; BLOCK],
}

impl ArcWake for LinkBlock {
    fn vtable() -> &'static ArcVTable<Self> {
        static VTABLE: ArcVTable<LinkBlock> = ArcVTable::NEW;
        &VTABLE
    }

    /// Pushes the task at `position`.
    fn wake_tagged(&self, position: usize) {
        let FinishedStack { top, sleeper } = &*self.stack;
        // Release pairs with the swap in `front`: it publishes the link and the task's completion.
        // Acquire pairs with the exchange in `poll_front`, which follows storing the waker.
        let replaced = top.fetch_update(AcqRel, Relaxed, |below| {
            let link = if below == ASLEEP { END } else { below };
            self.links[position].store(link, Relaxed);
            Some(self.first + position as u32)
        });
        if replaced == Ok(ASLEEP) {
            let waker = sleeper.lock().take();
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

/// The set's end: a queue of the numbers of finished tasks.
pub(super) struct Finished {
    blocks: Vec<Arc<LinkBlock>>,
    /// The oldest number taken from the stack. Their links have been reversed.
    front: u32,
}

impl Finished {
    pub(super) const fn new() -> Self {
        Self {
            blocks: Vec::new(),
            front: END,
        }
    }

    /// An empty queue that no earlier waker reaches. A task that waits on this queue is moved to
    /// it.
    pub(super) fn successor(&self) -> Self {
        let mut next = Self::new();
        let sleeper = self.blocks.first().map(|block| &block.stack.sleeper);
        if let Some(waker) = sleeper.and_then(|sleeper| sleeper.lock().take()) {
            next.grow();
            let FinishedStack { top, sleeper } = &*next.blocks[0].stack;
            *sleeper.lock() = Some(waker);
            top.store(ASLEEP, Relaxed);
        }
        next
    }

    /// Lends the waker that queues `number`, which is at most one more than any before it.
    #[inline]
    pub(super) fn lend_waker(&mut self, number: usize, borrower: impl FnOnce(&Waker)) {
        if number / BLOCK == self.blocks.len() {
            self.grow();
        }
        waker::lend(&self.blocks[number / BLOCK], number % BLOCK, borrower);
    }

    #[cold]
    fn grow(&mut self) {
        let first = self.blocks.len() * BLOCK;
        assert!(first + BLOCK < ASLEEP as usize, "too many tasks in a set");
        let stack = match self.blocks.first() {
            Some(block) => Arc::clone(&block.stack),
            None => Arc::new(FinishedStack {
                top: AtomicU32::new(END),
                sleeper: Mutex::new(None),
            }),
        };
        self.blocks.push(Arc::new(LinkBlock {
            stack,
            first: first as u32,
            links: std::array::from_fn(|_| AtomicU32::new(END)),
        }));
    }

    #[inline]
    fn link(&self, number: u32) -> &AtomicU32 {
        &self.blocks[number as usize / BLOCK].links[number as usize % BLOCK]
    }

    /// The task that finished first.
    #[inline]
    pub(super) fn front(&mut self) -> Option<usize> {
        if self.front == END {
            let top = &self.blocks.first()?.stack.top;
            if top.load(Relaxed) >= ASLEEP {
                return None;
            }
            // Acquire pairs with every push, since each continues the release sequence.
            let mut newest = top.swap(END, Acquire);
            while newest != END {
                let older = self.link(newest).load(Relaxed);
                self.link(newest).store(self.front, Relaxed);
                (self.front, newest) = (newest, older);
            }
        }
        Some(self.front as usize)
    }

    /// Waits for [`front`](Self::front). A waker must have been lent before.
    #[inline]
    pub(super) fn poll_front(&mut self, cx: &mut Context<'_>) -> Poll<usize> {
        loop {
            if let Some(number) = self.front() {
                return Poll::Ready(number);
            }
            let FinishedStack { top, sleeper } = &*self.blocks[0].stack;
            let waker = cx.waker().clone();
            let _replaced = sleeper.lock().replace(waker);
            // Release pairs with the push that replaces `ASLEEP`.
            if let Ok(_) | Err(ASLEEP) = top.compare_exchange(END, ASLEEP, Release, Relaxed) {
                return Poll::Pending;
            }
        }
    }

    /// Removes the number that [`front`](Self::front) gave, which may then be used again.
    #[inline]
    pub(super) fn pop(&mut self) {
        self.front = self.link(self.front).load(Relaxed);
    }
}

#[cfg(all(test, unstall_loom))]
mod loom_finished {
    use std::future::poll_fn;

    use super::Finished;

    #[test]
    fn loom_join_set_is_woken_for_each_task_in_order() {
        loom::model(|| {
            let mut finished = Finished::new();
            let mut wakers = Vec::new();
            for number in 0..2 {
                finished.lend_waker(number, |waker| wakers.push(waker.clone()));
            }
            let [first, second] = wakers.try_into().unwrap();
            let thread = loom::thread::spawn(|| {
                second.wake();
                first.wake();
            });
            for expected in [1, 0] {
                let next = loom::future::block_on(poll_fn(|cx| finished.poll_front(cx)));
                assert_eq!(next, expected);
                finished.pop();
            }
            drop(finished);
            thread.join().unwrap();
        });
    }

    #[test]
    fn loom_join_set_keeps_both_of_two_racing_pushes() {
        loom::model(|| {
            let mut finished = Finished::new();
            let threads = [0, 1].map(|number| {
                let mut waker = None;
                finished.lend_waker(number, |lent| waker = Some(lent.clone()));
                loom::thread::spawn(|| waker.unwrap().wake())
            });
            // Otherwise loom does not try this look after both pushes but before the joins.
            loom::thread::yield_now();
            loom::thread::yield_now();
            let first = finished.front().inspect(|_| finished.pop());
            for thread in threads {
                thread.join().unwrap();
            }
            let rest = std::iter::from_fn(|| finished.front().inspect(|_| finished.pop()));
            let mut heard: Vec<_> = first.into_iter().chain(rest).collect();
            heard.sort();
            assert_eq!(heard, [0, 1]);
        });
    }
}
