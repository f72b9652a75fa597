//! The buffer that carries bytes between a task and a thread that blocks on its behalf.

use std::fmt;
use std::io::{self, ErrorKind, Read};

use super::ReadBuf;

/// The most that one blocking call moves, unless the caller chooses otherwise.
pub(crate) const MAX_CHUNK: usize = 2 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Chunk {
    bytes: Vec<u8>,
    delivered: usize,
}

impl Chunk {
    #[inline]
    pub(crate) fn unread(&self) -> &[u8] {
        &self.bytes[self.delivered..]
    }

    /// Empties it, and lends the vector for filling.
    pub(crate) fn reset(&mut self) -> &mut Vec<u8> {
        self.delivered = 0;
        self.bytes.clear();
        &mut self.bytes
    }

    /// Moves as much as fits into `buf`.
    pub(crate) fn deliver(&mut self, buf: &mut ReadBuf<'_>) {
        self.delivered += buf.put_prefix(self.unread());
    }

    /// Replaces the contents with one blocking read of at most `len` bytes.
    pub(crate) fn read_from(&mut self, mut source: impl Read, len: usize) -> io::Result<()> {
        // Not cleared first: in a run of full reads there is then nothing to zero.
        if len > self.bytes.capacity() {
            self.bytes = vec![0; len];
        }
        self.bytes.resize(len, 0);
        self.delivered = 0;
        let outcome = loop {
            match source.read(&mut self.bytes) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome,
            }
        };
        self.bytes.truncate(*outcome.as_ref().unwrap_or(&0));
        outcome.map(drop)
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.unread().len())
    }
}
