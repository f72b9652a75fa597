//! `join!` and `try_join!`, which differ only in how a finished future is treated.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Polls several futures in the current task until all have finished, and yields a tuple of their
/// outputs. The arguments may be any [`IntoFuture`].
///
/// Each poll starts one future further along, so that one that uses up the task's budget cannot
/// starve the rest. `join!(biased; a, b)` always starts with the first.
///
/// The futures share one task: while one blocks its thread, none of the others is polled.
///
/// In return they can borrow local variables. Spawn them instead to run them in parallel.
///
/// ```
/// use std::time::Duration;
/// use unstall::time::{self, Instant};
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let start = Instant::now();
///     let fetch = async |seconds| {
///         time::sleep(Duration::from_secs(seconds)).await;
///         seconds
///     };
///     assert_eq!(unstall::join!(fetch(3), fetch(2)), (3, 2));
///     assert_eq!(start.elapsed(), Duration::from_secs(3));
/// }
/// ```
///
/// # Cancel safety
///
/// Cancelling the join drops every future, and the outputs of those that had finished.
#[macro_export]
macro_rules! join {
    ($(biased;)?) => {
        async {}.await
    };
    (biased; $($future:expr),+ $(,)?) => {
        $crate::__join!(Biased all [] $($future,)+)
    };
    ($($future:expr),+ $(,)?) => {
        $crate::__join!(Rotating all [] $($future,)+)
    };
}

/// Like [`join!`] for futures of `Result`s with one error type. It yields `Ok` of a tuple, or else
/// the first error as soon as it occurs, dropping the other futures.
///
/// Dropping a `JoinHandle` does not stop its task, so spawned tasks go on after an error.
///
/// ```
/// use std::future;
///
/// # #[unstall::main]
/// # async fn main() {
/// let both = unstall::try_join!(async { "1".parse::<u8>() }, async {
///     "2".parse::<u8>()
/// });
/// assert_eq!(both, Ok((1, 2)));
///
/// let never = future::pending::<Result<(), &str>>();
/// let failing = async { Err::<(), _>("refused") };
/// assert_eq!(unstall::try_join!(never, failing), Err("refused"));
/// # }
/// ```
#[macro_export]
macro_rules! try_join {
    ($(biased;)?) => {
        async { ::core::result::Result::Ok(()) }.await
    };
    (biased; $($future:expr),+ $(,)?) => {
        $crate::__join!(Biased until_error [] $($future,)+)
    };
    ($($future:expr),+ $(,)?) => {
        $crate::__join!(Rotating until_error [] $($future,)+)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __join {
    // Hygiene makes the `slot` of each expansion a different variable.
    ($order:ident $mode:ident [$($named:tt)*] $future:expr, $($rest:tt)*) => {
        $crate::__join!($order $mode [$($named)* (slot $future)] $($rest)*)
    };
    ($order:ident $mode:ident [$(($slot:ident $future:expr))+]) => {{
        let mut slots = ($($crate::macros::join::Slot::new($future),)+);
        let slots = &mut slots;
        let mut order = <$crate::macros::join::$order as ::core::default::Default>::default();

        #[allow(unreachable_code)]
        ::core::future::poll_fn(move |cx| {
            let ($($slot,)+) = &mut *slots;
            // SAFETY: the tuple is shadowed, so it stays put until dropped.
            $(let mut $slot = unsafe { ::core::pin::Pin::new_unchecked($slot) };)+

            let first = order.first(<[&str]>::len(&[$(::core::stringify!($slot)),+]));
            let mut finished = true;
            // From `first` to the end, and then those before it.
            for wrapped in [false, true] {
                let mut positions = 0_usize..;
                $(
                    let position = ::core::iter::Iterator::next(&mut positions);
                    if (position < ::core::option::Option::Some(first)) == wrapped {
                        finished &= $crate::__join!(@poll $mode $slot cx);
                    }
                )+
                if first == 0 {
                    break;
                }
            }
            if !finished {
                return ::core::task::Poll::Pending;
            }
            ::core::task::Poll::Ready($crate::__join!(@outputs $mode $($slot)+))
        })
        .await
    }};
    (@poll all $slot:ident $cx:ident) => {
        $slot.as_mut().advance($cx)
    };
    (@poll until_error $slot:ident $cx:ident) => {
        match $slot.as_mut().try_advance($cx) {
            ::core::result::Result::Ok(finished) => finished,
            ::core::result::Result::Err(error) => {
                return ::core::task::Poll::Ready(::core::result::Result::Err(error));
            }
        }
    };
    (@outputs all $($slot:ident)+) => {
        ($($slot.output(),)+)
    };
    (@outputs until_error $($slot:ident)+) => {
        ::core::result::Result::Ok(($($slot.success(),)+))
    };
}

/// Always starts with the first future.
#[derive(Debug, Default)]
pub struct Biased;

impl Biased {
    #[inline]
    pub fn first(&mut self, _count: usize) -> usize {
        0
    }
}

/// Starts with each future in turn.
#[derive(Debug, Default)]
pub struct Rotating(u32);

impl Rotating {
    #[inline]
    pub fn first(&mut self, count: usize) -> usize {
        let first = self.0 as usize;
        self.0 = if first + 1 == count { 0 } else { self.0 + 1 };
        first
    }
}

/// A future, and then its output.
// `repr(C)` keeps the tag out of the future's bytes, parts of which it may have lent out.
#[repr(C)]
#[allow(missing_debug_implementations, reason = "only macros hold one")]
pub enum Slot<F: Future> {
    Running(F),
    Finished(F::Output),
    Taken,
}

impl<F: Future> Slot<F> {
    #[inline]
    pub fn new(future: impl IntoFuture<IntoFuture = F>) -> Self {
        Self::Running(future.into_future())
    }

    /// Polls the future if it is still running, and says whether it has finished.
    #[inline]
    pub fn advance(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        // SAFETY: the future is only polled here, and `set` drops it in place.
        let future = unsafe {
            match self.as_mut().get_unchecked_mut() {
                Self::Running(future) => Pin::new_unchecked(future),
                _ => return true,
            }
        };
        let polled: Poll<_> = future.poll(cx);
        polled
            .map(|output| self.set(Self::Finished(output)))
            .is_ready()
    }

    /// Takes the output of a future that has finished.
    #[inline]
    pub fn output(self: Pin<&mut Self>) -> F::Output {
        if let Self::Finished(_) = *self {
            // SAFETY: the future is gone, and an output is never pinned.
            let slot = unsafe { self.get_unchecked_mut() };
            if let Self::Finished(output) = mem::replace(slot, Self::Taken) {
                return output;
            }
        }
        unreachable!("a joined future has no output")
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Slot<F> {
    /// Like [`advance`](Self::advance), but takes an error out at once.
    #[inline]
    pub fn try_advance(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Result<bool, E> {
        let finished = self.as_mut().advance(cx);
        match *self {
            Self::Finished(Err(_)) => self.output().map(|_| finished),
            _ => Ok(finished),
        }
    }

    /// Takes the value of a future that has succeeded.
    #[inline]
    pub fn success(self: Pin<&mut Self>) -> T {
        match self.output() {
            Ok(value) => value,
            Err(_) => unreachable!("an error ends the join"),
        }
    }
}
