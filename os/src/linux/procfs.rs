//! Reads small files of procfs and cgroups without allocating, since another thread may be stuck
//! inside the allocator.

use std::fs::File;
use std::io::{Cursor, Read, Write};

use super::{Thread, sandbox};

impl Thread {
    /// Opens `/proc/self/task/<id>/<name>`, if the sandbox allows it.
    pub(super) fn open(&self, name: &str) -> Option<File> {
        let mut path = Cursor::new([0; 48]);
        write!(path, "/proc/self/task/{}/{name}", self.id()).ok()?;
        sandbox::open(std::str::from_utf8(&path.get_ref()[..path.position() as usize]).ok()?)
    }
}

/// As much of the file's text as one read puts in `buffer`.
pub(super) fn read_text(mut file: File, buffer: &mut [u8]) -> Option<&str> {
    let length = file.read(buffer).ok()?;
    std::str::from_utf8(&buffer[..length]).ok()
}

/// The first numbers of a one-line file.
pub(super) fn read_numbers<const N: usize>(file: File) -> Option<[u64; N]> {
    let mut line = [0; 128];
    let mut words = read_text(file, &mut line)?.split_ascii_whitespace();
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = words.next()?.parse().ok()?;
    }
    Some(numbers)
}
