//! Waiting in line for permits, as the locks and the bounded channel do.
//!
//! A pool has no free permit while anyone is in line: the first waiter collects them as they come
//! back, and keeps those it has until it has enough or gives up. That makes the line fair to large
//! requests.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;

use super::{Locked, WaitQueue, Waiter};
use crate::bridge::coop;
use crate::sync::{AcquireError, TryAcquireError};

/// A source of permits. Its queue's flag means that it is closed.
pub(crate) trait PermitSource {
    type Data;

    fn queue(&self) -> &WaitQueue<Self::Data>;

    /// Takes all of `permits` or none.
    fn try_take(&self, permits: usize) -> Result<(), TryAcquireError>;

    /// Takes as many of `permits` as are free, for a caller that will wait for the rest.
    fn take_some(&self, locked: &mut Locked<'_, Self::Data>, permits: usize) -> usize;

    fn give_back(&self, permits: usize);
}

/// A whole word, so that the future has no padding to copy.
#[repr(usize)]
enum AcquireStage {
    /// Holds nothing: it has not started, or the caller has the permits.
    Empty,
    /// Holds what the waiter's note does not list as lacking.
    Collecting,
    /// Holds every permit.
    Full,
}

pin_project! {
    /// A request for permits. Dropping it gives back those it has collected.
    pub(crate) struct Acquire<'a, P: PermitSource> {
        pool: &'a P,
        wanted: usize,
        stage: AcquireStage,
        #[pin]
        waiter: Waiter<&'a WaitQueue<P::Data>>,
    }

    impl<P: PermitSource> PinnedDrop for Acquire<'_, P> {
        #[inline]
        fn drop(this: Pin<&mut Self>) {
            if !matches!(this.stage, AcquireStage::Empty) {
                this.cancel();
            }
        }
    }
}

impl<'a, P: PermitSource> Acquire<'a, P> {
    #[inline]
    pub(crate) fn new(pool: &'a P, wanted: usize) -> Self {
        let waiter = Waiter::new(pool.queue());
        Self {
            pool,
            wanted,
            stage: AcquireStage::Empty,
            waiter,
        }
    }

    #[inline]
    fn has_started(&self) -> bool {
        !matches!(self.stage, AcquireStage::Empty)
    }

    /// Collects the permits, which stay with the future until [`Self::hand_over`]. A closed pool is
    /// an error even if they had all been granted.
    #[inline]
    fn poll_collect(mut self: Pin<&mut Self>, waker: &Waker) -> Poll<Result<(), AcquireError>> {
        if !self.has_started() && self.pool.try_take(self.wanted).is_ok() {
            *self.as_mut().project().stage = AcquireStage::Full;
            return Poll::Ready(Ok(()));
        }
        self.poll_in_line(waker)
    }

    fn poll_in_line(self: Pin<&mut Self>, waker: &Waker) -> Poll<Result<(), AcquireError>> {
        let this = self.project();
        let (pool, wanted) = (*this.pool, *this.wanted);
        match this.stage {
            AcquireStage::Empty => {
                let stage = this.stage;
                let joined = this.waiter.join(Some(waker), |locked, lacking| {
                    if locked.state().flag() {
                        return false;
                    }
                    *lacking = wanted - pool.take_some(locked, wanted);
                    *stage = AcquireStage::Collecting;
                    *lacking > 0
                });
                if joined {
                    return Poll::Pending;
                }
            }
            AcquireStage::Collecting => ready!(this.waiter.poll(Some(waker))),
            AcquireStage::Full => {}
        }
        // Only closing dequeues a waiter that still lacks permits.
        let closed = pool.queue().state().flag();
        Poll::Ready(if closed {
            Err(AcquireError(()))
        } else {
            Ok(())
        })
    }

    /// Makes the collected permits the caller's to give back.
    #[inline]
    fn hand_over(self: Pin<&mut Self>) {
        *self.project().stage = AcquireStage::Empty;
    }

    fn cancel(self: Pin<&mut Self>) {
        let this = self.project();
        let (lacking, _waker) = this.waiter.leave();
        if lacking < *this.wanted {
            this.pool.give_back(*this.wanted - lacking);
        }
    }
}

impl<P: PermitSource> Future for Acquire<'_, P> {
    type Output = Result<(), AcquireError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The budget comes second, so that a task which has run out keeps its place in line.
        // As on tokio, an error spends no budget.
        ready!(self.as_mut().poll_collect(cx.waker()))?;
        ready!(coop::poll_proceed(cx)).made_progress();
        self.hand_over();
        Poll::Ready(Ok(()))
    }
}
