//! Name look-ups, against a resolver in this file that sends nothing anywhere.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Wake, Waker};

use futures::future::join_all;
use unstall::Executor;
use unstall::net::lookup_host;

use crate::{current_thread, would_wait};

/// What the resolver knows of a name that ends in `.invalid`. Look-ups wait until it is released.
#[derive(Default)]
struct Name {
    asked: usize,
    released: bool,
}

static NAMES: Mutex<BTreeMap<String, Name>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

/// Replaces libc's in this whole program. `localhost` and released names are 127.0.0.1.
#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    node: *const c_char,
    service: *const c_char,
    hints: *const libc::addrinfo,
    out: *mut *mut libc::addrinfo,
) -> c_int {
    // SAFETY: std always passes a name.
    let name = unsafe { CStr::from_ptr(node) }.to_str().unwrap();
    if name.ends_with(".invalid") {
        let mut names = NAMES.lock().unwrap();
        let entry = names.entry(name.into()).or_default();
        entry.asked += 1;
        CHANGED.notify_all();
        drop(CHANGED.wait_while(names, |names| !names[name].released));
    } else if name != "localhost" {
        return libc::EAI_NONAME;
    }
    type Real = unsafe extern "C" fn(
        *const c_char,
        *const c_char,
        *const libc::addrinfo,
        *mut *mut libc::addrinfo,
    ) -> c_int;
    // SAFETY: that is the signature of libc's function, and the arguments are the caller's. It
    // parses a numeric host without asking anyone.
    unsafe {
        let real: Real = std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"getaddrinfo".as_ptr()));
        real(c"127.0.0.1".as_ptr(), service, hints, out)
    }
}

fn wait_until_asked(name: &str, times: usize) {
    let too_few = |names: &mut BTreeMap<String, Name>| {
        names.get(name).is_none_or(|entry| entry.asked < times)
    };
    drop(CHANGED.wait_while(NAMES.lock().unwrap(), too_few));
}

fn release(name: &str) {
    let mut names = NAMES.lock().unwrap();
    names.entry(name.into()).or_default().released = true;
    CHANGED.notify_all();
}

#[test]
fn field_22_abandoned_look_ups_hold_up_neither_files_nor_shutdown() {
    const NAME: &str = "dead.invalid";
    let mut builder = Executor::builder();
    let executor = builder.procs(1).max_blocking_threads(4).build().unwrap();
    executor.block_on(async {
        let mut all = Box::pin(join_all((0..20).map(|_| lookup_host((NAME, 1)))));
        assert!(would_wait(&mut all));
        wait_until_asked(NAME, 4);
        drop(all);
        let dir = tempfile::tempdir().unwrap();
        let log = dir.path().join("log");
        unstall::fs::write(log, "x").await.unwrap();
    });
    drop(executor);
}

#[test]
fn a_dropped_look_up_never_reaches_the_resolver() {
    let mut builder = Executor::builder();
    let executor = builder.procs(1).max_blocking_threads(1).build().unwrap();
    release("dropped.invalid");
    executor.block_on(async {
        let mut first = Box::pin(lookup_host("first.invalid:1"));
        assert!(would_wait(&mut first));
        assert!(would_wait(lookup_host("dropped.invalid:1")));
        release("first.invalid");
        assert_eq!(first.await.unwrap().count(), 1);
        assert_eq!(lookup_host("localhost:1").await.unwrap().count(), 1);
    });
    assert_eq!(NAMES.lock().unwrap()["dropped.invalid"].asked, 0);
}

#[test]
fn slow_look_ups_all_run_at_once() {
    const NAME: &str = "slow.invalid";
    std::thread::spawn(|| {
        wait_until_asked(NAME, 100);
        release(NAME);
    });
    let answers = current_thread().block_on(join_all((0..100).map(|_| lookup_host((NAME, 7)))));
    for answer in answers {
        assert_eq!(answer.unwrap().next(), "127.0.0.1:7".parse().ok());
    }
}

#[test]
#[cfg(feature = "test-util")]
fn a_paused_clock_waits_for_a_look_up_and_then_goes_on() {
    const NAME: &str = "paused.invalid";
    let mut builder = Executor::builder();
    builder.current_thread().start_paused(true);
    let executor = builder.build().unwrap();
    let handle = executor.handle().clone();
    std::thread::spawn(move || {
        while handle.metrics().worker_park_count(0) == 0 {
            std::thread::yield_now();
        }
        release(NAME);
    });
    executor.block_on(async {
        let start = unstall::time::Instant::now();
        let minute = std::time::Duration::from_secs(60);
        let answer = unstall::time::timeout(minute, lookup_host((NAME, 1))).await;
        assert!(answer.is_ok() && start.elapsed().is_zero());
        assert!(would_wait(lookup_host("abandoned.invalid:1")));
        unstall::time::sleep(minute).await;
    });
}

#[test]
fn a_waker_runs_between_the_hooks_and_shutdown_waits_for_the_last() {
    thread_local!(static PREPARED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    static STOPS: AtomicUsize = AtomicUsize::new(0);
    struct Reporter(std::sync::mpsc::Sender<bool>);
    impl Wake for Reporter {
        fn wake(self: Arc<Self>) {
            self.0.send(PREPARED.get()).unwrap();
        }
    }
    let executor = Executor::builder()
        .current_thread()
        .on_thread_start(|| PREPARED.set(true))
        .on_thread_stop(|| _ = STOPS.fetch_add(1, SeqCst))
        .build()
        .unwrap();
    let (sender, woken) = std::sync::mpsc::channel();
    let waker = Waker::from(Arc::new(Reporter(sender)));
    executor.block_on(async {
        let mut lookup = Box::pin(lookup_host("hooked.invalid:1"));
        let polled = lookup.as_mut().poll(&mut Context::from_waker(&waker));
        assert!(polled.is_pending());
        release("hooked.invalid");
        assert!(woken.recv().unwrap());
    });
    drop(executor);
    assert_eq!(STOPS.load(SeqCst), 1);
}
