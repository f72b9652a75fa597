//! What becomes of a write that has been accepted: who sees it, and who hears that it failed.

use std::io::{Read, SeekFrom};
use std::path::Path;
use std::sync::mpsc;

use futures::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use unstall::Executor;
use unstall::fs::{self, File};
use unstall::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use crate::support::{child_for, poll_once, run, scratch};

fn with_pool_of(threads: usize) -> Executor {
    let mut builder = Executor::builder();
    builder.current_thread().max_blocking_threads(threads);
    builder.build().unwrap()
}

/// Has "hello" accepted for `path` by an executor whose pool runs nothing until the guard is gone.
fn unwritten(path: &Path, adopted: bool) -> impl Sized + use<> {
    let executor = with_pool_of(1);
    let (gate, closed) = mpsc::channel::<()>();
    executor.block_on(async {
        let mut file = match adopted {
            true => File::from_std(std::fs::File::create(path).unwrap()),
            false => File::create(path).await.unwrap(),
        };
        unstall::task::spawn_blocking(move || closed.recv());
        assert!(poll_once(file.write_all(b"hello")).is_ready());
    });
    (gate, executor)
}

#[test]
fn every_later_call_sees_an_accepted_write() {
    for (call, adopted) in (0..14).flat_map(|call| [(call, false), (call, true)]) {
        let (dir, path) = scratch();
        let other = dir.path().join("other");
        let executor = with_pool_of(1);
        let mut options = File::options();
        options.read(true).write(true).create(true);
        let mut open = executor.block_on(options.open(&path)).unwrap();
        let held = unwritten(&path, adopted);
        executor.block_on(async {
            let (mut expected, mut at) = ("hello", &path);
            match call {
                0 => assert_eq!(fs::read(&path).await.unwrap(), b"hello"),
                1 => assert_eq!(fs::metadata(&path).await.unwrap().len(), 5),
                2 => assert_eq!(fs::symlink_metadata(&path).await.unwrap().len(), 5),
                3 => assert_eq!(open.read_u8().await.unwrap(), b'h'),
                4 => assert_eq!(open.seek(SeekFrom::End(0)).await.unwrap(), 5),
                5 => assert_eq!(open.metadata().await.unwrap().len(), 5),
                6 => assert_eq!(fs::copy(&path, &other).await.unwrap(), 5),
                7 => open.sync_all().await.unwrap(),
                8 => {
                    fs::rename(&path, &other).await.unwrap();
                    at = &other;
                }
                9 => {
                    open.write_all(b"j").await.unwrap();
                    open.flush().await.unwrap();
                    expected = "jello";
                }
                10 => {
                    open.set_len(2).await.unwrap();
                    expected = "he";
                }
                11 => {
                    fs::write(&path, "new").await.unwrap();
                    expected = "new";
                }
                12 => {
                    File::create(&path).await.unwrap();
                    expected = "";
                }
                _ => {
                    let mut listing = fs::read_dir(dir.path()).await.unwrap();
                    let entry = listing.next_entry().await.unwrap().unwrap();
                    assert_eq!(entry.metadata().await.unwrap().len(), 5);
                }
            }
            assert_eq!(std::fs::read_to_string(at).unwrap(), expected, "{call}");
            drop(held);
            assert_eq!(std::fs::read_to_string(at).unwrap(), expected, "{call}");
        });
    }
}

#[test]
fn field_26_a_file_dropped_unflushed_is_read_in_full() {
    let (_dir, path) = scratch();
    for threads in [1, 512] {
        with_pool_of(threads).block_on(async {
            for _ in 0..100 {
                let mut file = File::create(&path).await.unwrap();
                file.write_all(b"hello").await.unwrap();
                drop(file);
                assert_eq!(fs::read(&path).await.unwrap(), b"hello");
                fs::remove_file(&path).await.unwrap();
            }
        });
    }
}

