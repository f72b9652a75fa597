//! Appending bytes to a `String` only once they are known to be UTF-8.

use std::io::{self, ErrorKind};
use std::{mem, str};

/// An empty vector in which to gather bytes for `string`, reusing its memory if it is unused.
pub(super) fn scratch_for(string: &mut String) -> Vec<u8> {
    if string.is_empty() {
        mem::take(string).into_bytes()
    } else {
        Vec::new()
    }
}

/// Appends all of `bytes` or none, and returns their number.
#[inline]
pub(super) fn append(string: &mut String, bytes: &[u8]) -> io::Result<usize> {
    string.push_str(str::from_utf8(bytes).map_err(|_| invalid(string, bytes))?);
    Ok(bytes.len())
}

/// Like [`append`], but without a copy if `string` is empty.
pub(super) fn append_owned(string: &mut String, bytes: Vec<u8>) -> io::Result<usize> {
    if !string.is_empty() {
        return append(string, &bytes);
    }
    *string = String::from_utf8(bytes).map_err(|error| invalid("", error.as_bytes()))?;
    Ok(string.len())
}

/// The error's position counts from the start of the string, not of the new bytes.
#[cold]
fn invalid(before: &str, bytes: &[u8]) -> io::Error {
    let whole = [before.as_bytes(), bytes].concat();
    let error = str::from_utf8(&whole).expect_err("text cannot repair the bytes after it");
    io::Error::new(ErrorKind::InvalidData, error)
}
