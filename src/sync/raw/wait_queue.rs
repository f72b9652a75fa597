//! A queue of waiting futures, with a counter and a flag that change atomically with it.
//!
//! | Bits of the word | Meaning |
//! |---|---|
//! | 0 | The lock |
//! | 1 | Someone is in line |
//! | 2 | The flag: closed, set or notified, as the user has it |
//! | 3.. | The count: permits, a version or a position |
//!
//! A future checks its condition and joins the line in one critical section, and whoever changes
//! the condition either holds the lock or swaps a word that shows the line empty. So no wake-up is
//! lost.
//!
//! A node lives in its pinned [`Waiter`]. While its `queued` is set, its other fields belong to the
//! holder of the lock, and otherwise to the waiter. Whoever dequeues a node clears `queued` last,
//! with `Release`. The waiter reads it with `Acquire`, and may then finish, and free the node,
//! without taking the lock.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::{Pin, pin};
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker, ready};

use unstall_primitives::UnsafeCell;
use unstall_primitives::atomic::AtomicBool;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use unstall_primitives::list::{Linked, Links, List};

use super::{WakeList, WakerParts, WordGuard, WordLock, poll_fn};

const OCCUPIED: u64 = 1 << 1;
const FLAG: u64 = 1 << 2;
const COUNT_SHIFT: u32 = 3;

/// A snapshot of a queue's word.
#[derive(Clone, Copy)]
pub(crate) struct State(u64);

impl State {
    #[inline]
    pub(crate) fn count(self) -> u64 {
        self.0 >> COUNT_SHIFT
    }

    #[inline]
    pub(crate) fn flag(self) -> bool {
        self.0 & FLAG != 0
    }

    #[inline]
    pub(crate) fn has_waiters(self) -> bool {
        self.0 & OCCUPIED != 0
    }

    #[inline]
    pub(crate) fn plus(self, count: u64) -> Self {
        Self(self.0.wrapping_add(count << COUNT_SHIFT))
    }

    #[inline]
    pub(crate) fn minus(self, count: u64) -> Self {
        Self(self.0.wrapping_sub(count << COUNT_SHIFT))
    }

    #[inline]
    pub(crate) fn with_flag(self, flag: bool) -> Self {
        Self(if flag { self.0 | FLAG } else { self.0 & !FLAG })
    }
}

struct Node {
    links: Links<Node>,
    /// Empty while out of line, so it needs no destructor.
    waker: ManuallyDrop<UnsafeCell<Option<Waker>>>,
    /// A number passed between the waiter and whoever serves it, such as the permits it lacks.
    note: UnsafeCell<usize>,
    queued: AtomicBool,
}

// SAFETY: `queued` and the queue's lock give the cells to one thread at a time.
unsafe impl Sync for Node {}
impl UnwindSafe for Node {}
impl RefUnwindSafe for Node {}

impl Node {
    #[inline]
    fn new() -> Self {
        Self {
            links: Links::new(),
            waker: ManuallyDrop::new(UnsafeCell::new(None)),
            note: UnsafeCell::new(0),
            queued: AtomicBool::new(false),
        }
    }

    #[inline]
    fn is_in_line(&self) -> bool {
        self.queued.load(Acquire)
    }
}

// SAFETY: it is always the same field.
unsafe impl Linked for Node {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

struct Guarded<D> {
    line: List<Node>,
    data: D,
}

/// The line, its word, and any data `D` that the user keeps under the same lock.
pub(crate) struct WaitQueue<D = ()>(WordLock<Guarded<D>>);

impl<D> WaitQueue<D> {
    const_fn! {
        pub(crate) fn new(count: u64, flag: bool, data: D) -> Self {
            let word = count << COUNT_SHIFT | if flag { FLAG } else { 0 };
            Self(WordLock::new(word, Guarded { line: List::new(), data }))
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        State(self.0.load())
    }

    /// Changes the count or the flag without locking, or returns the state that `change` refused.
    #[inline]
    pub(crate) fn update(&self, change: impl Fn(State) -> Option<State>) -> Result<(), State> {
        let changed = self.0.update(|word| Some(change(State(word))?.0));
        changed.map_err(State)
    }

    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_, D> {
        Locked(self.0.lock())
    }

    /// Changes the state and wakes everyone in line.
    #[inline]
    pub(crate) fn announce(&self, change: impl FnOnce(State) -> State) {
        let mut locked = self.lock();
        locked.set(change(locked.state()));
        locked.wake_all();
    }

    /// Waits until `done` holds. See [`Waiter::poll_until`].
    pub(crate) async fn until(&self, done: impl Fn(State) -> bool) {
        let mut waiter = pin!(Waiter::new(self));
        poll_fn(|cx| waiter.as_mut().poll_until(cx, &done)).await;
    }
}

/// An end of the line.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Front,
    Back,
}

/// A locked [`WaitQueue`], which dereferences to the user's data.
pub(crate) struct Locked<'a, D>(WordGuard<'a, Guarded<D>>);

