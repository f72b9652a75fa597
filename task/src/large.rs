//! Moves a large future or closure to the heap as it enters the runtime.
//!
//! Unoptimised code may copy an argument at every call that it passes through, so a future that
//! fits on a stack three times would overflow it on the way to its cell.

/// Whether a `T` is boxed. Optimised code builds anything that the task cache holds in place.
#[doc(hidden)]
pub const fn is_large<T>() -> bool {
    size_of::<T>()
        > if cfg!(debug_assertions) {
            2 << 10
        } else {
            64 << 10
        }
}

/// Evaluates `$then`, with `$value` passed through `$boxed` first if its type is large.
///
/// A function would be one more call to copy through. The condition is a constant, so only one
/// branch is compiled for each type.
#[doc(hidden)]
#[macro_export]
macro_rules! box_if_large {
    ($boxed:ident($value:ident: $type:ty) => $then:expr) => {
        if const { $crate::is_large::<$type>() } {
            let $value = ::std::boxed::Box::$boxed($value);
            $then
        } else {
            $then
        }
    };
}
