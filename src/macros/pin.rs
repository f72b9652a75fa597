//! `pin!`.

/// Pins variables on the stack, shadowing each with a `Pin<&mut _>` of the same name.
///
/// Write `pin!(a, b);` for variables that exist, or `pin! { let a = ...; let b = ...; }` to
/// declare them.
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
