//! The allocation that the two ends of a oneshot channel share. One word tracks the value, both
//! wakers and who frees it, so sending is one compare-and-swap and taking the value is none.
//!
//! | Bit | Meaning |
//! |---|---|
//! | `FULL` | The value is written, and is the reader's. Set only with `WRITER_GONE`, never after `CLOSED` |
//! | `CLOSED` | The reader accepts no value |
//! | `WRITER_GONE`, `READER_GONE` | That end will not touch the slot again. The end that finds the other gone frees it |
//! | `READER_WAITS`, `WRITER_WAITS` | That end's waker is stored, and belongs to whoever clears the bit |
//! | The rest | How often a waker was stored |
//!
//! An end that leaves must take the wakers along, but the other end may free the slot the moment
//! it has left. So it copies the wakers' pointers first, and owns the copies only if its swap of the
//! word then succeeds. The counter fails that swap if a waker was replaced in between.
//!
//! Swaps of the word are `AcqRel` and loads are `Acquire`. That carries the value and the wakers to
//! the other end, and orders every access of the end that left first before the freeing.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;
use std::task::{Poll, Waker};

use unstall_primitives::UnsafeCell;
use unstall_primitives::atomic::AtomicU64;
use unstall_primitives::atomic::Ordering::{AcqRel, Acquire};
use unstall_primitives::waker::{WakerCell, WakerParts};

const FULL: u64 = 1;
const CLOSED: u64 = 1 << 1;
const WRITER_GONE: u64 = 1 << 2;
const READER_GONE: u64 = 1 << 3;
const READER_WAITS: u64 = 1 << 4;
const WRITER_WAITS: u64 = 1 << 5;
const ONE_STORE: u64 = 1 << 6;

/// The part of the slot that does not depend on the value's type.
struct OneshotHeader {
    word: AtomicU64,
    reader: WakerCell,
    writer: WakerCell,
}

/// The wakers that an end took out of the slot.
struct Taken {
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl OneshotHeader {
    /// Adds `bits` to the word and takes both wakers, or returns the word if it is no longer `seen`.
    ///
    /// # Safety
    ///
    /// `this` must be valid until the swap. It is a pointer since it may dangle right after.
    #[inline]
    unsafe fn settle(this: *const Self, seen: u64, bits: u64) -> Result<Taken, u64> {
        let new = seen & !(READER_WAITS | WRITER_WAITS) | bits;
        // SAFETY: the header is not used after the swap. If that succeeds, no waker was stored since
        // `seen`, so the copies are whole, and clearing their bits made them ours.
        unsafe {
            let reader = (seen & READER_WAITS != 0).then(|| (*this).reader.load());
            let writer = (seen & WRITER_WAITS != 0).then(|| (*this).writer.load());
            (*this).word.compare_exchange(seen, new, AcqRel, Acquire)?;
            Ok(Taken {
                reader: reader.map(|copy| copy.into_waker()),
                writer: writer.map(|copy| copy.into_waker()),
            })
        }
    }

    /// Ready once the word has one of the `done` bits. Until then it keeps `waker` in `cell`, which
    /// must be the caller's own, under the bit `waits`.
    #[inline]
    fn poll(&self, cell: &WakerCell, waits: u64, done: u64, waker: &Waker) -> Poll<()> {
        let seen = self.word.load(Acquire);
        if seen & done != 0 {
            return Poll::Ready(());
        }
        if seen & waits != 0 {
            let old = cell.load();
            if old == WakerParts::of(waker) {
                return Poll::Pending;
            }
            if self.word.fetch_and(!waits, AcqRel) & waits != 0 {
                // SAFETY: only the caller writes this cell, and we cleared its bit.
                drop(unsafe { old.into_waker() });
            }
        }
        let waker = ManuallyDrop::new(waker.clone());
        cell.store(WakerParts::of(&waker));
        let store = |word: u64| (word & done == 0).then(|| word.wrapping_add(ONE_STORE) | waits);
        if self.word.fetch_update(AcqRel, Acquire, store).is_ok() {
            return Poll::Pending;
        }
        drop(ManuallyDrop::into_inner(waker));
        Poll::Ready(())
    }
}

struct OneshotCell<T> {
    header: OneshotHeader,
    value: UnsafeCell<MaybeUninit<T>>,
}

/// One end's share of the slot, which is valid until that end sets its `GONE` bit.
struct Share<T>(NonNull<OneshotCell<T>>);

// SAFETY: the value moves from one end to the other, and no reference to it is ever lent.
unsafe impl<T: Send> Send for Share<T> {}
// SAFETY: a shared end only loads the word.
unsafe impl<T: Send> Sync for Share<T> {}

impl<T> Share<T> {
    #[inline]
    fn header(&self) -> &OneshotHeader {
        // SAFETY: this end has not left.
        unsafe { &*self.header_ptr() }
    }

    #[inline]
    fn header_ptr(&self) -> *const OneshotHeader {
        // SAFETY: this end has not left.
        unsafe { &raw const (*self.0.as_ptr()).header }
    }

