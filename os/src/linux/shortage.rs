//! Whether the process is close to its limit of memory or of descriptors.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::libc;
use nix::sys::resource::{Resource, getrlimit};

use super::{procfs, sandbox};
use crate::Shortage;

const MEMORY_PERCENT: u64 = 80;
const DESCRIPTORS_PERCENT: u64 = 75;

impl Shortage {
    /// What is running out, or `None` if nothing is or that cannot be known.
    ///
    /// The first call finds the process's cgroups. Later ones allocate nothing, and see a limit
    /// that has changed but not a move to another cgroup.
    pub fn now() -> Option<Self> {
        if !sandbox::may_read_files() {
            None
        } else if lacks_descriptors() == Some(true) {
            Some(Self::Descriptors)
        } else {
            let mut groups = Cgroup::of_process()?.iter();
            (groups.any(|group| group.lacks_memory() == Some(true))).then_some(Self::Memory)
        }
    }
}

fn exceeds(used: u64, percent: u64, limit: u64) -> bool {
    used.saturating_mul(100) > limit.saturating_mul(percent)
}

/// `fstat` and `getrlimit` are safe under an inherited filter: loading a program calls both.
fn lacks_descriptors() -> Option<bool> {
    let folder = match File::open("/proc/self/fd") {
        Ok(folder) => folder,
        Err(error) => return Some([libc::EMFILE, libc::ENFILE].contains(&error.raw_os_error()?)),
    };
    // From Linux 6.2 the folder's size is the count. Before, it is zero, and the lowest free number
    // gives a lower bound. Listing the folder would take milliseconds.
    let count = nix::sys::stat::fstat(&folder).map_or(0, |status| status.st_size as u64);
    let used = count.saturating_sub(1).max(folder.as_raw_fd() as u64);
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    Some(exceeds(used, DESCRIPTORS_PERCENT, limit as _))
}

/// What one version of cgroups calls things.
struct Names {
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of `memory.stat` for what the kernel can take back. tmpfs is not among them.
    reclaimable: &'static [&'static str],
}

const V1: Names = Names {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    reclaimable: &["total_inactive_file", "total_active_file"],
};

const V2: Names = Names {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    reclaimable: &["inactive_file", "active_file", "slab_reclaimable"],
};

/// The files of one cgroup's memory controller.
struct Cgroup {
    limits: Vec<PathBuf>,
    usage: PathBuf,
    stat: PathBuf,
    reclaimable: &'static [&'static str],
}

