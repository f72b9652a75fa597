//! `fs`, by both of its routes: inside the poll, and on the blocking pool.

use std::collections::BTreeSet;
use std::io::{Cursor, ErrorKind};
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use rustix::fs::{Advice, CWD, FileType, Mode, fadvise, mknodat};
use unstall::fs::{self, File};
use unstall::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use unstall::time::timeout;

use crate::support::{poll_once, random_bytes, random_seek, run, scratch};

/// The first call that is made goes to the pool, so each is made several times.
async fn assert_agrees_with_std(path: &Path) {
    fn kind<T>(result: std::io::Result<T>) -> Result<T, ErrorKind> {
        result.map_err(|error| error.kind())
    }
    let summary =
        |about: std::fs::Metadata| (about.file_type(), about.len(), about.modified().ok());
    for _ in 0..3 {
        assert_eq!(kind(fs::read(path).await), kind(std::fs::read(path)));
        assert_eq!(
            kind(fs::read_to_string(path).await),
            kind(std::fs::read_to_string(path))
        );
        assert_eq!(
            kind(fs::try_exists(path).await),
            kind(std::fs::exists(path))
        );
        assert_eq!(
            kind(File::open(path).await).err(),
            kind(std::fs::File::open(path)).err()
        );
        let ours = [fs::metadata(path).await, fs::symlink_metadata(path).await];
        let theirs = [std::fs::metadata(path), std::fs::symlink_metadata(path)];
        let [ours, theirs] = [ours, theirs].map(|both| both.map(|it| kind(it).map(summary)));
        assert_eq!(ours, theirs, "{path:?}");
    }
}

#[test]
fn every_kind_of_path_gives_what_std_gives() {
    run(async {
        let dir = tempfile::tempdir().unwrap();
        let at = |name| dir.path().join(name);
        fs::write(at("empty"), "").await.unwrap();
        fs::write(at("text"), String::from("héllo")).await.unwrap();
        fs::write(at("large"), random_bytes(&mut Rng::with_seed(1), 300_000))
            .await
            .unwrap();
        fs::symlink("text", at("link")).await.unwrap();
        fs::symlink("missing", at("broken")).await.unwrap();
        fs::symlink("loop", at("loop")).await.unwrap();
        let names = [
            "empty", "text", "large", "link", "broken", "loop", "missing", ".", "text/x", "\0",
        ];
        for name in names {
            assert_agrees_with_std(&at(name)).await;
        }
        for path in ["", "/dev/null", "/proc/version"] {
            assert_agrees_with_std(Path::new(path)).await;
        }
    });
}

#[test]
fn a_file_behaves_like_a_cursor_even_when_reads_are_cancelled() {
    run(async {
        for seed in 0..20 {
            let (rng, (_dir, path)) = (&mut Rng::with_seed(seed), scratch());
            let mut file = File::create_new(&path).await.unwrap();
            if seed % 2 == 0 {
                file = File::from_std(file.into_std().await);
            }
            let mut model = Cursor::new(Vec::new());
            for _ in 0..60 {
                let len = rng.usize(1..100);
                let mut bytes = random_bytes(rng, len);
                match rng.u8(..6) {
                    0 | 1 => {
                        file.write_all(&bytes).await.unwrap();
                        model.write_all(&bytes).await.unwrap();
                    }
                    2 | 3 => {
                        let count = match poll_once(file.read(&mut bytes)) {
                            std::task::Poll::Ready(count) => count.unwrap(),
                            _ if rng.bool() => continue,
                            _ => file.read(&mut bytes).await.unwrap(),
                        };
                        let mut expected = vec![0; count];
                        model.read_exact(&mut expected).await.unwrap();
                        assert_eq!(bytes[..count], expected, "seed {seed}");
                    }
                    4 => {
                        let to = random_seek(rng);
                        assert_eq!(
                            file.seek(to).await.ok(),
                            model.seek(to).await.ok(),
                            "seed {seed}"
                        );
                    }
                    _ => {
                        file.set_len(5 * len as u64).await.unwrap();
                        model.get_mut().resize(5 * len, 0);
                    }
                }
            }
            assert_eq!(
                file.metadata().await.unwrap().len(),
                model.get_ref().len() as u64
            );
            assert_eq!(
                &std::fs::read(&path).unwrap(),
                model.get_ref(),
                "seed {seed}"
            );
        }
    });
}