impl<D> Locked<'_, D> {
    #[inline]
    pub(crate) fn state(&self) -> State {
        State(self.0.word)
    }

    /// Sets the count and the flag. `state` must derive from the current one.
    #[inline]
    pub(crate) fn set(&mut self, state: State) {
        self.0.word = state.0;
    }

    /// Dequeues the waiter at `end` with `note`. Returns its waker, if it left one.
    #[inline]
    pub(crate) fn dismiss_one(&mut self, end: End, note: usize) -> Option<Waker> {
        let node = match end {
            End::Front => self.0.line.front()?,
            End::Back => self.0.line.back()?,
        };
        // SAFETY: the node is in this line, which is locked.
        unsafe {
            node.as_ref().note.with_mut(|slot| *slot = note);
            self.dequeue(node)
        }
    }

    /// Dequeues everyone, leaving their notes as they are.
    #[inline]
    pub(crate) fn dequeue_all(&mut self, wakes: &mut WakeList) {
        if self.state().has_waiters() {
            // A dequeued waiter may run at once, and must find the state that dequeued it.
            self.0.publish();
            while let Some(node) = self.0.line.front() {
                // SAFETY: the node is in this line.
                wakes.push(unsafe { self.dequeue(node) });
            }
        }
    }

    /// Dequeues everyone, unlocks, and wakes them.
    #[inline]
    pub(crate) fn wake_all(mut self) {
        if self.state().has_waiters() {
            let mut wakes = WakeList::new();
            self.dequeue_all(&mut wakes);
            drop(self);
            wakes.wake();
        }
    }

    /// Grants `permits` to the waiters, front first, and dequeues those that then lack none.
    /// Returns the permits left over.
    #[inline]
    pub(crate) fn grant(&mut self, mut permits: usize, wakes: &mut WakeList) -> usize {
        while let Some(node) = self.0.line.front().filter(|_| permits > 0) {
            // SAFETY: the node is in this line, which is locked.
            unsafe {
                let paid_in_full = node.as_ref().note.with_mut(|lacking| {
                    let payment = permits.min(*lacking);
                    permits -= payment;
                    *lacking -= payment;
                    *lacking == 0
                });
                if paid_in_full {
                    wakes.push(self.dequeue(node));
                }
            }
        }
        permits
    }

    /// # Safety
    ///
    /// `node` must be in this line. It may be freed as soon as this returns.
    #[inline]
    unsafe fn dequeue(&mut self, node: NonNull<Node>) -> Option<Waker> {
        // SAFETY: the node is valid, and its fields are ours, until `queued` is cleared.
        unsafe {
            self.0.line.remove(node);
            if self.0.line.is_empty() {
                self.0.word &= !OCCUPIED;
            }
            let waker = node.as_ref().waker.with_mut(|waker| (*waker).take());
            node.as_ref().queued.store(false, Release);
            waker
        }
    }
}

impl<D> Deref for Locked<'_, D> {
    type Target = D;

    #[inline]
    fn deref(&self) -> &D {
        &self.0.data
    }
}

impl<D> DerefMut for Locked<'_, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut D {
        &mut self.0.data
    }
}

/// How a [`Waiter`] reaches its queue.
///
/// # Safety
///
/// `queue` must return the same queue every time.
pub(crate) unsafe trait QueueRef {
    type Data;

    fn queue(&self) -> &WaitQueue<Self::Data>;
}

// SAFETY: a reference cannot change its target.
unsafe impl<D> QueueRef for &WaitQueue<D> {
    type Data = D;

    #[inline]
    fn queue(&self) -> &WaitQueue<D> {
        self
    }
}

/// A future's place in a line. Dropping it leaves the line.
pub(crate) struct Waiter<Q: QueueRef> {
    queue: Q,
    /// Made on the first try to join. Most futures never wait, and moving a ready-made node into
    /// place would cost them more than their locking does.
    node: Option<Node>,
    /// The waker in the node, while the node is in line.
    waker_id: Option<WakerParts>,
}

