//! A file call that skips the pool must look like one that does not.

use std::io::SeekFrom;
use std::pin::pin;
use std::process::Command;
use std::task::{Context, Waker};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use unstall::Executor;
use unstall::fs::{self, File};
use unstall::io::{AsyncReadExt, AsyncSeekExt};

use crate::support::{child_for, run, scratch};

/// Whether `call` would wait at its first poll. It is then finished.
async fn yields(call: impl Future) -> bool {
    let mut call = pin!(call);
    let first = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    if first.is_pending() {
        call.await;
    }
    first.is_pending()
}

#[test]
fn a_cached_call_still_yields() {
    let (dir, path) = scratch();
    std::fs::write(&path, "text").unwrap();
    for number in 0..95 {
        std::fs::write(dir.path().join(number.to_string()), "").unwrap();
    }
    let mut builder = Executor::builder();
    let executor = builder
        .current_thread()
        .max_blocking_threads(1)
        .build()
        .unwrap();
    // The pool's thread is held through each first poll, so that no job can end within it.
    async fn check(call: impl Future) {
        let (gate, closed) = std::sync::mpsc::channel::<()>();
        unstall::task::spawn_blocking(move || closed.recv());
        let (yielded, ()) = futures::join!(yields(call), async { drop(gate) });
        assert!(yielded);
    }
    executor.block_on(async {
        let mut file = File::open(&path).await.unwrap();
        for _ in 0..3 {
            check(fs::read(&path)).await;
            check(fs::metadata(&path)).await;
            check(fs::try_exists(dir.path().join("missing"))).await;
            check(File::open(&path)).await;
            check(file.read_u8()).await;
            check(file.seek(SeekFrom::Start(0))).await;
            check(file.metadata()).await;
        }
        let mut listing = fs::read_dir(dir.path()).await.unwrap();
        for _ in 0..64 {
            listing.next_entry().await.unwrap();
        }
        check(listing.next_entry()).await;
    });
}

#[test]
fn a_cached_call_fails_after_shutdown() {
    let (_dir, path) = scratch();
    std::fs::write(&path, "text").unwrap();
    let executor = Executor::builder().procs(1).build().unwrap();
    let handle = executor.handle().clone();
    let mut file = handle.block_on(File::open(&path)).unwrap();
    handle.block_on(fs::read(&path)).unwrap();
    drop(executor);
    handle.block_on(async {
        let error = fs::read(&path).await.unwrap_err();
        assert_eq!(error.to_string(), "background task failed");
        assert!(file.read_u8().await.is_err() && file.metadata().await.is_err());
    });
}

#[test]
fn a_filter_that_kills_for_the_optional_calls_is_survived() {
    let name = "file_routes::a_filter_that_kills_for_the_optional_calls_is_survived";
    if let Some(mut child) = child_for(name) {
        let output = child.output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let (_dir, path) = scratch();
    std::fs::write(&path, "text").unwrap();
    run(async {
        let mut early = File::open(&path).await.unwrap();
        use libc::{SYS_fstatfs, SYS_name_to_handle_at, SYS_openat2, SYS_preadv2};
        let calls = [SYS_fstatfs, SYS_name_to_handle_at, SYS_openat2, SYS_preadv2];
        let filter = SeccompFilter::new(
            calls.map(|call| (call, Vec::new())).into(),
            SeccompAction::Allow,
            SeccompAction::KillProcess,
            std::env::consts::ARCH.try_into().unwrap(),
        );
        let program = BpfProgram::try_from(filter.unwrap()).unwrap();
        seccompiler::apply_filter_all_threads(&program).unwrap();
        assert_eq!(early.read_u8().await.unwrap(), b't');
        assert_eq!(fs::read(&path).await.unwrap(), b"text");
        let mut late = File::open(&path).await.unwrap();
        assert_eq!(late.read_u8().await.unwrap(), b't');
    });
}

/// Opens `<path>.moved` in place of any `<path>` that ends in `/file`.
const SHIM: &str = r#"
use std::ffi::{CStr, CString, c_char, c_int};
extern "C" {
    fn openat(dir: c_int, path: *const c_char, flags: c_int, ...) -> c_int;
}
#[no_mangle]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    let mut path = CStr::from_ptr(path).to_bytes().to_vec();
    if path.ends_with(b"/file") {
        path.extend(b".moved");
    }
    openat(-100, CString::new(path).unwrap().as_ptr(), flags, mode)
}
"#;

#[test]
#[cfg(all(target_env = "gnu", not(unstall_asan)))]
fn a_preloaded_library_sees_every_call() {
    let (dir, path) = scratch();
    if let Some(mut child) = child_for("file_routes::a_preloaded_library_sees_every_call") {
        let [source, library] = ["shim.rs", "shim.so"].map(|name| dir.path().join(name));
        std::fs::write(&source, SHIM).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2021", "--crate-type=cdylib", "-o"]);
        assert!(rustc.args([&library, &source]).status().unwrap().success());
        let output = child.env("LD_PRELOAD", library).output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    std::fs::write(&path, "inside").unwrap();
    let outside = dir.path().join("outside");
    std::fs::write(&outside, "outside").unwrap();
    std::fs::rename(outside, &path).unwrap();
    for _ in 0..3 {
        assert_eq!(run(fs::read_to_string(&path)).unwrap(), "inside");
    }
}
