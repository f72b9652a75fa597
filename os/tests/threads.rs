//! What the kernel is left holding after a thread's slice has been changed, and whose child is whose.

#![cfg(all(target_os = "linux", not(unstall_fallback)))]

use std::thread;

use nix::libc;
use unstall_os::{Thread, owns_resources};

const RESET_ON_FORK: u64 = libc::SCHED_FLAG_RESET_ON_FORK as u64;

fn on_new_thread<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(f).join().unwrap())
}

fn settings() -> libc::sched_attr {
    // SAFETY: `sched_attr` is plain integers, and the kernel is told its size.
    unsafe {
        let mut attr = std::mem::zeroed();
        let size = size_of::<libc::sched_attr>();
        assert_eq!(
            libc::syscall(libc::SYS_sched_getattr, 0, &mut attr, size, 0),
            0
        );
        attr
    }
}

/// Zero before Linux 6.12.
fn slice() -> u64 {
    settings().sched_runtime
}

/// Whether the kernel allowed it.
fn change(edit: impl FnOnce(&mut libc::sched_attr)) -> bool {
    let mut attr = settings();
    edit(&mut attr);
    // SAFETY: the kernel only reads `attr`.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attr, 0) == 0 }
}

#[test]
fn a_long_slice_is_not_inherited_and_leaves_no_flag_that_could_be_cleared() {
    on_new_thread(|| {
        let (thread, before) = (Thread::current(), settings());
        thread.lengthen_slice();
        thread.lengthen_slice();
        if before.sched_runtime != 0 && before.sched_nice >= 0 {
            assert!(slice() > 99_000_000);
        }
        assert_eq!(on_new_thread(slice), before.sched_runtime);
        thread.restore_slice();
        assert_eq!(slice(), before.sched_runtime);
        assert!(settings().sched_flags == 0 || !change(|attr| attr.sched_flags = 0));
    });
}

#[test]
fn a_flag_that_the_user_set_stays() {
    on_new_thread(|| {
        assert!(change(|attr| attr.sched_flags = RESET_ON_FORK));
        let (thread, usual) = (Thread::current(), slice());
        thread.lengthen_slice();
        thread.restore_slice();
        assert_eq!((settings().sched_flags, slice()), (RESET_ON_FORK, usual));
    });
}

#[test]
fn a_thread_that_is_reniced_meanwhile_gets_its_slice_back() {
    on_new_thread(|| {
        let (thread, usual) = (Thread::current(), slice());
        thread.lengthen_slice();
        // Only a privileged run gets to lower it.
        change(|attr| attr.sched_nice = -1);
        let nice = settings().sched_nice;
        thread.restore_slice();
        assert_eq!((settings().sched_nice, slice()), (nice, usual));
    });
}

#[test]
fn a_punctual_thread_passes_on_its_nice_value_but_not_its_slice() {
    on_new_thread(|| {
        let usual = slice();
        Thread::current().shorten_slice();
        unstall_os::tighten_timer_slack();
        change(|attr| attr.sched_nice = -1);
        let started = on_new_thread(|| {
            unstall_os::become_ordinary();
            settings()
        });
        assert_eq!(started.sched_nice, settings().sched_nice);
        assert_eq!((started.sched_flags, started.sched_runtime), (0, usual));
    });
}

#[test]
fn a_child_that_sends_no_exit_signal_counts() {
    on_new_thread(|| {
        assert_eq!(owns_resources(), Some(false));
        // SAFETY: this is `fork` without `SIGCHLD`, and the child does nothing but exit.
        let child = unsafe {
            match libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) {
                0 => libc::_exit(0),
                child => child as libc::pid_t,
            }
        };
        assert_eq!(owns_resources(), Some(true));
        assert_eq!(on_new_thread(owns_resources), Some(false));
        // SAFETY: the status may be null.
        let reaped = unsafe { libc::waitpid(child, std::ptr::null_mut(), libc::__WALL) };
        assert_eq!(reaped, child);
        assert_eq!(owns_resources(), Some(false));
    });
}

#[test]
fn a_thread_is_known_by_its_handle() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let handle = thread::spawn(move || {
        let _ = released.recv();
        (nix::unistd::gettid().as_raw(), Thread::current().id())
    });
    let id = Thread::of(&handle).unwrap().id();
    drop(release);
    assert_eq!(handle.join().unwrap(), (id, id));
}

#[test]
fn the_user_of_an_io_uring_owns_it_until_it_is_closed() {
    on_new_thread(|| {
        let mut parameters = [0_u64; 15];
        // SAFETY: `parameters` is as large as `io_uring_params`.
        let ring = unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, &mut parameters) } as i32;
        if ring < 0 {
            return eprintln!("skipped: this system has no io_uring");
        }
        let (anywhere, flags) = (std::ptr::null_mut(), libc::MAP_SHARED);
        // SAFETY: it maps the submission queue, at an address of the kernel's choice.
        let queue = unsafe { libc::mmap(anywhere, 64, libc::PROT_READ, flags, ring, 0) };
        assert_ne!(queue, libc::MAP_FAILED);
        assert_eq!(owns_resources(), Some(true));
        assert_eq!(on_new_thread(owns_resources), Some(false));
        // SAFETY: both were made above, and are not used again.
        unsafe { (libc::munmap(queue, 64), libc::close(ring)) };
        assert_eq!(owns_resources(), Some(false));
    });
}

#[test]
fn a_thread_waits_for_a_lock_but_not_for_a_timeout_or_a_socket() {
    use std::io::Read;
    use std::sync::{Mutex, mpsc};

    static LOCK: Mutex<()> = Mutex::new(());
    let held = LOCK.lock().unwrap();
    let (sender, receiver) = mpsc::channel::<()>();
    let (near, mut far) = std::os::unix::net::UnixStream::pair().unwrap();
    let hour = std::time::Duration::from_secs(3600);
    let handles = [
        (true, thread::spawn(|| drop(LOCK.lock()))),
        (
            false,
            thread::spawn(move || _ = receiver.recv_timeout(hour)),
        ),
        (false, thread::spawn(move || _ = far.read(&mut [0]))),
    ];
    for (expected, handle) in &handles {
        let thread = Thread::of(handle).unwrap();
        // A thread may also sleep briefly as it starts.
        let is_asleep = || thread.probe().unwrap().state == unstall_os::ThreadState::Asleep;
        let began = std::time::Instant::now();
        while !is_asleep() || thread.waits_for_lock() != *expected {
            assert!(began.elapsed().as_secs() < 30, "never {expected}");
            thread::yield_now();
        }
    }
    assert!(!Thread::current().waits_for_lock());
    drop((held, sender, near));
    for (_, handle) in handles {
        handle.join().unwrap();
    }
}