#[test]
fn a_partly_cached_file_gives_no_short_read() {
    run(async {
        let (_dir, path) = scratch();
        let data = random_bytes(&mut Rng::with_seed(1), 200_000);
        let mut writer = File::create(&path).await.unwrap();
        for page in data.chunks(4096) {
            writer.write_all(page).await.unwrap();
        }
        writer.sync_all().await.unwrap();
        let evict_tail =
            || fadvise(&writer, 65_536, None::<NonZero<u64>>, Advice::DontNeed).unwrap();

        let (mut file, mut bytes) = (File::open(&path).await.unwrap(), vec![0; data.len()]);
        evict_tail();
        assert_eq!(file.read(&mut bytes).await.unwrap(), data.len());
        evict_tail();
        assert!(bytes == data && fs::read(&path).await.unwrap() == data);
    });
}

#[test]
fn a_failed_write_is_reported_by_the_next_flush_or_sync() {
    run(async {
        let (_dir, path) = scratch();
        fs::write(&path, b"kept").await.unwrap();
        let mut read_only = File::open(&path).await.unwrap();
        read_only.write_all(b"lost").await.unwrap();
        assert_eq!(read_only.read_u8().await.unwrap(), b'k');
        assert!(read_only.flush().await.is_err());
        read_only.write_all(b"lost").await.unwrap();
        assert!(read_only.sync_all().await.is_err());
        assert!(read_only.flush().await.is_err());
    });
}

#[test]
fn into_std_outwaits_a_cancelled_sync() {
    run(async {
        let (_dir, path) = scratch();
        let mut file = File::create(&path).await.unwrap();
        file.write_all(b"four").await.unwrap();
        file.flush().await.unwrap();
        let _ = poll_once(file.sync_all());
        assert_eq!(file.into_std().await.metadata().unwrap().len(), 4);
    });
}

#[test]
fn a_long_directory_is_listed_in_full() {
    run(async {
        let (_dir, path) = scratch();
        fs::DirBuilder::new()
            .recursive(true)
            .create(path.join("0"))
            .await
            .unwrap();
        for number in 1..224 {
            std::fs::write(path.join(number.to_string()), "").unwrap();
        }
        let (mut listing, mut seen) = (fs::read_dir(&path).await.unwrap(), BTreeSet::new());
        while let Some(entry) = listing.next_entry().await.unwrap() {
            assert_eq!(
                entry.file_type().await.unwrap().is_dir(),
                entry.file_name() == "0"
            );
            assert!(seen.insert(entry.path()));
        }
        assert_eq!(seen.len(), 224);
    });
}

#[test]
fn field_14_a_timeout_fires_around_a_fifo_with_no_writer() {
    run(async {
        let (_dir, path) = scratch();
        mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0).unwrap();
        // With the path cached and the mount known, only the file's type keeps it out of the poll.
        for _ in 0..2 {
            fs::metadata(&path).await.unwrap();
        }
        let (mut open, mut read) = (Box::pin(File::open(&path)), Box::pin(fs::read(&path)));
        let brief = Duration::from_millis(10);
        assert!(timeout(brief, &mut open).await.is_err());
        let writer = File::create(&path).await.unwrap();
        let mut reader = open.await.unwrap();
        assert!(timeout(brief, reader.read_u8()).await.is_err());
        assert!(timeout(brief, &mut read).await.is_err());

        // The pool's threads are released by writers that come and go.
        drop(writer);
        while timeout(brief, &mut read).await.is_err() {
            drop(File::create(&path).await.unwrap());
        }
    });
}

/// Makes the syscall `number` fail with `errno` on this thread and those that it starts.
fn forbid(number: libc::c_long, errno: libc::c_int) {
    use libc::*;
    let step = |code: u32, jf, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, number as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | errno as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let program = sock_fprog {
        len: 4,
        filter: steps.as_mut_ptr(),
    };
    let (on, unused): (c_ulong, c_ulong) = (1, 0);
    // SAFETY: the arguments are as prctl(2) describes, and the program outlives the call. The last
    // call is stopped before its arguments are read.
    unsafe {
        assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, on, unused, unused, unused), 0);
        assert_eq!(
            prctl(PR_SET_SECCOMP, c_ulong::from(SECCOMP_MODE_FILTER), &program),
            0
        );
        assert_eq!(syscall(number), -1);
    }
    assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(errno));
}

#[test]
fn a_refused_syscall_falls_to_the_pool() {
    let (_dir, path) = scratch();
    std::fs::write(&path, "text").unwrap();
    run(assert_agrees_with_std(&path));
    for syscall in [libc::SYS_openat2, libc::SYS_preadv2] {
        for errno in [libc::ENOSYS, libc::EPERM] {
            let confined = || {
                forbid(syscall, errno);
                run(async {
                    assert_agrees_with_std(&path).await;
                    let mut file = File::open(&path).await.unwrap();
                    assert_eq!(file.read_u8().await.unwrap(), b't');
                });
            };
            std::thread::scope(|scope| drop(scope.spawn(confined)));
        }
    }
}
