//! The read-ahead buffer that `BufReader` and the copying functions share.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::reads::poll_read_slice;
use crate::io::AsyncRead;

/// Bytes that have been read from a stream but not yet used: `bytes[start..end]`.
pub(super) struct Window {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Window {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            bytes: vec![0; capacity].into_boxed_slice(),
            start: 0,
            end: 0,
        }
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Empties the window. Returns the size of the read that filled it, but only once.
    #[inline]
    pub(super) fn take_last_read(&mut self) -> usize {
        self.start = 0;
        std::mem::take(&mut self.end)
    }

    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    #[inline]
    pub(super) fn consume(&mut self, count: usize) {
        self.start += count.min(self.end - self.start);
    }

    /// Shows the unread bytes, first reading from `reader` if there are none.
    #[inline]
    pub(super) fn poll_fill<R: AsyncRead + ?Sized>(
        &mut self,
        reader: Pin<&mut R>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<&[u8]>> {
        if self.is_empty() {
            self.end = ready!(poll_read_slice(reader, cx, &mut self.bytes))?;
            self.start = 0;
        }
        Poll::Ready(Ok(self.unread()))
    }
}
