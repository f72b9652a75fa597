//! File calls that are answered from the kernel's caches, or else decline without waiting.
//!
//! `RESOLVE_CACHED` covers only the lookup of a path. Opening what it names can still wait (a FIFO,
//! a device, a server) or have effects, and so can `statx`. So a path is first opened with `O_PATH`,
//! which involves neither driver nor server, and examined with `AT_STATX_DONT_SYNC`. Anything more
//! is done only on a mount known to be local. Finding that out takes `fstatfs`, which may itself
//! ask a server, so it is done on the pool, once per mount.
//!
//! Any failure but "not found" declines, so a syscall that is missing or forbidden costs only speed.

use std::fs::{File, Metadata};
use std::io::{self, IoSliceMut, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

/// The longest read done in a poll. Copying this much takes tens of microseconds.
pub(super) const INLINE_LIMIT: usize = 256 * 1024;

/// From `linux/magic.h`: ext2-4, XFS, Btrfs, F2FS and tmpfs. Overlays are missing on purpose, since
/// their layers may be FUSE or NFS.
const LOCAL_FILESYSTEMS: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];

/// Asks for a mount id that is never reused. Before Linux 6.8 the ordinary one is given instead.
const STATX_MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);

/// The mounts examined lately: each a [`Mount`] with the verdict in its lowest bit, or zero.
/// An entry is complete in itself, so it needs no ordering.
static MOUNTS: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];
static NEXT_ENTRY: AtomicUsize = AtomicUsize::new(0);

/// A mount's id and device, mixed into an even number that is not zero.
#[derive(Clone, Copy, PartialEq)]
struct Mount(u64);

impl Mount {
    fn is_local(self) -> Option<bool> {
        let mut entries = MOUNTS.iter().map(|entry| entry.load(Relaxed));
        let entry = entries.find(|entry| entry & !1 == self.0)?;
        Some(entry & 1 == 1)
    }

    /// Finds out whether it is local, from `file`, which is on it. May block.
    fn examine(self, file: impl AsFd) -> bool {
        self.is_local().unwrap_or_else(|| {
            let listed = |about: fs::StatFs| LOCAL_FILESYSTEMS.contains(&(about.f_type as u32));
            // A kernel with `RESOLVE_CACHED` is also past 5.9 and 5.10, whose `RWF_NOWAIT` can
            // report a false end of file.
            let local = fs::fstatfs(file).is_ok_and(listed)
                && open_cached(Path::new("/"), OFlags::PATH).is_ok();
            let entry = &MOUNTS[NEXT_ENTRY.fetch_add(1, Relaxed) % MOUNTS.len()];
            entry.store(self.0 | u64::from(local), Relaxed);
            local
        })
    }
}

/// What the kernel remembers about an open file.
struct Glance {
    mount: Mount,
    regular: bool,
    len: u64,
}

fn glance(file: impl AsFd) -> Option<Glance> {
    let mount_id = StatxFlags::MNT_ID | STATX_MNT_ID_UNIQUE;
    let wanted = StatxFlags::TYPE | StatxFlags::SIZE | mount_id;
    let how = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let stat = fs::statx(file, c"", how, wanted).ok()?;
    let device = u64::from(stat.stx_dev_major << 20 | stat.stx_dev_minor);
    (stat.stx_mask & mount_id.bits() != 0).then(|| Glance {
        mount: Mount((stat.stx_mnt_id ^ (device << 32)) << 2 | 2),
        regular: FileType::from_raw_mode(stat.stx_mode.into()).is_file(),
        len: stat.stx_size,
    })
}

fn open_cached(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | OFlags::CLOEXEC;
    fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED)
}

/// A call that has to be made on the pool.
#[derive(Default)]
pub(super) struct Declined {
    unknown: Option<(Mount, OwnedFd)>,
}

impl Declined {
    /// Learns what would let the call succeed next time. May block.
    pub(super) fn learn(self) {
        if let Some((mount, file)) = self.unknown {
            mount.examine(file);
        }
    }
}

/// A call's outcome, unless it declined.
pub(super) type Attempt<T> = Result<io::Result<T>, Declined>;

