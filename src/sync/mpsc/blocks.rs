//! Storage for a channel: a chain of blocks that one side fills and the other drains.
//!
//! It does not count its values or synchronise them. The channel does both, and reads only what it
//! knows to be written. Each side moves to the next block only when it needs a slot there, so the
//! writer has always left a block before the reader retires it.
//!
//! Nothing is allocated until the first value. Blocks then grow up to a limit, which is lower for a
//! small capacity. One drained block is kept for the writer, so a channel in steady use allocates
//! nothing.

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use unstall_primitives::UnsafeCell;
use unstall_primitives::atomic::AtomicPtr;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};

/// The start of an allocation that goes on with `len` slots.
#[repr(C)]
struct Block<T> {
    next: UnsafeCell<*mut Block<T>>,
    len: usize,
    slots: [T; 0],
}

impl<T> Block<T> {
    const FIRST_LEN: usize = if cfg!(unstall_loom) { 1 } else { 4 };
    const MAX_LEN: usize = match size_of::<T>() {
        _ if cfg!(unstall_loom) => 1,
        0..=8 => 128,
        9..=16 => 64,
        _ => 32,
    };

    fn layout(len: usize) -> Layout {
        let whole = Layout::array::<T>(len).and_then(|slots| Layout::new::<Self>().extend(slots));
        whole
            .expect("a block of messages is too large to allocate")
            .0
    }

    fn allocate(len: usize) -> *mut Self {
        let layout = Self::layout(len);
        // SAFETY: the layout starts with a `Self`, so it is not empty.
        unsafe {
            let block = alloc::alloc(layout).cast::<Self>();
            if block.is_null() {
                alloc::handle_alloc_error(layout);
            }
            block.write(Self {
                next: UnsafeCell::new(ptr::null_mut()),
                len,
                slots: [],
            });
            block
        }
    }

    /// # Safety
    ///
    /// `block` must come from `allocate`, and not be used again.
    unsafe fn free(block: *mut Self) {
        // SAFETY: as the caller says.
        unsafe { alloc::dealloc(block.cast(), Self::layout((*block).len)) }
    }
}

/// A position in the chain.
pub(super) struct Cursor<T> {
    /// Null before the first block.
    block: *mut Block<T>,
    slot: *mut T,
    slots_left: usize,
}

// SAFETY: a cursor only moves values in or out.
unsafe impl<T: Send> Send for Cursor<T> {}

impl<T> Cursor<T> {
    pub(super) fn start() -> Self {
        Self {
            block: ptr::null_mut(),
            slot: NonNull::dangling().as_ptr(),
            slots_left: 0,
        }
    }

    /// # Safety
    ///
    /// `block` must be valid.
    unsafe fn enter(&mut self, block: *mut Block<T>) {
        // SAFETY: as the caller says.
        let (slot, slots_left) = unsafe { ((&raw mut (*block).slots).cast(), (*block).len) };
        *self = Self {
            block,
            slot,
            slots_left,
        };
    }

    #[inline]
    fn step(&mut self) -> *mut T {
        self.slots_left -= 1;
        let next = self.slot.wrapping_add(1);
        std::mem::replace(&mut self.slot, next)
    }
}

/// The blocks. Dropping it frees them, but drops no value.
pub(super) struct BlockList<T> {
    /// The block that the reader is in or will start with.
    oldest: AtomicPtr<Block<T>>,
    /// Filled only by the reader, with `Release`, and emptied only by the writer, after `Acquire`.
    spare: AtomicPtr<Block<T>>,
    /// The length at which blocks stop growing.
    full_len: usize,
    _owns: PhantomData<T>,
}

impl<T> BlockList<T> {
    /// A chain that will hold no more than `capacity` values at a time.
    pub(super) fn new(capacity: usize) -> Self {
        let null = || AtomicPtr::new(ptr::null_mut());
        Self {
            oldest: null(),
            spare: null(),
            // Shorter blocks would spend too much of their time being changed.
            full_len: capacity.max(16).min(Block::<T>::MAX_LEN),
            _owns: PhantomData,
        }
    }

    /// # Safety
    ///
    /// `writer` must be this chain's only writing cursor.
    #[inline]
    pub(super) unsafe fn write(&self, writer: &mut Cursor<T>, value: T) {
        // SAFETY: the cursor is at an unused slot of a live block.
        unsafe {
            if writer.slots_left == 0 {
                self.extend(writer);
            }
            writer.step().write(value);
        }
    }

    /// # Safety
    ///
    /// `reader` must be this chain's only reading cursor, and the write of the value at it must
    /// have happened before.
    #[inline]
    pub(super) unsafe fn read(&self, reader: &mut Cursor<T>) -> T {
        // SAFETY: the value is there, and so is the link to its block.
        unsafe {
            if reader.slots_left == 0 {
                self.advance(reader);
            }
            reader.step().read()
        }
    }

    /// # Safety
    ///
    /// As for `write`.
    #[cold]
    unsafe fn extend(&self, writer: &mut Cursor<T>) {
        let last = writer.block;
        let mut block = self.spare.load(Acquire);
        // SAFETY: the reader frees `last` only after reading from the block that is linked here,
        // and it has finished with the spare.
        unsafe {
            if last.is_null() {
                block = Block::allocate(Block::<T>::FIRST_LEN);
                self.oldest.store(block, Relaxed);
            } else {
                if block.is_null() {
                    block = Block::allocate(self.full_len.min((*last).len * 4));
                } else {
                    self.spare.store(ptr::null_mut(), Relaxed);
                }
                (*last).next.with_mut(|next| *next = block);
            }
            writer.enter(block);
        }
    }

    /// # Safety
    ///
    /// As for `read`.
    #[cold]
    unsafe fn advance(&self, reader: &mut Cursor<T>) {
        let drained = reader.block;
        // SAFETY: the writer linked the next block, and left this one, before it wrote the value.
        unsafe {
            if drained.is_null() {
                return reader.enter(self.oldest.load(Relaxed));
            }
            reader.enter(
                (*drained)
                    .next
                    .with_mut(|next| next.replace(ptr::null_mut())),
            );
            self.oldest.store(reader.block, Relaxed);
            if (*drained).len == self.full_len && self.spare.load(Relaxed).is_null() {
                self.spare.store(drained, Release);
            } else {
                Block::free(drained);
            }
        }
    }
}

impl<T> Drop for BlockList<T> {
    fn drop(&mut self) {
        for mut block in [self.oldest.load(Relaxed), self.spare.load(Relaxed)] {
            while !block.is_null() {
                // SAFETY: both sides are gone, and each block is linked once.
                unsafe {
                    let next = (*block).next.with(|next| *next);
                    Block::free(std::mem::replace(&mut block, next));
                }
            }
        }
    }
}
