//! Lowers the descriptor limit, so it has a process to itself.

#![cfg(all(target_os = "linux", not(unstall_fallback)))]

use std::fs::File;

use nix::sys::resource::{Resource, setrlimit};
use unstall_os::Shortage;

#[test]
fn descriptors_are_short_from_three_quarters_of_the_limit() {
    let is_short = || Shortage::now() == Some(Shortage::Descriptors);
    let open = || File::open("/dev/null").ok();
    setrlimit(Resource::RLIMIT_NOFILE, 200, 200).unwrap();
    let mut files: Vec<_> = std::iter::from_fn(open).collect();
    assert!(is_short(), "none is left to ask with");
    files.truncate(files.len() - 45);
    assert!(is_short());
    // With a margin for inherited descriptors whose numbers are above the limit.
    files.truncate(files.len() - 15);
    assert!(!is_short());
}
