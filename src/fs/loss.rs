//! Remembering that accepted bytes failed to reach a file.

use std::fs::File;
use std::io::{self, ErrorKind, Seek};

use unstall_os::sandbox::is_harmless;
use unstall_primitives::Mutex;

/// The first such failure of an open file, shared by its clones.
#[derive(Default)]
pub(super) struct Loss(Mutex<Option<Lost>>);

struct Lost {
    kind: ErrorKind,
    code: Option<i32>,
    /// No byte is missing before this offset.
    from: u64,
}

impl Loss {
    fn note(&self, error: &io::Error, from: u64) {
        let (kind, code) = (error.kind(), error.raw_os_error());
        let mut lost = self.0.lock();
        let lost = lost.get_or_insert(Lost { kind, code, from });
        lost.from = lost.from.min(from);
    }

    /// Call it straight after the write, which left the position at the first lost byte. May block.
    pub(super) fn note_failed_write(&self, error: &io::Error, mut file: &File) {
        // The position of a file that appends can be past its end.
        let offset = || {
            Some(
                file.stream_position()
                    .ok()?
                    .min(file.metadata().ok()?.len()),
            )
        };
        let from = is_harmless().then(offset).flatten();
        self.note(error, from.unwrap_or(0));
    }

    /// The kernel reports a failed write-back once, and then treats the pages as clean.
    pub(super) fn note_failed_sync(&self, error: &io::Error) {
        if let Some(libc::EIO | libc::ENOSPC | libc::EDQUOT) = error.raw_os_error() {
            self.note(error, 0);
        }
    }

    /// A program that cuts its file off before the lost bytes has given them up.
    pub(super) fn note_resize(&self, len: u64) {
        self.0.lock().take_if(|lost| len <= lost.from);
    }

    pub(super) fn check(&self) -> io::Result<()> {
        self.0.lock().as_ref().map_or(Ok(()), |lost| {
            Err(lost
                .code
                .map_or(lost.kind.into(), io::Error::from_raw_os_error))
        })
    }
}
