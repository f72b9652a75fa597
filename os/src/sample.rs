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

use super::unwind::{self, Registers};
use super::{Thread, sandbox};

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
pub struct Stack {
    taken: Instant,
    floor: usize,
    registers: Registers,
    /// From the stack pointer up.
    bytes: Vec<u8>,
}

impl Stack {
    /// When the copy was made.
    pub fn taken(&self) -> Instant {
        self.taken
    }

    /// For each frame, innermost first, an address just past the instruction that it is at.
    pub fn addresses(&self) -> Vec<usize> {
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
pub struct Sampler {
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

/// The handler that ours replaced.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

impl Sampler {
    /// False if the program has added a seccomp filter, which may kill for the calls that sampling
    /// needs. Container runtimes allow them. Async-signal-safe.
    pub fn is_allowed() -> bool {
        sandbox::may_read_files()
    }

    /// Installs the handler, once for the life of the process.
    ///
    /// # Errors
    ///
    /// If the OS refuses, or stacks cannot be read on this kind of CPU.
    pub fn install() -> io::Result<()> {
        static OUTCOME: OnceLock<Result<(), Errno>> = OnceLock::new();
        if !unwind::SUPPORTED {
            return Err(io::Error::other("only x86-64 and AArch64 are supported"));
        }
        // SAFETY: `sigaction` is plain data, and `on_signal` is async-signal-safe.
        let install = || unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            Errno::result(libc::sigaction(libc::SIGURG, ptr::null(), &mut action))?;
            PREVIOUS.get_or_init(|| action);
            action.sa_sigaction = on_signal as *const () as usize;
            // The earlier handler's mask and stack are kept for it.
            action.sa_flags &= libc::SA_ONSTACK;
            action.sa_flags |= libc::SA_SIGINFO | libc::SA_RESTART;
            Errno::result(libc::sigaction(libc::SIGURG, &action, ptr::null_mut())).map(drop)
        };
        Ok((*OUTCOME.get_or_init(install))?)
    }

    /// Answers requests on the calling thread while `f` runs, if the handler is installed.
    pub fn serve<R>(&self, f: impl FnOnce() -> R) -> R {
        struct Vacate(&'static Entry);
        impl Drop for Vacate {
            fn drop(&mut self) {
                self.0.sampler.swap(ptr::null_mut(), Acquire);
                self.0.owner.store(0, Release);
            }
        }
        if PREVIOUS.get().is_none() {
            return f();
        }
        let entry = Vacate(Entry::claim());
        (entry.0.sampler).store(ptr::from_ref(self).cast_mut(), Release);
        f()
    }

    /// Asks `thread`, which is inside [`serve`](Self::serve), for its frames below the address
    /// `floor`. An earlier answer must have been taken. Does nothing if sampling is not allowed.
    pub fn request(&self, thread: &Thread, floor: usize) {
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
    pub fn take(&self) -> Option<Stack> {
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

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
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
    match (ours, PREVIOUS.get()) {
        (Some((sampler, context)), _) => sampler.answer(Registers::of(context)),
        (None, Some(previous))
            if ![libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction) =>
        {
            type Plain = extern "C" fn(c_int);
            type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
            let handler = previous.sa_sigaction as *const ();
            // SAFETY: the flag says which type of function was installed.
            unsafe {
                if previous.sa_flags & libc::SA_SIGINFO == 0 {
                    std::mem::transmute::<*const (), Plain>(handler)(signal);
                } else {
                    std::mem::transmute::<*const (), WithInfo>(handler)(signal, info, context);
                }
            }
        }
        // By default the signal is ignored.
        (None, _) => {}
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
