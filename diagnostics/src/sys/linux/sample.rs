//! Gets a copy of another thread's stack, with `SIGURG`.
//!
//! The requester puts an empty [`Stack`] in the thread's `requested` slot and signals it. The
//! handler moves it to `filled`, with four registers and the top of the stack in it. That is all it
//! does: no lock, no allocation and no unwinding, which is left to whoever takes the copy. A
//! `SIGURG` that finds no request goes to the handler that was there before.
//!
//! The handler finds its thread's sampler in a list. A thread-local would not do: in a library
//! that `dlopen` loaded, a thread's first use of one may allocate.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::Instant;
use std::{fmt, io, ptr};

use crossbeam_utils::atomic::AtomicCell;
use nix::errno::Errno;
use nix::libc;
use unstall_os::{Thread, sandbox};

use super::handler::Handler;
use super::unwind::{self, Registers};

/// The most that is copied. The innermost frames come first, and matter most.
const MAX_BYTES: usize = 128 << 10;
/// Copied beyond the floor, whose frame may be deeper than the outermost one wanted.
const MARGIN: usize = 2 << 10;
/// Every page size is a multiple of this.
const MIN_PAGE: usize = 4 << 10;

type Slot = AtomicCell<Option<Box<Stack>>>;
const _: () = assert!(Slot::is_lock_free());

/// A thread's stack at one moment.
#[derive(Clone)]
pub(crate) struct Stack {
    taken: Instant,
    floor: usize,
    registers: Registers,
    /// From the stack pointer up.
    bytes: Vec<u8>,
}

impl Stack {
    /// When the copy was made.
    pub(crate) fn taken(&self) -> Instant {
        self.taken
    }

    /// For each frame, innermost first, an address just past the instruction that it is at.
    pub(crate) fn addresses(&self) -> Vec<usize> {
        unwind::walk(self.registers, &self.bytes)
    }

    /// Async-signal-safe.
    fn fill(&mut self, registers: Registers) {
        self.taken = Instant::now();
        self.registers = registers;
        self.bytes.clear();
        if !Sampler::is_allowed() {
            return;
        }
        let depth = (self.floor + MARGIN).wrapping_sub(registers.sp);
        let to = libc::iovec {
            iov_base: self.bytes.as_mut_ptr().cast(),
            iov_len: depth.min(self.bytes.capacity()),
        };
        let from = by_pages(registers.sp, to.iov_len);
        // The kernel copies, since it stops at an unmapped page where `memcpy` would fault: the
        // thread may be on a coroutine's stack. If it refuses, only the innermost frame is known.
        // SAFETY: it writes at most the capacity of `bytes`, and says how much it wrote.
        unsafe {
            let copied =
                libc::process_vm_readv(libc::getpid(), &to, 1, from.as_ptr(), from.len() as _, 0);
            self.bytes.set_len(copied.max(0) as usize);
        }
    }
}

/// Cuts a range of up to `MAX_BYTES` so that no piece spans two pages, and leaves the spare pieces
/// empty. A partial copy is promised only in whole pieces (process_vm_readv(2)).
fn by_pages(mut start: usize, mut len: usize) -> [libc::iovec; MAX_BYTES / MIN_PAGE + 1] {
    std::array::from_fn(|_| {
        let (iov_base, iov_len) = (start as *mut c_void, len.min(MIN_PAGE - start % MIN_PAGE));
        (start, len) = (start.wrapping_add(iov_len), len - iov_len);
        libc::iovec { iov_base, iov_len }
    })
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack").finish_non_exhaustive()
    }
}

/// Where one thread's stack is asked for, and left.
#[derive(Default)]
pub(crate) struct Sampler {
    requested: Slot,
    filled: Slot,
    /// Cleared by the handler, which so knows its signal from others.
    signalled: AtomicCell<bool>,
}

/// A place in the list of samplers. Entries are reused and never freed, so the handler may walk
/// the list at any time.
struct Entry {
    /// The thread that has it, or zero. Its release pairs with the next thread's claim.
    owner: AtomicUsize,
    /// Used only by that thread and its handler.
    sampler: AtomicPtr<Sampler>,
    next: OnceLock<&'static Entry>,
}

static SAMPLERS: Entry = Entry::vacant();

impl Entry {
    const fn vacant() -> Self {
        Self {
            owner: AtomicUsize::new(0),
            sampler: AtomicPtr::new(ptr::null_mut()),
            next: OnceLock::new(),
        }
    }

    fn claim() -> &'static Self {
        let (mut entry, thread) = (&SAMPLERS, this_thread());
        let take = |entry: &Self| entry.owner.compare_exchange(0, thread, Acquire, Relaxed);
        while entry.owner.load(Relaxed) != 0 || take(entry).is_err() {
            entry = (entry.next).get_or_init(|| Box::leak(Box::new(Self::vacant())));
        }
        entry
    }

    /// The calling thread's samplers, some of which may be null. Async-signal-safe.
    fn own_samplers() -> impl Iterator<Item = *mut Sampler> {
        std::iter::successors(Some(&SAMPLERS), |entry| entry.next.get().copied())
            .filter(|entry| entry.owner.load(Relaxed) == this_thread())
            .map(|entry| entry.sampler.load(Acquire))
    }
}

