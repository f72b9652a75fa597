//! Compiles one source against both runtimes.

/// Includes a file twice, as the modules `on_tokio` and `on_unstall`. In each, `tokio` names that
/// runtime.
#[macro_export]
macro_rules! on_both {
    ($file:literal) => {
        mod on_tokio {
            use ::real as tokio;
            include!($file);
        }
        mod on_unstall {
            use ::facade as tokio;
            include!($file);
        }
    };
}
