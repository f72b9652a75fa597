//! The poller's slots, and the tokens by which the kernel names them.
//!
//! A batch that one thread has collected can name a source that another has since closed. So a
//! token is no pointer, but a slot's index and the generation of the source that occupies it. A
//! slot ignores events of any other generation, and a freed page ignores them all. Generations are
//! counted for the whole table, which keeps them apart when a page is freed and made again.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::task::Waker;

use crate::Ready;
use crate::slot::Slot;

const PAGE_LEN: usize = u64::BITS as usize;
/// The most pages that one `shrink` frees.
const SHRINK_PAGES: usize = 256;

/// A token's low bits are the index, and the rest the generation.
const INDEX_BITS: u32 = if usize::BITS < 64 { 20 } else { 30 };
const INDEX_MASK: usize = (1 << INDEX_BITS) - 1;
/// The last page is left out, because its tokens include the two that `sys` uses.
const MAX_PAGES: usize = INDEX_MASK / PAGE_LEN;

/// In an `Arc` because a `Box` would claim to be the only pointer to slots that are in use.
type Page = Arc<[Slot; PAGE_LEN]>;

#[derive(Default)]
pub(crate) struct Table {
    /// Written only to add or free a page, and then with `vacancies` locked.
    pages: RwLock<Vec<Option<Page>>>,
    vacancies: Mutex<Vacancies>,
    /// Written with `vacancies` locked.
    in_use: AtomicUsize,
}

#[derive(Default)]
struct Vacancies {
    /// Vacant slots of existing pages. The last is used first, as it is likely to be cached.
    indices: Vec<u32>,
    /// Holes in `Table::pages`.
    freed_pages: Vec<usize>,
    generation: usize,
}

/// The use of one slot, whose page stays until the reference is released or the table dropped.
#[derive(Debug)]
pub(crate) struct SlotRef {
    slot: NonNull<Slot>,
    token: usize,
}

// SAFETY: a `SlotRef` stands for a shared reference to a `Slot`, which is `Sync`.
unsafe impl Send for SlotRef {}
// SAFETY: as for `Send`.
unsafe impl Sync for SlotRef {}

impl SlotRef {
    pub(crate) fn token(&self) -> usize {
        self.token
    }

    /// # Safety
    ///
    /// The table must be alive, and the `SlotRef` not released, for as long as the result is used.
    #[inline]
    pub(crate) unsafe fn slot(&self) -> &Slot {
        // SAFETY: `shrink` frees only pages whose slots are all vacant.
        unsafe { self.slot.as_ref() }
    }
}

/// A view of every slot, during which no page is freed.
pub(crate) struct Slots<'a>(RwLockReadGuard<'a, Vec<Option<Page>>>);

impl Slots<'_> {
    #[inline]
    fn get(&self, index: usize) -> Option<&Slot> {
        Some(&self.0.get(index / PAGE_LEN)?.as_ref()?[index % PAGE_LEN])
    }

    #[inline]
    pub(crate) fn deliver(&self, token: usize, ready: Ready, wakers: &mut Vec<Waker>) {
        if let Some(slot) = self.get(token & INDEX_MASK) {
            slot.deliver(token, ready, wakers);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Slot> {
        self.0.iter().flatten().flat_map(|page| page.iter())
    }
}

impl Table {
    #[inline]
    pub(crate) fn slots(&self) -> Slots<'_> {
        Slots(self.pages.read().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        self.in_use.load(Relaxed) != 0
    }

    pub(crate) fn allocate(&self, assumed: Ready) -> io::Result<SlotRef> {
        let mut vacancies = self.vacancies();
        let index = loop {
            match vacancies.indices.pop() {
                Some(index) => break index as usize,
                None => self.add_page(&mut vacancies)?,
            }
        };
        vacancies.generation = vacancies.generation.wrapping_add(1);
        let token = vacancies.generation << INDEX_BITS | index;
        self.in_use.store(self.in_use.load(Relaxed) + 1, Relaxed);
        drop(vacancies);

        let slots = self.slots();
        let slot = slots.get(index).expect("a vacant slot's page exists");
        slot.occupy(token, assumed);
        Ok(SlotRef {
            slot: slot.into(),
            token,
        })
    }

    /// # Safety
    ///
    /// `slot_ref` must come from this table, and must not be used again.
    pub(crate) unsafe fn release(&self, slot_ref: &SlotRef) {
        // SAFETY: the slot stays in use until its index is pushed below.
        let wakers = unsafe { slot_ref.slot() }.vacate();
        let mut vacancies = self.vacancies();
        vacancies.indices.push((slot_ref.token & INDEX_MASK) as u32);
        self.in_use.store(self.in_use.load(Relaxed) - 1, Relaxed);
        drop(vacancies);
        drop(wakers);
    }

    /// Frees some pages that have no source, and has the lowest slots used next so that the
    /// other pages can drain. True if more such pages are left.
    pub(crate) fn shrink(&self) -> bool {
        let mut vacancies = self.vacancies();
        // A bit for each vacant slot, which orders them faster than a sort.
        let mut masks = vec![0_u64; self.slots().0.len()];
        for index in vacancies.indices.drain(..) {
            masks[index as usize / PAGE_LEN] |= 1 << (index as usize % PAGE_LEN);
        }
        let mut garbage = Vec::new();
        for (number, mask) in masks.into_iter().enumerate().rev() {
            if mask == u64::MAX && garbage.len() < SHRINK_PAGES {
                let mut pages = self.pages.write().unwrap_or_else(PoisonError::into_inner);
                garbage.push(pages[number].take());
                vacancies.freed_pages.push(number);
            } else if mask != 0 {
                let vacant = (0..PAGE_LEN).rev().filter(|slot| mask >> slot & 1 == 1);
                (vacancies.indices).extend(vacant.map(|slot| (number * PAGE_LEN + slot) as u32));
            }
        }
        let is_unfinished = garbage.len() == SHRINK_PAGES;
        if !is_unfinished {
            vacancies.indices.shrink_to_fit();
        }
        drop(vacancies);
        is_unfinished
    }

    #[cold]
    fn add_page(&self, vacancies: &mut Vacancies) -> io::Result<()> {
        let page = Arc::new(std::array::from_fn(|_| Slot::new()));
        let mut pages = self.pages.write().unwrap_or_else(PoisonError::into_inner);
        let number = match vacancies.freed_pages.pop() {
            Some(number) => number,
            None if pages.len() < MAX_PAGES => {
                pages.push(None);
                pages.len() - 1
            }
            None => return Err(io::Error::other("too many I/O resources for one executor")),
        };
        pages[number] = Some(page);
        let indices = number * PAGE_LEN..(number + 1) * PAGE_LEN;
        (vacancies.indices).extend(indices.rev().map(|index| index as u32));
        Ok(())
    }

    fn vacancies(&self) -> MutexGuard<'_, Vacancies> {
        self.vacancies
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
