//! File calls that are answered from the kernel's caches, or else decline without waiting.
//!
//! `RESOLVE_CACHED` covers only the lookup of a path. Opening what it names can still wait (a FIFO,
//! a device, a server) or have effects, and so can `statx`: 9p and GFS2 ignore
//! `AT_STATX_DONT_SYNC`. So a path is first opened with `O_PATH`, and its mount is found with
//! `name_to_handle_at` and `statmount`, none of which involves a driver or a server. Anything more
//! is done only on a local mount. Mounts are remembered by an id that is never reused.
//!
//! These calls bypass libc, so they are not made when a library has replaced its file functions.
//! Nor are they made under a seccomp filter. Any failure but "not found" declines.

use std::ffi::CStr;
use std::fs::{File, Metadata};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, FcntlArg, OFlag, OpenHow, ResolveFlag, fcntl, openat2};
use nix::sys::stat::major;
use nix::sys::statfs::{Statfs, fstatfs};
use unstall_os::sandbox::is_harmless;

use super::backlog;
use super::inode::Inode;

/// The longest read done in a poll. Copying this much takes tens of microseconds.
pub(super) const INLINE_LIMIT: usize = 256 * 1024;

/// From `linux/magic.h`: ext2-4, XFS, Btrfs, F2FS and tmpfs. Overlays are missing on purpose, since
/// their layers may be FUSE or NFS.
const LOCAL_FILESYSTEMS: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];

/// What `std::fs` calls for the work that is done here, and what those are known by elsewhere.
const LIBC_FUNCTIONS: [&CStr; 16] = [
    c"open",
    c"open64",
    c"openat",
    c"openat64",
    c"read",
    c"lseek",
    c"lseek64",
    c"statx",
    c"stat",
    c"stat64",
    c"lstat64",
    c"fstat64",
    c"fstatat64",
    c"__xstat64",
    c"__fxstat64",
    c"syscall",
];

/// Which calls can be made in a poll in this process.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Support {
    Nothing,
    OpenFiles,
    Paths,
}

static SUPPORT: OnceLock<Support> = OnceLock::new();

/// Finds out what is supported, so that later calls need not decline. May block.
pub(super) fn learn_support() {
    if SUPPORT.get().is_some() || !is_harmless() {
        return;
    }
    // A kernel with `RESOLVE_CACHED` is also past 5.9 and 5.10, whose `RWF_NOWAIT` can report a
    // false end of file.
    let is_plain = !LIBC_FUNCTIONS.into_iter().any(is_replaced);
    let support = match is_plain.then(|| open_cached(Path::new("/"), OFlag::O_PATH)) {
        Some(Ok(root)) if Mount::of(&root).is_some() => Support::Paths,
        Some(Ok(_)) => Support::OpenFiles,
        _ => Support::Nothing,
    };
    SUPPORT.get_or_init(|| support);
}

fn may_use(wanted: Support) -> bool {
    SUPPORT.get().is_some_and(|&support| support >= wanted) && is_harmless()
}

/// Whether the function `name` comes from somewhere other than libc, as with `LD_PRELOAD`.
fn is_replaced(name: &CStr) -> bool {
    // SAFETY: the name is a C string, and all zeros are a valid `Dl_info`. The file name that
    // `dladdr` gives lives as long as the object, and one that was loaded at start-up stays.
    let object = unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let mut about: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &mut about) == 0 || about.dli_fname.is_null() {
            return !function.is_null();
        }
        CStr::from_ptr(about.dli_fname).to_string_lossy()
    };
    let object = object.rsplit('/').next().unwrap_or_default();
    let of_libc = ["libc.so", "libc-2.", "libpthread", "ld-musl-"];
    !of_libc.iter().any(|start| object.starts_with(start))
}

/// The mounts examined lately: each a [`Mount`] with the verdict below it, or zero. An entry is
/// complete in itself, so it needs no ordering.
static MOUNTS: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];
static NEXT_ENTRY: AtomicUsize = AtomicUsize::new(0);

/// A mount's unique id, which is not zero.
#[derive(Clone, Copy, PartialEq)]
struct Mount(u64);

