//! Reuses the memory of finished tasks.
//!
//! Tasks are often freed in bulk, and by another thread than made them, which is the slow case of
//! most allocators. Each thread keeps up to two batches of blocks for each size, and trades whole
//! batches with a bounded depot.

#[cfg(not(unstall_loom))]
use std::alloc;
use std::alloc::{Layout, handle_alloc_error};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(unstall_loom)]
use loom::alloc;

/// Size classes are this far apart, up to 4 KiB and from there to 64 KiB.
const STEP: usize = 32;
const LARGE_STEP: usize = 512;
const SMALL_CLASSES: usize = 128;
const SMALL_BYTES: usize = SMALL_CLASSES * STEP;
/// Sizes end this far short of a step, which leaves room for the allocator's own header.
const SLACK: usize = 8;
const ALIGN: usize = 16;
const CLASSES: usize = SMALL_CLASSES + 120;
/// A batch ends at whichever of these comes first.
const BATCH_BLOCKS: usize = 64;
const BATCH_BYTES: usize = 256 << 10;
const DEPOT_BYTES: usize = 32 << 20;
/// Memory checkers must see every free.
const ENABLED: bool = !cfg!(any(unstall_asan, unstall_loom));

/// Free blocks of one size class, which it frees when dropped.
struct Blocks {
    class: usize,
    /// How many make a batch.
    batch: usize,
    free: Vec<NonNull<u8>>,
}

// SAFETY: the blocks are unused memory that nothing else points to.
unsafe impl Send for Blocks {}

impl Drop for Blocks {
    fn drop(&mut self) {
        for block in self.free.drain(..) {
            // SAFETY: every block of a class was allocated with its layout.
            unsafe { alloc::dealloc(block.as_ptr(), layout_of(self.class)) };
        }
    }
}

struct Depot {
    batches: [Vec<Blocks>; CLASSES],
    bytes: usize,
}

impl Depot {
    const fn new() -> Self {
        Self {
            batches: [const { Vec::new() }; CLASSES],
            bytes: 0,
        }
    }

    fn lock() -> MutexGuard<'static, Self> {
        static DEPOT: Mutex<Depot> = Mutex::new(Depot::new());
        DEPOT.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

std::thread_local! {
    /// Indexed by class, and only as long as the largest class that this thread has freed.
    static LOCAL: RefCell<Vec<Blocks>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    let last_byte = layout.size() + SLACK - 1;
    let class = match last_byte.checked_sub(SMALL_BYTES) {
        None => last_byte / STEP,
        Some(beyond) => SMALL_CLASSES + beyond / LARGE_STEP,
    };
    (ENABLED && class < CLASSES && layout.align() <= ALIGN).then_some(class)
}

#[inline(always)]
fn layout_of(class: usize) -> Layout {
    let size = match class.checked_sub(SMALL_CLASSES) {
        None => (class + 1) * STEP,
        Some(beyond) => SMALL_BYTES + (beyond + 1) * LARGE_STEP,
    };
    Layout::from_size_align(size - SLACK, ALIGN).expect("classes are small")
}

/// Runs `f` on this thread's blocks of a class, unless the thread is exiting.
#[inline(always)]
fn with_local<R>(class: usize, f: impl FnOnce(&mut Blocks) -> Option<R>) -> Option<R> {
    #[cold]
    fn extend(local: &mut Vec<Blocks>, class: usize) {
        local.extend((local.len()..=class).map(|class| Blocks {
            class,
            batch: BATCH_BLOCKS.min(BATCH_BYTES / layout_of(class).size()),
            free: Vec::new(),
        }));
    }
    let run = |local: &RefCell<Vec<Blocks>>| {
        let mut local = local.try_borrow_mut().ok()?;
        if class >= local.len() {
            extend(&mut local, class);
        }
        f(&mut local[class])
    };
    LOCAL.try_with(run).ok().flatten()
}

/// Memory for a task.
#[inline]
pub(super) fn allocate(layout: Layout) -> NonNull<u8> {
    let Some(class) = class_of(layout) else {
        return fresh(layout);
    };
    with_local(class, |local| local.free.pop().or_else(|| local.refill()))
        .unwrap_or_else(|| fresh(layout_of(class)))
}

#[inline]
fn fresh(layout: Layout) -> NonNull<u8> {
    // SAFETY: a task is never zero-sized.
    NonNull::new(unsafe { alloc::alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout))
}

/// # Safety
///
/// `block` must come from [`allocate`] with the same layout, and not be used again.
#[inline]
pub(super) unsafe fn deallocate(block: NonNull<u8>, mut layout: Layout) {
    if let Some(class) = class_of(layout) {
        let keep = |local: &mut Blocks| {
            if local.free.len() == 2 * local.batch {
                local.spill();
            }
            local.free.push(block);
            Some(())
        };
        if with_local(class, keep).is_some() {
            return;
        }
        layout = layout_of(class);
    }
    // SAFETY: `allocate` used this same layout.
    unsafe { alloc::dealloc(block.as_ptr(), layout) };
}

impl Blocks {
    fn batch_bytes(&self) -> usize {
        self.batch * layout_of(self.class).size()
    }

    /// Gets a batch from the depot, or else some fresh blocks, so as not to lock for each task.
    #[cold]
    fn refill(&mut self) -> Option<NonNull<u8>> {
        let mut depot = Depot::lock();
        if let Some(mut batch) = depot.batches[self.class].pop() {
            depot.bytes -= self.batch_bytes();
            drop(depot);
            self.free.append(&mut batch.free);
        } else {
            drop(depot);
            self.free
                .extend((0..self.batch.div_ceil(8)).map(|_| fresh(layout_of(self.class))));
            self.free.reverse();
        }
        self.free.pop()
    }

    #[cold]
    fn spill(&mut self) {
        let batch = Self {
            free: self.free.drain(..self.batch).collect(),
            ..*self
        };
        let mut depot = Depot::lock();
        if depot.bytes < DEPOT_BYTES {
            depot.bytes += self.batch_bytes();
            depot.batches[self.class].push(batch);
        }
    }
}

/// Returns the depot's blocks to the allocator.
pub(crate) fn empty_depot() {
    let mut depot = Depot::lock();
    if depot.bytes > 0 {
        let batches = std::mem::replace(&mut *depot, Depot::new());
        drop(depot);
        drop(batches);
    }
}

/// Returns this thread's blocks to the allocator.
pub(crate) fn empty_local() {
    let _ = LOCAL.try_with(RefCell::take);
}

#[cfg(all(test, not(any(unstall_asan, unstall_loom))))]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        let class = |size| class_of(Layout::from_size_align(size, 8).unwrap());
        let largest = (64 << 10) - SLACK;
        for size in 32..=largest {
            let class = class(size).unwrap();
            assert!(layout_of(class - 1).size() < size && size <= layout_of(class).size());
        }
        assert_eq!(class(largest + 1), None);
    }
}
