//! Reuses the memory of finished tasks.
//!
//! Tasks are often freed in bulk, and by another thread than made them, which is the slow case of
//! most allocators. Each thread keeps up to two batches of blocks for each size, and trades whole
//! batches with a bounded shared cache, the *depot*.

#[cfg(not(unstall_loom))]
use std::alloc;
use std::alloc::{Layout, handle_alloc_error};
use std::cell::RefCell;
use std::collections::BTreeMap;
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
/// A [`Drain`] keeps one block in each stretch of addresses of this size.
const PIN_SPACING: usize = 2 << 20;
/// glibc merges freed blocks up to the first size only when it is asked for the second.
const UNMERGED_BYTES: usize = 160;
const MERGING_BYTES: usize = 2 << 10;
/// Memory checkers must see every free.
const ENABLED: bool = !cfg!(any(unstall_asan, unstall_loom));

/// Free blocks of one size class, which it frees when dropped.
#[derive(Debug)]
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

    fn add(&mut self, batch: Blocks) {
        self.bytes += batch.bytes();
        self.batches[batch.class].push(batch);
    }

    fn take(&mut self, class: usize) -> Option<Blocks> {
        let batch = self.batches[class].pop()?;
        self.bytes -= batch.bytes();
        Some(batch)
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
pub(crate) fn allocate(layout: Layout) -> NonNull<u8> {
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
pub(crate) unsafe fn deallocate(block: NonNull<u8>, mut layout: Layout) {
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
    fn bytes(&self) -> usize {
        self.free.len() * layout_of(self.class).size()
    }

    /// Leaves them in the depot, even if that is full.
    fn deposit(self) {
        if !self.free.is_empty() {
            Depot::lock().add(self);
        }
    }

    /// Has the allocator merge the small blocks that were freed before. Left to pile up, they would
    /// all be merged in one task's allocation. Growing a block reaches the arena that it is from.
    fn merge_freed(&mut self) {
        let layout = layout_of(self.class);
        if layout.size() > UNMERGED_BYTES {
            return;
        }
        let Some(block) = self.free.pop() else { return };
        let larger = Layout::from_size_align(MERGING_BYTES, ALIGN).expect("it is small");
        // SAFETY: the block has this layout, and is freed with the one that it ends up with.
        unsafe {
            match NonNull::new(std::alloc::realloc(block.as_ptr(), layout, larger.size())) {
                // The compiler would remove the growth of a block that is only freed.
                Some(grown) => std::alloc::dealloc(std::hint::black_box(grown).as_ptr(), larger),
                None => self.free.push(block),
            }
        }
    }

    /// Gets a batch from the depot, or else some fresh blocks, so as not to lock for each task.
    #[cold]
    fn refill(&mut self) -> Option<NonNull<u8>> {
        let mut depot = Depot::lock();
        if let Some(mut batch) = depot.take(self.class) {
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
            depot.add(batch);
        }
    }
}

/// Returns the depot's blocks to the allocator, a batch at a time.
///
/// Freeing the block at the top of a heap makes glibc unmap all the free memory below it, with the
/// arena locked. So some blocks are kept as *pins*, to be freed last and from the top down. Those
/// that are left when it is dropped go back to the depot.
#[derive(Debug, Default)]
pub struct Drain {
    class: usize,
    freed: usize,
    pins: BTreeMap<usize, Blocks>,
}

impl Drain {
    /// False once the depot is empty, or busy threads keep filling it.
    pub fn free_batch(&mut self) -> bool {
        if self.class == CLASSES || self.freed > 2 * DEPOT_BYTES {
            return false;
        }
        let Some(mut batch) = Depot::lock().take(self.class) else {
            self.class += 1;
            return true;
        };
        self.freed += batch.bytes();
        let (class, length) = (batch.class, batch.batch);
        batch.free.retain(|&block| {
            let mut is_pin = false;
            let stretch = block.as_ptr().addr() / PIN_SPACING;
            self.pins.entry(stretch).or_insert_with(|| {
                is_pin = true;
                Blocks {
                    class,
                    batch: length,
                    free: vec![block],
                }
            });
            !is_pin
        });
        batch.merge_freed();
        true
    }

    /// False once there are none.
    pub fn free_pin(&mut self) -> bool {
        self.pins.pop_last().is_some()
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        (std::mem::take(&mut self.pins).into_values()).for_each(Blocks::deposit);
    }
}

/// Returns the depot's blocks to the allocator all at once.
pub fn empty_depot() {
    let mut depot = Depot::lock();
    if depot.bytes > 0 {
        let batches = std::mem::replace(&mut *depot, Depot::new());
        drop(depot);
        drop(batches);
    }
}

/// Moves this thread's blocks to the depot, for a [`Drain`] to free.
pub fn empty_local() {
    let local = LOCAL.try_with(RefCell::take).unwrap_or_default();
    local.into_iter().for_each(Blocks::deposit);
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