impl Cgroup {
    /// The process's own, and each ancestor that it can see.
    fn of_process() -> Option<&'static [Self]> {
        static FOUND: OnceLock<Vec<Cgroup>> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return Some(found);
        }
        let lines = |path| {
            let lines = BufReader::new(File::open(path).ok()?).split(b'\n');
            let text = |line: Vec<u8>| String::from_utf8_lossy(&line).into_owned();
            Some(lines.map_while(Result::ok).map(text).collect::<Vec<_>>())
        };
        let found = Self::find(
            &lines("/proc/self/cgroup")?,
            &lines("/proc/self/mountinfo")?,
        );
        Some(FOUND.get_or_init(|| found.unwrap_or_default()))
    }

    /// The formats are in cgroups(7) and proc_pid_mountinfo(5).
    fn find(memberships: &[String], mounts: &[String]) -> Option<Vec<Self>> {
        let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
        let memberships =
            || (memberships.iter()).flat_map(|line| line.split_once(':')?.1.split_once(':'));
        // A controller that is bound to version 1 is missing from version 2.
        let v1 = memberships().find(|(controllers, _)| has_memory(controllers));
        let (_, path) =
            v1.or_else(|| memberships().find(|(controllers, _)| controllers.is_empty()))?;
        let names = if v1.is_some() { &V1 } else { &V2 };
        mounts.iter().rev().find_map(|line| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let mut filesystem = filesystem.split(' ');
            let is_ours = match (filesystem.next()?, filesystem.nth(1)?) {
                ("cgroup", options) => has_memory(options),
                (kind, _) => kind == "cgroup2" && v1.is_none(),
            };
            let mut mount = mount.split(' ');
            let (root, point) = (mount.nth(3)?, Path::new(mount.next()?));
            let folders = Path::new(path).strip_prefix(root).ok()?.ancestors();
            is_ours.then(|| {
                folders
                    .map(|folder| Self::at(&point.join(folder), names))
                    .collect()
            })
        })
    }

    fn at(folder: &Path, names: &Names) -> Self {
        Self {
            limits: names.limits.iter().map(|name| folder.join(name)).collect(),
            usage: folder.join(names.usage),
            stat: folder.join("memory.stat"),
            reclaimable: names.reclaimable,
        }
    }

    /// `None` if it has no limit. `memory.stat` is the dearest file, so it is read last.
    fn lacks_memory(&self) -> Option<bool> {
        // Version 2 writes "max" for no limit, and version 1 a number close to `i64::MAX`.
        let number = |path: &PathBuf| Some(procfs::read_numbers::<1>(File::open(path).ok()?)?[0]);
        let limits = self.limits.iter().filter_map(number);
        let limit = limits.min().filter(|&limit| limit < 1 << 62)?;
        let usage = number(&self.usage)?;
        let is_near = |used| exceeds(used, MEMORY_PERCENT, limit);
        Some(is_near(usage) && is_near(usage.saturating_sub(self.reclaimable()?)))
    }

    fn reclaimable(&self) -> Option<u64> {
        let mut text = [0; 4096];
        let lines = procfs::read_text(File::open(&self.stat).ok()?, &mut text)?.lines();
        (lines.filter_map(|line| line.split_once(' ')))
            .filter(|(name, _)| self.reclaimable.contains(name))
            .map(|(_, bytes)| bytes.parse::<u64>().ok())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each cgroup lacks memory, innermost first. `@` in `mounts` is a folder of `files`.
    fn verdicts(memberships: &str, mounts: &str, files: &[(&str, &str)]) -> Vec<Option<bool>> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        let mounts = mounts.replace('@', folder.path().to_str().unwrap());
        let lines = |text: &str| text.lines().map(String::from).collect::<Vec<_>>();
        let groups = Cgroup::find(&lines(memberships), &lines(&mounts)).unwrap();
        groups.iter().map(Cgroup::lacks_memory).collect()
    }

    #[test]
    fn version_2_heeds_ancestors_and_the_lower_limit_but_not_the_page_cache() {
        let mounts =
            "1 0 0:1 / @ rw shared:9 - cgroup2 cgroup2 rw\n2 0 0:2 / /x rw - tmpfs none rw";
        let files = [
            ("a/b/c/memory.max", "max"),
            ("a/b/c/memory.current", "990"),
            ("a/b/memory.max", "1000"),
            ("a/b/memory.current", "990"),
            ("a/b/memory.stat", "inactive_file 100\nactive_file 90"),
            ("a/memory.max", "9000"),
            ("a/memory.high", "2000"),
            ("a/memory.current", "1701"),
            ("a/memory.stat", "file 900\nshmem 800\ninactive_file 100"),
        ];
        let expected = [None, Some(false), Some(true), None];
        assert_eq!(verdicts("0::/a/b/c", mounts, &files), expected);
    }

    #[test]
    fn version_1_is_found_beside_version_2_and_below_the_root_of_its_mount() {
        let memberships = "5:cpu:/other\n4:memory:/docker/x/y\n0::/";
        let mounts = "1 0 0:1 /docker/x @/memory rw - cgroup cgroup rw,memory\n\
                      2 0 0:2 / @/cpu rw - cgroup cgroup rw,cpu\n\
                      3 0 0:3 / @/unified rw - cgroup2 cgroup2 rw";
        let files = [
            ("memory/y/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/y/memory.usage_in_bytes", "900"),
            ("memory/memory.limit_in_bytes", "1000"),
            ("memory/memory.usage_in_bytes", "900"),
            ("memory/memory.stat", "active_file 90\ntotal_active_file 90"),
        ];
        assert_eq!(verdicts(memberships, mounts, &files), [None, Some(true)]);
    }
}
