//! What channels, I/O utilities and macros ask of the executor. Without the `rt` feature there is
//! none, so the budget is endless and waiting just parks the thread.

#[cfg(feature = "rt")]
#[allow(
    unused_imports,
    reason = "some features need the executor but no budget"
)]
pub(crate) use unstall_executor::coop;

#[cfg(not(feature = "rt"))]
#[allow(dead_code, reason = "each feature uses a different part")]
pub(crate) mod coop {
    use std::task::{Context, Poll};

    pub(crate) struct RestoreOnPending;

    impl RestoreOnPending {
        pub(crate) fn made_progress(&self) {}
    }

    pub(crate) fn poll_proceed(_: &mut Context<'_>) -> Poll<RestoreOnPending> {
        Poll::Ready(RestoreOnPending)
    }

    pub(crate) fn has_budget_remaining() -> bool {
        true
    }

    pub(crate) fn spend() {}

    pub(crate) fn poll_budget_available(_: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

#[cfg(all(feature = "sync", feature = "rt"))]
pub(crate) use unstall_executor::wait;

/// Blocks until `future` is ready. Not with `thread::park`, whose token is the program's.
#[cfg(all(feature = "sync", not(feature = "rt")))]
pub(crate) fn wait<F: Future>(future: F) -> F::Output {
    use std::sync::Arc;
    use std::task::{Context, Poll, Wake, Waker};

    struct Signal(unstall_primitives::Mailbox<()>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(());
        }
    }

    let signal = Arc::new(Signal(Default::default()));
    let waker = Waker::from(Arc::clone(&signal));
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => signal.0.receive(None),
        };
    }
}
