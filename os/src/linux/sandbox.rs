//! Which optional system calls are safe under the seccomp filters of the calling thread.
//!
//! A filter may kill the process for a call, and its rules cannot be read. So under a filter a call
//! is made only if it has already been made under the same filters. Filters can be added at any
//! time and are never removed, so callers ask just before each optional call.
//!
//! `prctl` tells whether a thread has any filter. Telling one filter from two takes the count in
//! `/proc/self/status`, and opening that file is itself optional. It is therefore opened when the
//! program is loaded, right after the loader has opened and read files, and only if there is a
//! filter by then, as in a container.
//!
//! Two cases cannot be seen. A filter may arrive from another thread between a question and its
//! call. And the count is the main thread's, so under an inherited filter, one that another thread
//! adds for itself alone passes for [`Filters::Inherited`].

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::errno::Errno;
use nix::libc;

pub use crate::filters::Filters;

static TRUSTED: AtomicBool = AtomicBool::new(false);

/// What `seccomp_mode` said when the program was loaded.
static MODE_AT_LOAD: OnceLock<nix::Result<libc::c_int>> = OnceLock::new();

/// The status file, and the number of filters that the program was loaded under.
static INHERITED: OnceLock<(File, u32)> = OnceLock::new();

/// Set in a forked child, where the status file is still the parent's.
static FORKED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = note_inherited_filters;

extern "C" fn note_inherited_filters() {
    extern "C" fn note_fork() {
        FORKED.store(true, Relaxed);
    }
    if means_no_filter(*MODE_AT_LOAD.get_or_init(seccomp_mode)) {
        return;
    }
    // A standard stream that was closed must not come to mean this file.
    let status = File::open("/proc/self/status").ok();
    let Some(status) = status.filter(|file| file.as_raw_fd() > libc::STDERR_FILENO) else {
        return;
    };
    if let Some(count) = filter_count(&status) {
        INHERITED.get_or_init(|| (status, count));
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
    }
}

fn seccomp_mode() -> nix::Result<libc::c_int> {
    // SAFETY: the call takes no pointer.
    Errno::result(unsafe { libc::prctl(libc::PR_GET_SECCOMP, 0, 0, 0, 0) })
}

/// `EINVAL` comes from a kernel that was built without seccomp.
fn means_no_filter(mode: nix::Result<libc::c_int>) -> bool {
    matches!(mode, Ok(0) | Err(Errno::EINVAL))
}

/// `None` before Linux 5.9, or if the program has closed the descriptor. Allocates nothing.
fn filter_count(status: &File) -> Option<u32> {
    let mut text = [0; 4096];
    let length = status.read_at(&mut text, 0).ok()?;
    let mut lines = text[..length].split(|&byte| byte == b'\n');
    let count = lines.find_map(|line| line.strip_prefix(b"Seccomp_filters:\t"))?;
    std::str::from_utf8(count).ok()?.parse().ok()
}

impl Filters {
    /// Costs one `prctl`, or a `pread` if the program was loaded under a filter.
    pub fn now() -> Self {
        if is_harmless() {
            return Self::Harmless;
        }
        let Some((status, inherited)) = INHERITED.get().filter(|_| !FORKED.load(Relaxed)) else {
            return Self::Added(None);
        };
        match filter_count(status) {
            Some(count) if count == *inherited => Self::Inherited,
            count => Self::Added(count),
        }
    }
}

/// Declares that the process's filters refuse calls with an error, and never kill it.
pub fn trust() {
    TRUSTED.store(true, Relaxed);
}

/// Whether any optional call is safe. Costs at most one `prctl`.
pub fn is_harmless() -> bool {
    if TRUSTED.load(Relaxed) {
        return true;
    }
    // Filters are never removed, and only a filter can change the answer.
    let at_load = MODE_AT_LOAD.get().copied().unwrap_or(Ok(0));
    means_no_filter(at_load) && seccomp_mode() == at_load
}

/// Whether `openat`, `read`, `pread64` and `close` are safe, as needed for procfs and cgroups.
pub fn may_read_files() -> bool {
    matches!(Filters::now(), Filters::Harmless | Filters::Inherited)
}

/// Opens a file of procfs or cgroups, if [`may_read_files`]. Only `read` is safe on it:
/// `read_to_end` and `read_to_string` also call `statx` and `lseek`.
pub fn open(path: impl AsRef<std::path::Path>) -> Option<File> {
    may_read_files().then(|| File::open(path).ok())?
}