#[test]
fn appends_through_many_files_keep_their_order() {
    for threads in [1, 3, 512] {
        let (_dir, path) = scratch();
        with_pool_of(threads).block_on(async {
            let mut options = File::options();
            options.append(true).create(true);
            let mut files = Vec::new();
            for opened in join_all((0..50).map(|_| options.open(&path))).await {
                let file = opened.unwrap();
                files.push(match files.len() % 2 {
                    0 => File::from_std(file.into_std().await),
                    _ => file,
                });
            }
            for byte in 0..=255 {
                files[usize::from(byte) % 50].write_u8(byte).await.unwrap();
            }
            assert_eq!(fs::read(&path).await.unwrap(), Vec::from_iter(0..=255));
            join_all(files.into_iter().map(File::into_std)).await;
        });
    }
}

#[test]
fn a_stuck_write_holds_up_neither_other_files_nor_its_reader() {
    let (dir, path) = scratch();
    let fifo = dir.path().join("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    with_pool_of(2).block_on(async {
        let mut options = File::options();
        let mut reader = options.read(true).write(true).open(&fifo).await.unwrap();
        let mut writer = File::from_std(std::fs::File::create(&fifo).unwrap());
        let mut bytes = vec![7; 1 << 20];
        writer.write_all(&bytes).await.unwrap();
        fs::write(&path, "free").await.unwrap();
        assert_eq!(fs::read(&path).await.unwrap(), b"free");
        fs::metadata(&fifo).await.unwrap();
        reader.read_exact(&mut bytes).await.unwrap();
    });
}

#[test]
fn a_call_leaves_the_writes_to_other_files_alone() {
    let ((_dir, path), (_other_dir, other)) = (scratch(), scratch());
    for adopted in [false, true] {
        let _held = unwritten(&other, adopted);
        run(fs::write(&path, "free")).unwrap();
        assert_eq!(std::fs::read(&other).unwrap(), b"");
    }
}

#[test]
fn a_write_that_is_refused_after_shutdown_is_never_made() {
    let (_dir, path) = scratch();
    let executor = with_pool_of(1);
    let mut file = executor.block_on(File::create(&path)).unwrap();
    let handle = executor.handle().clone();
    drop(executor);
    assert!(handle.block_on(file.write_all(b"late")).is_err());
    assert_eq!(run(fs::read(&path)).unwrap(), b"");
}

#[test]
fn field_23_no_flush_succeeds_while_bytes_are_missing() {
    let name = "file_order::field_23_no_flush_succeeds_while_bytes_are_missing";
    if let Some(mut child) = child_for(name) {
        let output = child.output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let (usual, hard) = getrlimit(Resource::RLIMIT_FSIZE).unwrap();
    let (_dir, path) = scratch();
    run(async {
        let mut file = File::create(&path).await.unwrap();
        let mut clone = file.try_clone().await.unwrap();
        setrlimit(Resource::RLIMIT_FSIZE, 4096, hard).unwrap();
        file.write_all(&[7; 10_000]).await.unwrap();
        assert!(file.flush().await.is_err());
        setrlimit(Resource::RLIMIT_FSIZE, usual, hard).unwrap();
        file.write_all(b"more").await.unwrap();
        file.set_len(4100).await.unwrap();
        for file in [&mut file, &mut clone] {
            let (all, data) = (file.sync_all().await, file.sync_data().await);
            for outcome in [all, data, file.flush().await, file.shutdown().await] {
                assert_eq!(outcome.unwrap_err().raw_os_error(), Some(libc::EFBIG));
            }
        }
        let mut bytes = Vec::new();
        let mut written = std::fs::File::open(&path).unwrap();
        written.read_to_end(&mut bytes).unwrap();
        assert!(bytes.ends_with(b"\x07more"));

        // Rolling back to before the failure leaves nothing missing.
        file.set_len(0).await.unwrap();
        file.sync_all().await.unwrap();
    });
}
