//! Everything behind the `io-util` feature: the extension traits, adapters and in-memory streams.

mod buf_read_ext;
mod buf_reader;
mod buf_stream;
mod buf_writer;
mod combine;
mod copy;
mod endless;
mod operation;
mod pipe;
mod read_ext;
mod reads;
mod seek_ext;
mod split;
mod text;
mod window;
mod write_ext;

pub use buf_read_ext::{AsyncBufReadExt, Lines, Split};
pub use buf_reader::BufReader;
pub use buf_stream::BufStream;
pub use buf_writer::BufWriter;
pub use combine::{Chain, Join, Take, join};
pub use copy::{copy, copy_bidirectional, copy_bidirectional_with_sizes, copy_buf};
pub use endless::{Empty, Repeat, Sink, empty, repeat, sink};
#[allow(deprecated)]
pub use pipe::{DuplexStream, SimplexStream, duplex, simplex};
pub use read_ext::AsyncReadExt;
pub use seek_ext::AsyncSeekExt;
pub use split::{ReadHalf, WriteHalf, split};
pub use write_ext::AsyncWriteExt;

/// The size of a buffer whose owner chose none.
const DEFAULT_CAPACITY: usize = 8 * 1024;

/// The four ways to reach the stream that a wrapper keeps in its pinned field `inner`.
macro_rules! inner_accessors {
    ($stream:ident) => {
        /// Borrows the wrapped stream.
        pub fn get_ref(&self) -> &$stream {
            &self.inner
        }

        /// Borrows the wrapped stream. I/O done through it bypasses this wrapper.
        pub fn get_mut(&mut self) -> &mut $stream {
            &mut self.inner
        }

        /// Borrows the wrapped stream, pinned. I/O done through it bypasses this wrapper.
        pub fn get_pin_mut(self: Pin<&mut Self>) -> Pin<&mut $stream> {
            self.project().inner
        }

        /// Unwraps the stream. Whatever the wrapper holds is lost.
        pub fn into_inner(self) -> $stream {
            self.inner
        }
    };
}
use inner_accessors;