    #[inline]
    fn word(&self) -> u64 {
        self.header().word.load(Acquire)
    }

    /// # Safety
    ///
    /// The value must be written, and the caller's to take.
    #[inline]
    unsafe fn take_value(&self) -> T {
        // SAFETY: as the caller says.
        unsafe {
            self.0
                .as_ref()
                .value
                .with_mut(|value| (*value).assume_init_read())
        }
    }

    /// Leaves with `bits`, or frees the slot if `other_gone` is set. Returns the value, if there is
    /// one, and the wakers.
    ///
    /// # Safety
    ///
    /// The share must not be used again.
    #[inline]
    unsafe fn leave(&self, bits: u64, other_gone: u64) -> (Option<T>, Option<Taken>) {
        let mut seen = self.word();
        // SAFETY: the slot is valid until our swap succeeds, and ours alone once the other end has
        // left. That end took the wakers. Only a reader can find `FULL`, as the writer sets it.
        unsafe {
            while seen & other_gone == 0 {
                match OneshotHeader::settle(self.header_ptr(), seen, bits) {
                    Ok(taken) => return (None, Some(taken)),
                    Err(word) => seen = word,
                }
            }
            let value = (seen & FULL != 0).then(|| self.take_value());
            drop(Box::from_raw(self.0.as_ptr()));
            (value, None)
        }
    }
}

pub(super) struct Writer<T>(Share<T>);
pub(super) struct Reader<T>(Share<T>);

#[inline]
pub(super) fn new<T>() -> (Writer<T>, Reader<T>) {
    let header = OneshotHeader {
        word: AtomicU64::new(0),
        reader: WakerCell::default(),
        writer: WakerCell::default(),
    };
    let value = UnsafeCell::new(MaybeUninit::uninit());
    let slot = NonNull::from(Box::leak(Box::new(OneshotCell { header, value })));
    (Writer(Share(slot)), Reader(Share(slot)))
}

#[inline]
fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        waker.wake();
    }
}

impl<T> Writer<T> {
    #[inline]
    pub(super) fn write(self, value: T) -> Result<(), T> {
        let share = &self.0;
        // SAFETY: the value's cell is the writer's until it sets `FULL`. After that it is forgotten,
        // and the slot is not touched again.
        unsafe {
            share
                .0
                .as_ref()
                .value
                .with_mut(|cell| cell.write(MaybeUninit::new(value)));
            let mut seen = share.word();
            while seen & CLOSED == 0 {
                match OneshotHeader::settle(share.header_ptr(), seen, FULL | WRITER_GONE) {
                    Ok(taken) => {
                        std::mem::forget(self);
                        wake(taken.reader);
                        return Ok(());
                    }
                    Err(word) => seen = word,
                }
            }
            Err(share.take_value())
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.word() & CLOSED != 0
    }

    pub(super) fn poll_closed(&mut self, waker: &Waker) -> Poll<()> {
        let header = self.0.header();
        header.poll(&header.writer, WRITER_WAITS, CLOSED, waker)
    }
}

impl<T> Drop for Writer<T> {
    fn drop(&mut self) {
        // SAFETY: this is the share's last use.
        if let (_, Some(taken)) = unsafe { self.0.leave(WRITER_GONE, READER_GONE) } {
            wake(taken.reader);
        }
    }
}

impl<T> Reader<T> {
    /// Once one of these is set, `FULL` no longer changes.
    const SETTLED: u64 = WRITER_GONE | CLOSED;

    pub(super) fn has_value(&self) -> bool {
        self.0.word() & FULL != 0
    }

    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        self.0.word() & Self::SETTLED != 0
    }

    #[inline]
    pub(super) fn poll_settled(&mut self, waker: &Waker) -> Poll<()> {
        let header = self.0.header();
        header.poll(&header.reader, READER_WAITS, Self::SETTLED, waker)
    }

    pub(super) fn close(&mut self) {
        let mut seen = self.0.word();
        while seen & Self::SETTLED == 0 {
            // SAFETY: this end has not left, and does not leave here.
            match unsafe { OneshotHeader::settle(self.0.header_ptr(), seen, CLOSED) } {
                Ok(taken) => return wake(taken.writer),
                Err(word) => seen = word,
            }
        }
    }

    #[inline]
    pub(super) fn into_value(self) -> Option<T> {
        // SAFETY: the destructor is skipped, so this is the last use.
        unsafe { ManuallyDrop::new(self).leave() }
    }

    /// # Safety
    ///
    /// The reader must not be used again.
    #[inline]
    unsafe fn leave(&mut self) -> Option<T> {
        // SAFETY: as the caller says.
        let (value, taken) = unsafe { self.0.leave(CLOSED | READER_GONE, WRITER_GONE) };
        wake(taken.and_then(|taken| taken.writer));
        value
    }
}

impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        // SAFETY: this is the last use.
        drop(unsafe { self.leave() });
    }
}
