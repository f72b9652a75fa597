//! The cooperative budget.
//!
//! Each poll of a task may complete 128 operations on sockets, timers and channels. After that they
//! return `Pending`, so a loop over an always-ready source still yields. A poll that runs long has
//! its budget ended early.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use unstall_executor::coop::without_budget;
pub use unstall_executor::coop::{RestoreOnPending, has_budget_remaining, poll_proceed};

/// Spends one unit of the budget, and yields only if none is left. A cheap way for a computing
/// loop to let other tasks run.
pub async fn consume_budget() {
    poll_fn(|cx| poll_proceed(cx).map(|unit| unit.made_progress())).await;
}

/// Makes `fut` spend one unit of the budget when it completes.
pub fn cooperative<F: Future>(fut: F) -> Coop<F> {
    Coop { future: fut }
}

/// Exempts `inner` from the budget. It can then keep other tasks waiting until it is handed off.
pub fn unconstrained<F>(inner: F) -> Unconstrained<F> {
    Unconstrained { future: inner }
}

pin_project! {
    /// The future that [`cooperative`] returns.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Coop<F: Future> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Coop<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let unit = ready!(poll_proceed(cx));
        let output = ready!(self.project().future.poll(cx));
        unit.made_progress();
        Poll::Ready(output)
    }
}

pin_project! {
    /// The future that [`unconstrained`] returns.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Unconstrained<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Unconstrained<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        without_budget(|| self.project().future.poll(cx))
    }
}