impl Mount {
    /// `None` before Linux 6.12.
    fn of(file: &File) -> Option<Self> {
        const AT_HANDLE_MNT_ID_UNIQUE: libc::c_int = 0x1;
        // Asks for a handle that cannot be opened, which any filesystem gives from memory.
        const AT_HANDLE_FID: libc::c_int = 0x200;
        let flags = libc::AT_EMPTY_PATH | AT_HANDLE_FID | AT_HANDLE_MNT_ID_UNIQUE;
        // A `struct file_handle`: the room in bytes, a type, and the room.
        let mut handle = [0_u32; 2 + 32];
        handle[0] = 128;
        let (call, fd, mut id) = (libc::SYS_name_to_handle_at, file.as_raw_fd(), 0_u64);
        // SAFETY: the path is a C string, the handle has the room that it declares, and with that
        // flag the id is 64 bits wide.
        let result = unsafe { libc::syscall(call, fd, c"".as_ptr(), &mut handle, &mut id, flags) };
        (result == 0 && id != 0).then_some(Self(id))
    }

    fn is_local(self) -> bool {
        let mut entries = MOUNTS.iter().map(|entry| entry.load(Relaxed));
        if let Some(entry) = entries.find(|entry| entry >> 1 == self.0) {
            return entry & 1 == 1;
        }
        let local = LOCAL_FILESYSTEMS.contains(&self.filesystem());
        let entry = &MOUNTS[NEXT_ENTRY.fetch_add(1, Relaxed) % MOUNTS.len()];
        entry.store(self.0 << 1 | u64::from(local), Relaxed);
        local
    }

    /// The magic number of its filesystem, or zero.
    fn filesystem(self) -> u32 {
        // Calls since Linux 5.1 are numbered alike on every architecture, after an offset.
        const SYS_STATMOUNT: libc::c_long = libc::SYS_openat2 + 20;
        const STATMOUNT_SB_BASIC: u64 = 0x1;
        /// `struct mnt_id_req`: its size, padding, the mount, and what is wanted.
        #[repr(C)]
        struct Request(u32, u32, u64, u64);
        let request = Request(size_of::<Request>() as u32, 0, self.0, STATMOUNT_SB_BASIC);
        // A `struct statmount`, whose fourth word is `sb_magic`.
        let mut answer = [0_u64; 64];
        let room = size_of_val(&answer);
        // SAFETY: the request and the answer are valid for the sizes given.
        unsafe { libc::syscall(SYS_STATMOUNT, &request, &mut answer, room, 0) };
        answer[3] as u32
    }
}

fn open_cached(path: &Path, flags: OFlag) -> Result<File, Errno> {
    const RESOLVE_CACHED: ResolveFlag = ResolveFlag::from_bits_retain(0x20);
    let how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC)
        .resolve(RESOLVE_CACHED);
    openat2(AT_FDCWD, path, how).map(File::from)
}

/// A call's outcome, or `None` if it has to be made on the pool.
pub(super) type Attempt<T> = Option<io::Result<T>>;

/// Passes an `O_PATH` descriptor for `path` to `then`, if it is cached and on a local mount.
fn with_local<T>(
    path: &Path,
    flags: OFlag,
    then: impl FnOnce(File, Mount) -> Option<T>,
) -> Attempt<T> {
    may_use(Support::Paths).then_some(())?;
    let found = match open_cached(path, flags | OFlag::O_PATH) {
        Err(Errno::ENOENT) => return Some(Err(Errno::ENOENT.into())),
        opened => opened.ok()?,
    };
    let mount = Mount::of(&found).filter(|mount| mount.is_local())?;
    then(found, mount).map(Ok)
}

/// Describes a file on a local mount, unless it lacks a write that has been accepted.
fn describe(file: &File) -> Option<Metadata> {
    // A write that ends between a description and the check would be missed, so describe again.
    if !backlog::is_empty() && Inode::of(&file.metadata().ok()?).is_some_and(backlog::is_behind) {
        return None;
    }
    file.metadata().ok()
}

pub(super) fn metadata(path: &Path) -> Attempt<Metadata> {
    with_local(path, OFlag::empty(), |found, _| describe(&found))
}

pub(super) fn symlink_metadata(path: &Path) -> Attempt<Metadata> {
    with_local(path, OFlag::O_NOFOLLOW, |found, _| describe(&found))
}

pub(super) fn exists(path: &Path) -> Attempt<bool> {
    let found = with_local(path, OFlag::empty(), |_, _| Some(()))?;
    Some(Ok(found.is_ok()))
}

