//! Standard output and standard error, written on the blocking pool.

use std::io::{self, IoSlice, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::AsyncWrite;
use super::chunk::MAX_CHUNK;
use super::offload::{Offload, OwedYield, write_out};

macro_rules! output_stream {
    ($type:ident, $function:ident, $name:literal) => {
        #[doc = concat!("The process's ", $name, ", from [`", stringify!($function), "`].")]
        ///
        /// A write returns once its bytes are queued on the blocking pool, and its error comes with
        /// the next write or flush. It cannot be cancelled, and the executor's shutdown waits for
        /// it. Each write appears in one piece, and those of one handle appear in order; flush
        /// before writing through another.
        #[derive(Debug)]
        pub struct $type {
            std: io::$type,
            offload: Offload,
            /// Set by a write, so that the next flush yields at least once.
            owed: OwedYield,
        }

        #[doc = concat!("Makes a new handle to the process's ", $name, ".")]
        ///
        /// Unlike `println!`, it does not block the task's thread when the reader is slow.
        ///
        /// ```
        /// use unstall::io::{self, AsyncWriteExt};
        ///
        /// # #[unstall::main]
        /// # async fn main() -> io::Result<()> {
        #[doc = concat!("let mut output = io::", stringify!($function), "();")]
        /// assert_eq!(output.write(b"ready\n").await?, 6);
        /// // Reports whether the write succeeded.
        /// output.flush().await?;
        /// # Ok(()) }
        /// ```
        pub fn $function() -> $type {
            $type {
                std: io::$function(),
                offload: Offload::default(),
                owed: OwedYield::default(),
            }
        }

        impl AsyncWrite for $type {
            fn poll_write(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                ready!(self.offload.poll_flush(cx))?;
                // Flushing in the same job saves a trip to the pool for each flush.
                let write = |bytes: &[u8]| {
                    let mut stream = io::$function().lock();
                    stream.write_all(bytes).and_then(|()| stream.flush())
                };
                let prepare = |chunk| move || write_out(chunk, write);
                self.owed.set(true);
                let slices = [IoSlice::new(buf)];
                Poll::Ready(self.offload.start_write(&slices, MAX_CHUNK, prepare))
            }

            fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                if self.offload.poll_settle(cx).is_pending() {
                    self.owed.set(false);
                    return Poll::Pending;
                }
                ready!(self.owed.poll_pay(cx));
                self.offload.poll_flush(cx)
            }

            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.poll_flush(cx)
            }
        }

        impl AsFd for $type {
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.std.as_fd()
            }
        }

        impl AsRawFd for $type {
            fn as_raw_fd(&self) -> RawFd {
                self.std.as_raw_fd()
            }
        }
    };
}

output_stream!(Stdout, stdout, "standard output");
output_stream!(Stderr, stderr, "standard error");
