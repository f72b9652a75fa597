//! The one future type that the extension traits return.
//!
//! They cannot return `impl Future`: behind a generic bound its auto traits would be unknown.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The state of an I/O call in progress.
pub trait Operation {
    /// What success yields.
    type Value;

    /// Does as much as can be done without waiting.
    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Self::Value>>;
}

pin_project_lite::pin_project! {
    /// Runs an [`Operation`]. Like an `async fn`, it is `!Unpin`.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless you `.await` or poll them"]
    #[project(!Unpin)]
    pub struct IoFuture<O> {
        operation: O,
    }
}

#[inline]
pub(super) fn start<O>(operation: O) -> IoFuture<O> {
    IoFuture { operation }
}

impl<O: Operation> Future for IoFuture<O> {
    type Output = io::Result<O::Value>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().operation.resume(cx)
    }
}

/// Inside a loop: unwraps a poll's value, returns its `Pending` or error, and starts the loop
/// again if the call was merely interrupted.
macro_rules! or_retry {
    ($poll:expr) => {
        match std::task::ready!($poll) {
            Ok(value) => value,
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
            Err(error) => return std::task::Poll::Ready(Err(error)),
        }
    };
}
pub(super) use or_retry;

/// Calls `$methods!` with every number format: the reading method, the writing method, the type,
/// whether it is little-endian, and its byte order in words.
macro_rules! number_formats {
    ($methods:ident) => {
        $methods! {
            read_u8 write_u8 u8 false "";
            read_i8 write_i8 i8 false "";
            read_u16 write_u16 u16 false "big-endian ";
            read_i16 write_i16 i16 false "big-endian ";
            read_u32 write_u32 u32 false "big-endian ";
            read_i32 write_i32 i32 false "big-endian ";
            read_u64 write_u64 u64 false "big-endian ";
            read_i64 write_i64 i64 false "big-endian ";
            read_u128 write_u128 u128 false "big-endian ";
            read_i128 write_i128 i128 false "big-endian ";
            read_f32 write_f32 f32 false "big-endian ";
            read_f64 write_f64 f64 false "big-endian ";
            read_u16_le write_u16_le u16 true "little-endian ";
            read_i16_le write_i16_le i16 true "little-endian ";
            read_u32_le write_u32_le u32 true "little-endian ";
            read_i32_le write_i32_le i32 true "little-endian ";
            read_u64_le write_u64_le u64 true "little-endian ";
            read_i64_le write_i64_le i64 true "little-endian ";
            read_u128_le write_u128_le u128 true "little-endian ";
            read_i128_le write_i128_le i128 true "little-endian ";
            read_f32_le write_f32_le f32 true "little-endian ";
            read_f64_le write_f64_le f64 true "little-endian ";
        }
    };
}
pub(super) use number_formats;