/// Opens a regular file on a local mount for reading, and passes it to `then`.
fn with_regular<T>(path: &Path, then: impl FnOnce(File, Metadata) -> Option<T>) -> Attempt<T> {
    with_local(path, OFlag::empty(), |found, mount| {
        found.metadata().ok()?.is_file().then_some(())?;
        drop(found);
        // The path may name something else by now. `O_NONBLOCK` keeps that from waiting, and a
        // lease too; it has no other effect on a regular file.
        let flags = OFlag::O_RDONLY | OFlag::O_LARGEFILE | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let file = open_cached(path, flags).ok()?;
        Mount::of(&file).filter(|&same| same == mount)?;
        let about = describe(&file).filter(Metadata::is_file)?;
        then(file, about)
    })
}

/// Opens a file for reading. The result [is local](local_inode).
pub(super) fn open(path: &Path) -> Attempt<(File, Inode)> {
    with_regular(path, |file, about| {
        fcntl(&file, FcntlArg::F_SETFL(OFlag::empty())).ok()?;
        Some((file, Inode::of(&about)?))
    })
}

pub(super) enum Contents {
    Whole(Vec<u8>),
    /// The file is open and at its start, but is too long or not cached.
    Unread(File),
}

pub(super) fn read(path: &Path) -> Attempt<Contents> {
    with_regular(path, |file, about| {
        if about.len() > INLINE_LIMIT as u64 {
            return Some(Contents::Unread(file));
        }
        // Whatever is appended after the description might as well have come after the read.
        let mut bytes = vec![0; about.len() as usize];
        match read_cached(&file, &mut bytes).ok()? {
            Cached::Read(count) => {
                bytes.truncate(count);
                Some(Contents::Whole(bytes))
            }
            Cached::Missing | Cached::Unsupported => Some(Contents::Unread(file)),
        }
    })
}

/// The inode of `file`, if it is regular, on a local mount, and read through the page cache. Then
/// its seeks, its metadata and [`read_cached`] do not wait. This call itself may.
pub(super) fn local_inode(file: &File) -> Option<Inode> {
    learn_support();
    may_use(Support::OpenFiles).then_some(())?;
    let mount_is_local = Mount::of(file).map(Mount::is_local);
    (mount_is_local != Some(false)).then_some(())?;
    let about = file.metadata().ok().filter(Metadata::is_file)?;
    let local = mount_is_local.unwrap_or_else(|| {
        // Only for a block device, since a network filesystem would ask its server at each open.
        let listed =
            |about: Statfs| LOCAL_FILESYSTEMS.contains(&(about.filesystem_type().0 as u32));
        major(about.dev()) != 0 && fstatfs(file).is_ok_and(listed)
    });
    // With `O_DIRECT`, even `RWF_NOWAIT` waits for the device.
    let buffered = || fcntl(file, FcntlArg::F_GETFL).is_ok_and(|flags| flags & libc::O_DIRECT == 0);
    Inode::of(&about).filter(|_| local && buffered())
}

pub(super) enum Cached {
    Read(usize),
    /// Some of the bytes are not in memory.
    Missing,
    /// No attempt on this file will work.
    Unsupported,
}

/// Fills `buf`, or reads to the end of the file, or leaves the position where it was. Programs
/// count on regular files giving no other short reads. The caller has checked the sandbox.
pub(super) fn read_cached(mut file: &File, buf: &mut [u8]) -> io::Result<Cached> {
    let mut filled = 0;
    while filled < buf.len() {
        match read_nowait(file, &mut buf[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) => {
                if filled > 0 {
                    file.seek_relative(-(filled as i64))?;
                }
                return Ok(match error {
                    Errno::EAGAIN | Errno::EINTR => Cached::Missing,
                    _ => Cached::Unsupported,
                });
            }
        }
    }
    Ok(Cached::Read(filled))
}

/// `preadv2` at the file's position, which nix lacks and older C libraries do too.
fn read_nowait(file: &File, buf: &mut [u8]) -> Result<usize, Errno> {
    let to = libc::iovec {
        iov_base: buf.as_mut_ptr().cast(),
        iov_len: buf.len(),
    };
    // The offset is passed in two halves, and -1 stands for the position.
    let [fd, count, half, flags] =
        [file.as_raw_fd(), 1, -1, libc::RWF_NOWAIT].map(libc::c_long::from);
    // SAFETY: the kernel writes only to `buf`.
    let read = unsafe { libc::syscall(libc::SYS_preadv2, fd, &to, count, half, half, flags) };
    Errno::result(read).map(|count| count as usize)
}
