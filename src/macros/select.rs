//! `select!`: a parser that gathers the branches one at a time, and the code that races them.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::task::{Context, Poll};

/// Polls several futures in the current task, and runs the handler of the first to finish. The
/// others are dropped before the handler starts. There can be up to 64 branches.
///
/// ```text
/// select! {
///     biased;                                         // optional
///     #[cfg(...)]                                     // optional
///     <pattern> = <future>, if <guard> => <handler>,  // `if` is optional
///     else => <handler>,                              // optional
/// }
/// ```
///
/// The guards are evaluated first, and then every future expression, which may be any
/// [`IntoFuture`]. A branch is out of the race if its guard is false, or once its future yields a
/// value that does not match the pattern. `else` runs when all are out. A branch whose `cfg` is
/// false is not compiled.
///
/// Each poll starts at a random branch, so that a busy one cannot starve the rest. With `biased;`
/// it starts at the top. A task that has used up its budget yields before polling any.
///
/// The futures share one task: while one blocks its thread, none of the others is polled.
///
/// # Examples
///
/// A loop that serves a channel until a deadline. The timer is made outside the loop, so that a
/// message does not restart it:
///
/// ```
/// use std::time::Duration;
/// use unstall::sync::mpsc;
/// use unstall::time;
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let (sender, mut jobs) = mpsc::channel(4);
///     sender.send(20).await?;
///     sender.send(22).await?;
///
///     let mut deadline = std::pin::pin!(time::sleep(Duration::from_secs(60)));
///     let mut total = 0;
///     loop {
///         unstall::select! {
///             Some(job) = jobs.recv() => total += job,
///             () = &mut deadline => break,
///         }
///     }
///     assert_eq!(total, 42);
///     Ok(())
/// }
/// ```
///
/// `biased;` gives a branch priority. A branch that is always ready then starves those below it:
///
/// ```
/// # #[unstall::main]
/// # async fn main() {
/// let winner = unstall::select! {
///     biased;
///     () = async {} => "shutdown",
///     () = async {} => "request",
/// };
/// assert_eq!(winner, "shutdown");
/// # }
/// ```
///
/// A false guard and a pattern that does not match both disable a branch:
///
/// ```
/// # #[unstall::main]
/// # async fn main() {
/// let accepting = false;
/// let outcome = unstall::select! {
///     job = async { 1 }, if accepting => job,
///     Some(job) = async { None } => job,
///     else => 0,
/// };
/// assert_eq!(outcome, 0);
/// # }
/// ```
///
/// # Cancel safety
///
/// The losers are cancelled. In a loop, use only futures that are documented as cancel safe, or
/// pin a future outside the loop and select on `&mut future`.
///
/// # Panics
///
/// If every branch is out and there is no `else`.
#[macro_export]
macro_rules! select {
    ($(biased;)?) => {
        ::core::compile_error!("select! requires at least one branch.")
    };
    (biased; $($branches:tt)*) => {
        $crate::__select_parse!(@begin false $($branches)*)
    };
    ($($branches:tt)*) => {
        $crate::__select_parse!(@begin true $($branches)*)
    };
}

