//! Lets sysmon take a value from a thread that may reach for it at any moment.
//!
//! Before it runs user code, the holder *lends* its `Core` by storing the pointer in `slot`. It
//! *reclaims* it afterwards, and for each wake or spawn in between. Both are plain loads and stores:
//! the revoker, who comes rarely, pays for the ordering with `membarrier`.
//!
//! | Holder, to reclaim | Revoker, to repossess |
//! |---|---|
//! | store null in `slot` | move `state` from `CLEAR` to `ASKED` |
//! | light fence | heavy fence |
//! | load `state`: if `CLEAR`, it has the value | load `slot`: if null, withdraw |
//! | else swap in `CLEAR`, and keep it if that was `ASKED` | else move `ASKED` to taken to get it |
//!
//! The fences make at least one side see the other's store. If only the revoker does, it withdraws.
//! If the holder does, the two race to move `state` from `ASKED`. Only the holder clears a taken
//! state, so the revoker cannot ask again while `slot` holds the stale pointer.
//!
//! Testing ownership and then using the value would be unsound, since the thread can be descheduled
//! in between. A compare-and-swap for each reclaim is sound, but is paid at every poll and wake.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use unstall_primitives::Mutex;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use unstall_primitives::atomic::{AtomicPtr, AtomicU8, fence};

const CLEAR: u8 = 0;
const ASKED: u8 = 1;
const TAKEN: u8 = 2;

/// Whether `membarrier` works. If not, and under loom, both sides use real fences.
static ASYMMETRIC: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);

/// Registers for `membarrier`, once, before the process has any holder.
pub(crate) fn prepare_fences() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        ASYMMETRIC.store(
            !cfg!(unstall_loom) && unstall_os::register_for_fences(),
            SeqCst,
        )
    });
}

#[inline(always)]
fn light_fence() {
    if ASYMMETRIC.load(Relaxed) {
        std::sync::atomic::compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}

fn heavy_fence() {
    /// Held while changing to real fences, so that no other revoker goes ahead too early.
    static CHANGE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    fence(SeqCst);
    let _change = CHANGE.lock();
    if ASYMMETRIC.load(SeqCst) && !unstall_os::fence_all_threads() {
        // A seccomp filter came after registration. A holder that has just skipped its fence has
        // a store in flight, which the CPU's next timer interrupt flushes at the latest.
        ASYMMETRIC.store(false, SeqCst);
        // `thread::sleep` would be a system call that the filter need not allow.
        let (lock, never) = (std::sync::Mutex::new(()), std::sync::Condvar::new());
        let flushed = std::time::Duration::from_millis(20);
        drop(never.wait_timeout_while(lock.lock().unwrap(), flushed, |()| true));
    }
}

struct Lease<T> {
    slot: AtomicPtr<T>,
    state: AtomicU8,
    /// One revoker at a time, or a second request could pass for the first.
    turn: Mutex<()>,
    owns: PhantomData<std::sync::Mutex<Box<T>>>,
}

/// The side that uses the value. There is one, and it is `!Sync`.
pub(super) struct Holder<T>(Arc<CachePadded<Lease<T>>>, PhantomData<Cell<()>>);

/// The side that takes it away.
pub(super) struct Revoker<T>(Arc<CachePadded<Lease<T>>>);

pub(super) enum Reclaimed<T> {
    Kept(Box<T>),
    /// The revoker took it. Said once.
    Taken,
    NotLent,
}

pub(super) fn new<T>() -> (Holder<T>, Revoker<T>) {
    let lease = Arc::new(CachePadded::new(Lease {
        slot: AtomicPtr::new(ptr::null_mut()),
        state: AtomicU8::new(CLEAR),
        turn: Mutex::new(()),
        owns: PhantomData,
    }));
    (Holder(Arc::clone(&lease), PhantomData), Revoker(lease))
}

impl<T> Holder<T> {
    /// Exposes `value` to the revoker. The last one lent must have been reclaimed.
    #[inline(always)]
    pub(super) fn lend(&self, value: Box<T>) {
        debug_assert!(self.0.slot.load(Relaxed).is_null());
        // Pairs with the revoker's load, which then sees every change to the value.
        self.0.slot.store(Box::into_raw(value), Release);
    }

    #[inline(always)]
    pub(super) fn reclaim(&self) -> Reclaimed<T> {
        let lent = self.0.slot.load(Relaxed);
        if lent.is_null() {
            return Reclaimed::NotLent;
        }
        self.0.slot.store(ptr::null_mut(), Relaxed);
        light_fence();
        if self.0.state.load(Relaxed) != CLEAR && self.is_too_late() {
            return Reclaimed::Taken;
        }
        // SAFETY: `lent` came from `lend`, and by the protocol the revoker has not taken it.
        Reclaimed::Kept(unsafe { Box::from_raw(lent) })
    }

    /// Refuses a request, unless the value has been taken.
    #[cold]
    fn is_too_late(&self) -> bool {
        // Pairs with the revoker's next request, which then sees the null in `slot`.
        self.0.state.swap(CLEAR, Release) == TAKEN
    }

    /// Whether the lent value is known to have been taken.
    #[inline(always)]
    pub(super) fn is_taken(&self) -> bool {
        self.0.state.load(Relaxed) == TAKEN
    }
}

impl<T> Revoker<T> {
    /// Takes the value if it is lent out and `still_wanted` agrees. `None` may mean try again.
    pub(super) fn repossess(&self, still_wanted: impl FnOnce() -> bool) -> Option<Box<T>> {
        let lease = &*self.0;
        let _turn = lease.turn.lock();
        lease
            .state
            .compare_exchange(CLEAR, ASKED, Acquire, Relaxed)
            .ok()?;
        heavy_fence();
        let lent = lease.slot.load(Acquire);
        let outcome = if lent.is_null() || !still_wanted() {
            CLEAR
        } else {
            TAKEN
        };
        lease
            .state
            .compare_exchange(ASKED, outcome, Relaxed, Relaxed)
            .ok()?;
        // SAFETY: `lent` came from `lend`, and the holder will see that it was taken.
        (outcome != CLEAR).then(|| unsafe { Box::from_raw(lent) })
    }
}
