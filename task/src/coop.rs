//! The cooperative budget.
//!
//! Each poll of a task may complete 128 operations on sockets, timers and channels. After that they
//! return `Pending` and wake the task, so a loop over an always-ready source still yields. Only
//! that count decides: if the clock did too, a slow poll could change a program's result.

use std::cell::Cell;
use std::marker::PhantomData;
use std::task::{Context, Poll};

use crate::context::{self, ThreadContext};
use unstall_primitives::unwind::OnDrop;

const FULL: i32 = 128;
const UNLIMITED: i32 = i32::MAX;
/// A task that ignores this many refusals is running another executor inside its poll, and would
/// spin for ever unless it got its budget back.
const MAX_REFUSALS: i32 = 1024;

/// How many yields may end within the poll that began them, as they must if it polls them by hand.
const SHORT_YIELDS: u32 = 4;

pub(crate) struct Budget {
    /// Operations left if positive, otherwise refusals so far.
    left: Cell<i32>,
    /// Polls that this thread has begun.
    polls: Cell<u64>,
    /// How often this poll has come back to a yield that it began.
    repolled_yields: Cell<u32>,
}

impl Budget {
    pub(crate) const fn new() -> Self {
        Self {
            left: Cell::new(UNLIMITED),
            polls: Cell::new(0),
            repolled_yields: Cell::new(0),
        }
    }

    /// Tells the running poll from others. A collision between threads costs one more yield.
    #[inline(always)]
    fn poll_id(&self) -> u64 {
        let thread = std::ptr::from_ref(self).addr() as u64;
        self.polls.get().wrapping_add(thread << 16)
    }

    /// Whether a yield that is polled again before its task has yielded must stay pending.
    ///
    /// `FuturesUnordered` polls a woken future again at once, so a loop over it might never yield.
    /// tokio prevents that by holding the wake back until the poll ends, which hangs an executor
    /// that runs inside the poll. Here that executor only spins until the limit.
    #[cold]
    fn prolongs_yield(&self) -> bool {
        let before = self.repolled_yields.get();
        self.repolled_yields.set(before.saturating_add(1));
        self.left.get() != UNLIMITED && (SHORT_YIELDS..MAX_REFUSALS as u32).contains(&before)
    }

    #[inline(always)]
    fn scoped<R>(&self, budget: i32, f: impl FnOnce() -> R) -> R {
        let outer = self.left.replace(budget);
        let _restore = OnDrop(|| self.left.set(outer));
        f()
    }

    #[cold]
    fn refuse(&self, cx: &mut Context<'_>) {
        let refusals = self.left.get().min(0) - 1;
        self.left.set(if refusals < -MAX_REFUSALS {
            FULL
        } else {
            refusals
        });
        cx.waker().wake_by_ref();
    }
}

#[inline(always)]
fn may_proceed(thread: &ThreadContext) -> bool {
    thread.budget.left.get() > 0
}

/// Runs one poll with a full budget.
#[inline(always)]
pub fn with_budget<R>(f: impl FnOnce() -> R) -> R {
    context::with(|ThreadContext { budget, .. }| {
        budget.polls.set(budget.polls.get().wrapping_add(1));
        budget.repolled_yields.set(0);
        budget.scoped(FULL, f)
    })
}

/// Runs `f` with no limit, and then puts the budget back as it was.
#[inline]
pub fn without_budget<R>(f: impl FnOnce() -> R) -> R {
    context::with(|thread| thread.budget.scoped(UNLIMITED, f))
}

/// Whether this is async code, and not a blocking job or a plain thread.
pub fn is_limited() -> bool {
    context::with(|thread| thread.budget.left.get() != UNLIMITED)
}

/// Whether the running task may complete another operation before it yields.
///
/// ```
/// use unstall::task::{coop, yield_now};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// while coop::has_budget_remaining() {
///     coop::consume_budget().await;
/// }
/// yield_now().await;
/// assert!(coop::has_budget_remaining());
/// # Ok(()) }
/// ```
#[inline]
pub fn has_budget_remaining() -> bool {
    context::with(may_proceed)
}

/// As [`poll_proceed`], but spends nothing.
#[inline]
pub fn poll_budget_available(cx: &mut Context<'_>) -> Poll<()> {
    context::with(|thread| {
        if may_proceed(thread) {
            return Poll::Ready(());
        }
        thread.budget.refuse(cx);
        Poll::Pending
    })
}

/// Spends one unit of the budget, or wakes the task and returns `Pending` if none is left.
///
/// The unit is refunded unless [`RestoreOnPending::made_progress`] is called.
///
/// ```
/// use std::future::poll_fn;
/// use std::task::{Poll, ready};
/// use unstall::task::coop;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut items = 0..1000;
/// let mut next = |cx: &mut std::task::Context<'_>| {
///     let unit = ready!(coop::poll_proceed(cx));
///     unit.made_progress();
///     Poll::Ready(items.next())
/// };
/// // The source is always ready, and the loop still yields.
/// let mut count = 0;
/// while poll_fn(&mut next).await.is_some() {
///     count += 1;
/// }
/// assert_eq!(count, 1000);
/// # Ok(()) }
/// ```
#[inline]
pub fn poll_proceed(cx: &mut Context<'_>) -> Poll<RestoreOnPending> {
    poll_budget_available(cx).map(|()| {
        let before = context::with(|thread| thread.budget.left.get());
        spend();
        RestoreOnPending(Cell::new(before), PhantomData)
    })
}

/// Spends one unit on an operation that has succeeded, which is cheaper than a refund on failure.
#[inline]
pub fn spend() {
    context::with(|thread| {
        let left = thread.budget.left.get();
        if left != UNLIMITED {
            thread.budget.left.set(left - 1);
        }
    });
}

/// Refunds the unit that [`poll_proceed`] spent, unless the operation got somewhere.
#[derive(Debug)]
#[must_use]
pub struct RestoreOnPending(Cell<i32>, PhantomData<*mut ()>);

impl RestoreOnPending {
    /// Keeps the unit spent.
    #[inline]
    pub fn made_progress(&self) {
        self.0.set(UNLIMITED);
    }
}

impl Drop for RestoreOnPending {
    #[inline]
    fn drop(&mut self) {
        if self.0.get() != UNLIMITED {
            context::with(|thread| thread.budget.left.set(self.0.get()));
        }
    }
}

/// Sends the running task to the back of its queue, so that other tasks, timers and I/O get a turn.
///
/// It does not promise that any one of them runs first, so wait for another task with a channel or
/// its handle. Inside `select!` or `join!`, the other branches are polled before the task yields.
///
/// ```
/// use unstall::task;
///
/// # #[unstall::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let other = task::spawn(async {});
/// // With one thread, this would never end without the yield.
/// while !other.is_finished() {
///     task::yield_now().await;
/// }
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Cancel safe. Dropping it after its first poll costs the task one more poll.
#[inline]
pub async fn yield_now() {
    let mut begun_in = None;
    std::future::poll_fn(move |cx| {
        let has_yielded = context::with(|ThreadContext { budget, .. }| {
            let poll = budget.poll_id();
            (begun_in.replace(poll)).is_some_and(|begun| begun != poll || !budget.prolongs_yield())
        });
        if has_yielded {
            return Poll::Ready(());
        }
        unstall_primitives::unwind::contain(|| cx.waker().wake_by_ref());
        Poll::Pending
    })
    .await;
}
