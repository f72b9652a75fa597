//! The macros, and what their expansions call. Nothing in this module is public API.

#[cfg(feature = "macros")]
pub mod join;
mod pin;
#[cfg(feature = "macros")]
pub mod select;
