//! `pin!`.

/// Pins variables on the stack, shadowing each with a `Pin<&mut _>` of the same name.
///
/// Write `pin!(a, b);` for variables that exist, or `pin! { let a = ...; let b = ...; }` to
/// declare them.
///
/// Pin a future to poll it by reference, so that it survives a `select!` or a timeout that it
/// loses.
///
/// ```
/// use std::time::Duration;
/// use unstall::time;
///
/// #[unstall::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let job = async {
///         time::sleep(Duration::from_secs(25)).await;
///         "done"
///     };
///     unstall::pin!(job);
///
///     let mut reminders = 0;
///     while time::timeout(Duration::from_secs(10), &mut job).await.is_err() {
///         reminders += 1;
///     }
///     assert_eq!(reminders, 2);
/// }
/// ```
#[macro_export]
macro_rules! pin {
    ($($name:ident),*) => {$(
        #[allow(unused_mut)]
        let mut $name = ::core::pin::pin!($name);
    )*};
    ($(let $name:ident = $value:expr;)*) => {$(
        let $name = $value;
        $crate::pin!($name);
    )*};
}
