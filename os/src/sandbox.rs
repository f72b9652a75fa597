//! Which optional system calls are safe under the seccomp filters of the calling thread.
//!
//! A filter may kill the process for a call, and its rules cannot be read. So under a filter a call
//! is made only if it has already been made under the same filters. Filters can be added at any
//! time and are never removed, so callers ask just before each optional call.
//!
//! `prctl` tells whether a thread has any filter. Telling one filter from two takes the count in
//! `/proc/self/status`, and opening that file is itself optional. It is therefore opened when the
//! program is loaded, right after the loader has opened and read files. The descriptor is kept only
//! if there is a filter by then, as in a container.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::errno::Errno;
use nix::libc;

static TRUSTED: AtomicBool = AtomicBool::new(false);

/// The status file, and the number of filters that the program was loaded under.
static INHERITED: OnceLock<(File, u32)> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn note_inherited_filters() {
        let Ok(status) = File::open("/proc/self/status") else {
            return;
        };
        if let Some(count @ 1..) = filter_count(&status) {
            INHERITED.get_or_init(|| (status, count));
        }
    }
    note_inherited_filters
};

/// `None` before Linux 5.9, or if the program has closed the descriptor. Allocates nothing.
fn filter_count(status: &File) -> Option<u32> {
    let mut text = [0; 4096];
    let length = status.read_at(&mut text, 0).ok()?;
    let mut lines = text[..length].split(|&byte| byte == b'\n');
    let count = lines.find_map(|line| line.strip_prefix(b"Seccomp_filters:\t"))?;
    std::str::from_utf8(count).ok()?.parse().ok()
}

/// The calling thread's filters at one moment. A call that worked under them is safe for as long as
/// [`Filters::now`] gives an equal value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filters {
    /// There are none, or the user vouches for them.
    Harmless,
    /// Only those that the program was loaded under.
    Inherited,
    /// The program has added its own. The total is known only if some were inherited.
    Added(Option<u32>),
}

impl Filters {
    /// Costs one `prctl`, and a `pread` if the program was loaded under a filter.
    pub fn now() -> Self {
        if is_harmless() {
            return Self::Harmless;
        }
        let Some((status, inherited)) = INHERITED.get() else {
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

/// Whether any optional call is safe. Costs one `prctl`.
pub fn is_harmless() -> bool {
    if TRUSTED.load(Relaxed) {
        return true;
    }
    // SAFETY: the call takes no pointer.
    let mode = unsafe { libc::prctl(libc::PR_GET_SECCOMP, 0, 0, 0, 0) };
    // `EINVAL` comes from a kernel that was built without seccomp.
    matches!(Errno::result(mode), Ok(0) | Err(Errno::EINVAL))
}

/// Whether `openat`, `read`, `pread64` and `close` are safe, as needed for procfs and cgroups.
pub fn may_read_files() -> bool {
    matches!(Filters::now(), Filters::Harmless | Filters::Inherited)
}
