//! Counts descriptors while an executor is running.

/// Leaves out files of procfs and sysfs, which sysmon, upkeep and the allocator open for a moment.
pub fn open_descriptors() -> usize {
    let entries = std::fs::read_dir("/proc/self/fd").unwrap();
    let targets = entries.filter_map(|entry| entry.unwrap().path().read_link().ok());
    targets
        .filter(|target| !target.starts_with("/proc") && !target.starts_with("/sys"))
        .count()
}