impl<Q: QueueRef> Waiter<Q> {
    #[inline]
    pub(crate) fn new(queue: Q) -> Self {
        Self {
            queue,
            node: None,
            waker_id: None,
        }
    }

    #[inline]
    pub(crate) fn queue(&self) -> &WaitQueue<Q::Data> {
        self.queue.queue()
    }

    /// Locks the queue and joins the back of the line if `must_wait`, which may also write the
    /// note, says so. Returns whether it joined.
    #[inline]
    pub(crate) fn join(
        self: Pin<&mut Self>,
        waker: Option<&Waker>,
        must_wait: impl FnOnce(&mut Locked<'_, Q::Data>, &mut usize) -> bool,
    ) -> bool {
        assert!(self.queued_node().is_none(), "a waiter joined a line twice");
        // SAFETY: nothing is moved, and the old node is in no line.
        let this = unsafe { self.get_unchecked_mut() };
        let node = &*this.node.insert(Node::new());
        // Declared first, so that an unused waker is dropped after the lock.
        let mut spare = waker.cloned();
        this.waker_id = spare.as_ref().map(WakerParts::of);
        let mut locked = this.queue.queue().lock();
        // SAFETY: out of line, the node is ours. It is pinned, and `drop` takes it out again.
        unsafe {
            if !node
                .note
                .with_mut(|note| must_wait(&mut locked, &mut *note))
            {
                return false;
            }
            node.waker.with_mut(|slot| slot.write(spare.take()));
            node.queued.store(true, Relaxed);
            locked.0.line.push_back(NonNull::from(node));
        }
        locked.0.word |= OCCUPIED;
        true
    }

    /// Ready if the waiter is out of line. Otherwise it leaves `waker` to be woken.
    #[inline]
    pub(crate) fn poll(self: Pin<&mut Self>, waker: Option<&Waker>) -> Poll<()> {
        if self.queued_node().is_none() {
            return Poll::Ready(());
        }
        match waker {
            Some(waker) if Some(WakerParts::of(waker)) != self.waker_id => {
                self.replace_waker(waker)
            }
            _ => Poll::Pending,
        }
    }

    /// Waits until `done` holds, and returns the state for which it did. Whoever makes it true must
    /// then dequeue everyone. It is also called under the lock.
    #[inline]
    pub(crate) fn poll_until(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        done: impl Fn(State) -> bool,
    ) -> Poll<State> {
        let waker = Some(cx.waker());
        ready!(self.as_mut().poll(waker));
        let mut state = self.queue().state();
        let waits = !done(state)
            && self.join(waker, |locked, _| {
                state = locked.state();
                !done(state)
            });
        if waits {
            Poll::Pending
        } else {
            Poll::Ready(state)
        }
    }

    /// Leaves the line, if still in it. Returns the note, which starts at zero, and the waker for
    /// the caller to drop once it has passed on whatever the waiter was given.
    #[inline]
    pub(crate) fn leave(self: Pin<&mut Self>) -> (usize, Option<Waker>) {
        let waker = self.step_out();
        // SAFETY: out of line, the node is ours.
        let note = |node: &Node| node.note.with(|note| unsafe { *note });
        (self.node.as_ref().map_or(0, note), waker)
    }

    #[inline]
    fn queued_node(&self) -> Option<&Node> {
        self.node.as_ref().filter(|node| node.is_in_line())
    }

    #[cold]
    fn replace_waker(self: Pin<&mut Self>, waker: &Waker) -> Poll<()> {
        let mut spare = Some(waker.clone());
        // SAFETY: nothing is moved.
        let this = unsafe { self.get_unchecked_mut() };
        this.waker_id = spare.as_ref().map(WakerParts::of);
        let _locked = this.queue().lock();
        let Some(node) = this.queued_node() else {
            return Poll::Ready(());
        };
        // SAFETY: the node is in line and we hold the lock. `spare` outlives the lock.
        node.waker
            .with_mut(|slot| unsafe { std::ptr::swap(slot, &mut spare) });
        Poll::Pending
    }

    #[inline]
    fn step_out(&self) -> Option<Waker> {
        self.queued_node().and_then(|_| self.unlink())
    }

    #[cold]
    fn unlink(&self) -> Option<Waker> {
        let mut locked = self.queue().lock();
        let node = self.queued_node()?;
        // SAFETY: the node only ever joins this line, and is still in it.
        unsafe { locked.dequeue(NonNull::from(node)) }
    }
}

impl<Q: QueueRef> Drop for Waiter<Q> {
    #[inline]
    fn drop(&mut self) {
        self.step_out();
    }
}