fn this_thread() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() as usize }
}

static HANDLER: Handler = Handler::new(libc::SIGURG);

impl Sampler {
    /// False if the program has added a seccomp filter, which may kill for the calls that sampling
    /// needs. Container runtimes allow them. Async-signal-safe.
    fn is_allowed() -> bool {
        sandbox::may_read_files()
    }

    /// Installs the handler, once for the life of the process.
    ///
    /// # Errors
    ///
    /// If the OS refuses, or stacks cannot be read on this kind of CPU.
    pub(crate) fn install() -> io::Result<()> {
        if !unwind::SUPPORTED {
            return Err(io::Error::other("only x86-64 and AArch64 are supported"));
        }
        // SAFETY: `on_signal` takes no lock and allocates nothing.
        unsafe { HANDLER.install(on_signal) }
    }

    /// Answers requests on the calling thread while `f` runs, if the handler is installed.
    pub(crate) fn serve<R>(&self, f: impl FnOnce() -> R) -> R {
        struct Vacate(&'static Entry);
        impl Drop for Vacate {
            fn drop(&mut self) {
                self.0.sampler.swap(ptr::null_mut(), Acquire);
                self.0.owner.store(0, Release);
            }
        }
        if !HANDLER.is_installed() {
            return f();
        }
        let entry = Vacate(Entry::claim());
        (entry.0.sampler).store(ptr::from_ref(self).cast_mut(), Release);
        f()
    }

    /// Asks `thread`, which is inside [`serve`](Self::serve), for its frames below the address
    /// `floor`. An earlier answer must have been taken. Does nothing if sampling is not allowed.
    pub(crate) fn request(&self, thread: &Thread, floor: usize) {
        if !Self::is_allowed() {
            return;
        }
        self.requested.store(Some(Box::new(Stack {
            taken: Instant::now(),
            floor,
            registers: Registers::default(),
            bytes: Vec::with_capacity(MAX_BYTES),
        })));
        self.signalled.store(true);
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.id(), libc::SIGURG) };
    }

    /// The answer, if it has come.
    pub(crate) fn take(&self) -> Option<Stack> {
        let mut stack = *self.filled.take()?;
        stack.bytes.shrink_to_fit();
        Some(stack)
    }

    fn answer(&self, registers: Registers) {
        if let Some(mut stack) = self.requested.take() {
            stack.fill(registers);
            // Freeing is not safe here. An answer that was never taken goes back to be reused.
            let unread = self.filled.swap(Some(stack));
            if unread.is_some() {
                std::mem::forget(self.requested.swap(unread));
            }
        }
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").finish_non_exhaustive()
    }
}

unsafe extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let errno = Errno::last_raw();
    // SAFETY: with `SA_SIGINFO` both pointers are valid, unless a handler that chains to this one
    // passes null. A sampler is listed only while `serve` borrows it, further up this stack.
    let ours = unsafe {
        let from_here = |info: &libc::siginfo_t| {
            info.si_code == libc::SI_TKILL && info.si_pid() == libc::getpid()
        };
        (info.as_ref().is_some_and(from_here))
            .then(|| {
                let mut samplers = Entry::own_samplers().filter_map(|sampler| sampler.as_ref());
                samplers.find(|sampler| sampler.signalled.take())
            })
            .flatten()
            .zip(context.cast::<libc::ucontext_t>().as_ref())
    };
    match ours {
        Some((sampler, context)) => sampler.answer(Registers::of(context)),
        // SAFETY: they are this call's arguments.
        None => unsafe { HANDLER.forward(info, context) },
    }
    Errno::set_raw(errno);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_whole_and_asks_for_one_page_at_a_time() {
        let memory: Vec<u8> = (0..2 * MAX_BYTES).map(|at| (at % 251) as u8).collect();
        for (offset, len) in [(0, MARGIN), (7, 3 * MIN_PAGE), (MIN_PAGE - 1, MAX_BYTES)] {
            let mut registers = Registers::default();
            registers.sp = memory[offset..].as_ptr() as usize;
            for piece in by_pages(registers.sp, len) {
                assert!(piece.iov_base as usize % MIN_PAGE + piece.iov_len <= MIN_PAGE);
            }
            let mut stack = Stack {
                taken: Instant::now(),
                floor: registers.sp + len - MARGIN,
                registers,
                bytes: Vec::with_capacity(MAX_BYTES),
            };
            stack.fill(registers);
            assert!(stack.bytes == memory[offset..][..len]);
        }
    }
}