/// Its state is: whether to shuffle, the branches so far, and the unused names and tuple indices.
/// A branch costs one level of recursion, `cfg` included, so that 64 fit in the default limit.
#[doc(hidden)]
#[macro_export]
macro_rules! __select_parse {
    (@begin $shuffle:tt $($input:tt)*) => {
        $crate::__select_parse!(
            $shuffle [] [
                (B0 0) (B1 1) (B2 2) (B3 3) (B4 4) (B5 5) (B6 6) (B7 7)
                (B8 8) (B9 9) (B10 10) (B11 11) (B12 12) (B13 13) (B14 14) (B15 15)
                (B16 16) (B17 17) (B18 18) (B19 19) (B20 20) (B21 21) (B22 22) (B23 23)
                (B24 24) (B25 25) (B26 26) (B27 27) (B28 28) (B29 29) (B30 30) (B31 31)
                (B32 32) (B33 33) (B34 34) (B35 35) (B36 36) (B37 37) (B38 38) (B39 39)
                (B40 40) (B41 41) (B42 42) (B43 43) (B44 44) (B45 45) (B46 46) (B47 47)
                (B48 48) (B49 49) (B50 50) (B51 51) (B52 52) (B53 53) (B54 54) (B55 55)
                (B56 56) (B57 57) (B58 58) (B59 59) (B60 60) (B61 61) (B62 62) (B63 63)
            ] $($input)*
        )
    };
    ($shuffle:tt $branches:tt $unused:tt $(,)?) => {
        $crate::__select_race!($shuffle $branches ::core::panic!(
            "all branches are disabled and there is no else branch"
        ))
    };
    ($shuffle:tt $branches:tt $unused:tt $(,)? else => $otherwise:expr $(,)?) => {
        $crate::__select_race!($shuffle $branches $otherwise)
    };
    // A block needs no comma after it, so it must be tried before an expression: that would run on
    // into a following pattern such as `(a, b)`.
    (
        $shuffle:tt [$($branches:tt)*] [$($next:tt $($unused:tt)*)?] $(,)?
        $(#[cfg($cfg:meta)])? $pattern:pat = $future:expr $(, if $guard:expr)? => $handler:block
        $($rest:tt)*
    ) => {{
        #[cfg(all($($cfg)?))]
        {
            $crate::__select_parse!(
                $shuffle [$($branches)* ($($next)? [$pattern] $future, [$($guard)?] $handler)]
                [$($($unused)*)?] $($rest)*
            )
        }
        #[cfg(not(all($($cfg)?)))]
        {
            $crate::__select_parse!($shuffle [$($branches)*] [$($next $($unused)*)?] $($rest)*)
        }
    }};
    (
        $shuffle:tt [$($branches:tt)*] [$($next:tt $($unused:tt)*)?] $(,)?
        $(#[cfg($cfg:meta)])? $pattern:pat = $future:expr $(, if $guard:expr)? => $handler:expr
        $(, $($rest:tt)*)?
    ) => {{
        #[cfg(all($($cfg)?))]
        {
            $crate::__select_parse!(
                $shuffle [$($branches)* ($($next)? [$pattern] $future, [$($guard)?] $handler)]
                [$($($unused)*)?] $($($rest)*)?
            )
        }
        #[cfg(not(all($($cfg)?)))]
        {
            $crate::__select_parse!($shuffle [$($branches)*] [$($next $($unused)*)?] $($($rest)*)?)
        }
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __select_race {
    ($shuffle:tt [] $otherwise:expr) => {
        $otherwise
    };
    (
        $shuffle:tt
        [$((($name:ident $index:tt) [$pattern:pat] $future:expr, [$($guard:expr)?] $handler:expr))+]
        $otherwise:expr
    ) => {{
        enum __SelectWinner<$($name),+> {
            $($name($name),)+
            Nobody,
        }

        // The block ends the futures' borrows before a handler runs.
        let winner = {
            let mut racing = 0_u64;
            $(racing |= <u64 as ::core::convert::From<bool>>::from(true $(&& $guard)?) << $index;)+

            // Two steps, since only a plain tuple keeps `&mut temporary` alive.
            let futures = ($($future,)+);
            let mut futures = ($(::core::future::IntoFuture::into_future(futures.$index),)+);
            let futures = &mut futures;

            ::core::future::poll_fn(move |cx| {
                ::core::task::ready!($crate::macros::select::poll_budget(cx));
                let count = <[u32]>::len(&[$($index),+]);
                let first = $crate::macros::select::first_branch($shuffle, count);
                for turn in first..first + count {
                    match if turn < count { turn } else { turn - count } {
                        $(
                            #[allow(unreachable_code, unreachable_patterns)]
                            #[allow(unused_mut, unused_variables)]
                            $index if racing & (1 << $index) != 0 => {
                                // SAFETY: the tuple is shadowed, so it stays put until dropped.
                                let future = unsafe {
                                    ::core::pin::Pin::new_unchecked(&mut futures.$index)
                                };
                                // The diverging arm gives a type to an output that has no other.
                                let mut value = match ::core::future::Future::poll(future, cx) {
                                    ::core::task::Poll::Ready(value) => value,
                                    ::core::task::Poll::Pending => continue,
                                };
                                // A pattern moves nothing until its guard has passed, so a guard
                                // that never passes tests the value and leaves it whole.
                                let mut matched = false;
                                match value {
                                    $pattern if { matched = true; false } => ::core::unreachable!(),
                                    _ => {}
                                }
                                if matched {
                                    return ::core::task::Poll::Ready(__SelectWinner::$name(value));
                                }
                                racing &= !(1 << $index);
                            }
                        )+
                        _ => {}
                    }
                }
                match racing {
                    0 => ::core::task::Poll::Ready(__SelectWinner::Nobody),
                    _ => ::core::task::Poll::Pending,
                }
            })
            .await
        };

        #[allow(unused_mut)]
        let mut winner = winner;
        #[allow(unreachable_patterns)]
        match winner {
            $(__SelectWinner::$name($pattern) => $handler,)+
            __SelectWinner::Nobody => $otherwise,
            _ => ::core::unreachable!("the winner stopped matching its pattern"),
        }
    }};
    ($shuffle:tt $unnamed:tt $otherwise:expr) => {
        ::core::compile_error!("select! supports at most 64 branches")
    };
}

/// `Pending` if the task should yield before polling anything.
#[inline]
pub fn poll_budget(cx: &mut Context<'_>) -> Poll<()> {
    crate::bridge::coop::poll_budget_available(cx)
}

/// Where a poll of `count` branches starts.
#[inline]
pub fn first_branch(shuffle: bool, count: usize) -> usize {
    thread_local! {
        static STATE: Cell<u64> = const { Cell::new(0) };
    }

    #[cold]
    fn seed() -> u64 {
        RandomState::new().hash_one(())
    }

    if !shuffle || count == 1 {
        return 0;
    }
    let mut random = unstall_primitives::Rng::with_seed(match STATE.get() {
        0 => seed(),
        state => state,
    });
    let first = random.below(count as u32);
    STATE.set(random.seed());
    first as usize
}
