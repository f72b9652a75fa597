//! hyper's timer, on the executor's clock.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt::{Sleep, Timer};
use pin_project_lite::pin_project;
use unstall::time;

/// Gives hyper the timers of the current executor. It follows a paused clock.
///
/// # Panics
///
/// Making a sleep panics outside an executor, or in one with timers disabled.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct UnstallTimer;

impl UnstallTimer {
    /// Makes the adapter. It holds nothing, so it can be made anywhere.
    pub const fn new() -> Self {
        Self
    }
}

impl Timer for UnstallTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        let sleep = time::sleep(duration);
        Box::pin(UnstallSleep { sleep })
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        let sleep = time::sleep_until(deadline.into());
        Box::pin(UnstallSleep { sleep })
    }

    fn now(&self) -> Instant {
        time::Instant::now().into_std()
    }

    /// Reuses the allocation: HTTP/1 resets its header timeout for every request.
    fn reset(&self, sleep: &mut Pin<Box<dyn Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<UnstallSleep>() {
            Some(ours) => ours.project().sleep.reset(deadline.into()),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

pin_project! {
    struct UnstallSleep {
        #[pin]
        sleep: time::Sleep,
    }
}

impl Future for UnstallSleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.project().sleep.poll(cx)
    }
}

impl Sleep for UnstallSleep {}
