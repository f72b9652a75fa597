//! The cooperative budget.
//!
//! Each poll of a task may complete 128 operations on sockets, timers and channels. After that they
//! return `Pending`, so a loop over an always-ready source still yields. Only that count decides,
//! however long the poll takes.
//!
//! A future of your own that is always ready takes no part in this, unless it calls
//! [`poll_proceed`] or is wrapped in [`cooperative`].
//!
//! ```
//! use std::future;
//! use unstall::task::coop;
//!
//! # #[unstall::main(flavor = "current_thread")]
//! # async fn main() {
//! let other = unstall::spawn(async {});
//! // With one thread, this would never end without `cooperative`.
//! while !other.is_finished() {
//!     coop::cooperative(future::ready(())).await;
//! }
//! assert!(other.await.is_ok());
//! # }
//! ```

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use unstall_executor::coop::without_budget;
pub use unstall_executor::coop::{RestoreOnPending, has_budget_remaining, poll_proceed};

/// Spends one unit of the budget, and yields only if none is left. A cheap way for a computing
/// loop to let other tasks run.
///
/// ```
/// use unstall::task::coop;
///
/// # #[unstall::main]
/// # async fn main() {
/// let mut sum = 0;
/// for number in 1..=1000 {
///     sum += number;
///     coop::consume_budget().await;
/// }
/// assert_eq!(sum, 500_500);
/// # }
/// ```
pub async fn consume_budget() {
    poll_fn(|cx| poll_proceed(cx).map(|unit| unit.made_progress())).await;
}

/// Makes `fut` spend one unit of the budget when it completes.
pub fn cooperative<F: Future>(fut: F) -> Coop<F> {
    Coop { future: fut }
}

/// Exempts `inner` from the budget, so that it is `Pending` only when it really has to wait.
///
/// A loop in it over a source that is always ready never yields, and counts as a stall.
///
/// ```
/// use futures::FutureExt;
/// use unstall::sync::mpsc;
/// use unstall::task::coop;
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut receiver) = mpsc::unbounded_channel();
/// for item in 0..1000 {
///     sender.send(item)?;
/// }
/// let mut drained = 0;
/// while coop::unconstrained(receiver.recv()).now_or_never().is_some() {
///     drained += 1;
/// }
/// assert_eq!(drained, 1000);
/// # Ok(()) }
/// ```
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