/// Passes an `O_PATH` descriptor for `path` to `then`, if it is cached and on a local mount.
fn with_local<T>(
    path: &Path,
    flags: OFlags,
    then: impl FnOnce(OwnedFd, Glance) -> Option<T>,
) -> Attempt<T> {
    let found = match open_cached(path, flags | OFlags::PATH) {
        Err(Errno::NOENT) => return Ok(Err(Errno::NOENT.into())),
        opened => opened.or(Err(Declined::default()))?,
    };
    let seen = glance(&found).ok_or_else(Declined::default)?;
    match seen.mount.is_local() {
        Some(true) => then(found, seen).map(Ok).ok_or_else(Declined::default),
        Some(false) => Err(Declined::default()),
        None => Err(Declined {
            unknown: Some((seen.mount, found)),
        }),
    }
}

pub(super) fn metadata(path: &Path) -> Attempt<Metadata> {
    with_local(path, OFlags::empty(), |found, _| {
        File::from(found).metadata().ok()
    })
}

pub(super) fn symlink_metadata(path: &Path) -> Attempt<Metadata> {
    with_local(path, OFlags::NOFOLLOW, |found, _| {
        File::from(found).metadata().ok()
    })
}

pub(super) fn exists(path: &Path) -> Attempt<bool> {
    let found = with_local(path, OFlags::empty(), |_, _| Some(()))?;
    Ok(Ok(found.is_ok()))
}

/// Opens a regular file on a local mount for reading, and passes it to `then` with its length.
fn with_regular<T>(path: &Path, then: impl FnOnce(File, u64) -> Option<T>) -> Attempt<T> {
    with_local(path, OFlags::empty(), |found, expected| {
        drop(found);
        expected.regular.then_some(())?;
        // The path may name something else by now. `O_NONBLOCK` keeps that from waiting, and a
        // lease too; it has no other effect on a regular file.
        let file = open_cached(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).ok()?;
        let seen = glance(&file).filter(|seen| seen.regular && seen.mount == expected.mount)?;
        then(file.into(), seen.len)
    })
}

/// Opens a file for reading. The result [is local](is_local).
pub(super) fn open(path: &Path) -> Attempt<File> {
    with_regular(path, |file, _| {
        fs::fcntl_setfl(&file, OFlags::empty()).ok()?;
        Some(file)
    })
}

pub(super) enum Contents {
    Whole(Vec<u8>),
    /// The file is open and at its start, but is too long or not cached.
    Unread(File),
}

pub(super) fn read(path: &Path) -> Attempt<Contents> {
    with_regular(path, |file, len| {
        if len > INLINE_LIMIT as u64 {
            return Some(Contents::Unread(file));
        }
        // Whatever is appended after the glance might as well have come after the read.
        let mut bytes = vec![0; len as usize];
        match read_cached(&file, &mut bytes).ok()? {
            Cached::Read(count) => {
                bytes.truncate(count);
                Some(Contents::Whole(bytes))
            }
            Cached::Missing | Cached::Unsupported => Some(Contents::Unread(file)),
        }
    })
}

/// Whether `file` is regular, on a local mount, and read through the page cache. Then its seeks,
/// its metadata and [`read_cached`] do not wait. This call itself may.
pub(super) fn is_local(file: &File) -> bool {
    // With `O_DIRECT`, even `RWF_NOWAIT` waits for the device.
    glance(file).is_some_and(|seen| seen.regular && seen.mount.examine(file))
        && fs::fcntl_getfl(file).is_ok_and(|flags| !flags.contains(OFlags::DIRECT))
}

pub(super) enum Cached {
    Read(usize),
    /// Some of the bytes are not in memory.
    Missing,
    /// No attempt on this file will work.
    Unsupported,
}

/// Fills `buf`, or reads to the end of the file, or leaves the position where it was. Programs
/// count on regular files giving no other short reads.
pub(super) fn read_cached(mut file: &File, buf: &mut [u8]) -> io::Result<Cached> {
    const CURRENT_POSITION: u64 = u64::MAX;
    let mut filled = 0;
    while filled < buf.len() {
        let rest = &mut [IoSliceMut::new(&mut buf[filled..])];
        match preadv2(file, rest, CURRENT_POSITION, ReadWriteFlags::NOWAIT) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) => {
                if filled > 0 {
                    file.seek_relative(-(filled as i64))?;
                }
                return Ok(match error {
                    Errno::AGAIN | Errno::INTR => Cached::Missing,
                    _ => Cached::Unsupported,
                });
            }
        }
    }
    Ok(Cached::Read(filled))
}
