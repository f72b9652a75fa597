//! Returns the free pages of glibc's heap to the kernel, in steps of bounded length.
//!
//! `malloc_trim` keeps an arena locked while it calls `madvise` on every free chunk, so any thread
//! that allocates may wait for hundreds of milliseconds. A [`Sweep`] instead allocates the free
//! chunks as *pieces*, calls `madvise` on each with no lock held, and frees them all at the end.
//! `malloc` serves a thread from its own arena, so a sweep covers the arena of its thread.
//!
//! It asks for pieces of one size until the free chunks of that size are used up, and then goes on
//! to a smaller size. `malloc` takes the smallest free chunk that fits, and only then grows the
//! heap or maps memory. So a size is used up when:
//!
//! - the piece has a mapping of its own, as the first size always does once no chunk fits; or
//! - the piece follows the one before. Chunks that held two went to the size before, so these two
//!   came from the top of the heap.
//!
//! Such pieces are freed at once, which bounds how far a sweep grows the address space. If another
//! version of glibc chose chunks differently, fewer pages would come back. Soundness rests only on
//! a piece being ours between `malloc` and `free`.
//!
//! The system calls are those of the allocator and the C library's start-up, so a filter that the
//! program was loaded under allows them. Under a later one, a sweep only frees what it holds.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::resource::{Resource, getrlimit};

use super::memory::page_size;
use super::sandbox;

const WORD: usize = size_of::<usize>();
/// The first size: the highest that `M_MMAP_THRESHOLD` can be.
const LARGEST: usize = if WORD == 8 { 32 << 20 } else { 512 << 10 };
/// Arenas other than the main one consist of aligned heaps of this size.
const HEAP_BYTES: usize = 2 * LARGEST;
/// The most for one `madvise`, during which other threads cannot map memory.
const RELEASE_BYTES: usize = 1 << 20;
/// `free` writes this much at the start of a chunk.
const LINKS: usize = 4 * WORD;
/// `malloc` sorts up to 10,000 newly freed chunks, and then gives up on the others. A call that
/// took this long may have, so its size is tried again, this often in one sweep.
const SORTING_TIME: Duration = Duration::from_micros(100);
const MAX_RETRIES: u32 = 64;
/// Pieces that are freed before the allocator is made to sort them, so that no task has to.
const FREES_PER_SORT: usize = 64;
/// The most that a sweep holds if the size of the heap is unknown.
const BLIND_LIMIT: u64 = 1 << 30;

/// The program has set `M_MMAP_MAX` to zero, in order to keep its memory.
static KEEPS_MEMORY: AtomicBool = AtomicBool::new(false);

/// A block from `malloc`, which it frees when dropped.
#[derive(Debug)]
struct Piece(NonNull<c_void>);

// SAFETY: any thread may free a block.
unsafe impl Send for Piece {}

impl Piece {
    fn new(size: usize) -> Option<Self> {
        // SAFETY: it has no precondition.
        let block = unsafe { libc::malloc(size) };
        // The compiler removes a `malloc` whose block is only freed.
        NonNull::new(std::hint::black_box(block)).map(Self)
    }

    fn start(&self) -> usize {
        self.0.as_ptr().addr()
    }

    fn len(&self) -> usize {
        // SAFETY: the block is live.
        unsafe { libc::malloc_usable_size(self.0.as_ptr()) }
    }

    /// The addresses of the pages that lie wholly inside it, after the links.
    fn pages(&self) -> Range<usize> {
        let page = page_size();
        (self.start() + LINKS).next_multiple_of(page)..(self.start() + self.len()) / page * page
    }

    /// Discards the contents of some of its pages. False if the kernel refuses, as for locked ones.
    fn release(&self, pages: Range<usize>) -> bool {
        let own = self.pages();
        assert!(own.start <= pages.start && pages.end <= own.end);
        let start = self.0.as_ptr().with_addr(pages.start);
        // SAFETY: the pages are inside the block, and nothing reads them.
        unsafe { libc::madvise(start, pages.len(), libc::MADV_DONTNEED) == 0 }
    }

    /// Freeing a mapped block raises the threshold for mapping to its size, unless it is small.
    fn unmap(mut self) {
        // SAFETY: the block is live, and is replaced only if `realloc` took it.
        self.0 = NonNull::new(unsafe { libc::realloc(self.0.as_ptr(), 1) }).unwrap_or(self.0);
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        // SAFETY: the block is live, and not used again.
        unsafe { libc::free(self.0.as_ptr()) };
    }
}

/// A stack of pieces that is linked through their first words. A `Vec` would grow in the arena.
#[derive(Debug, Default)]
struct Pieces(Option<Piece>);

impl Pieces {
    fn push(&mut self, piece: Piece) {
        // SAFETY: a piece is aligned, and has room for the links, which are never released.
        unsafe { piece.0.cast::<Option<Piece>>().write(self.0.take()) };
        self.0 = Some(piece);
    }

    fn pop(&mut self) -> Option<Piece> {
        let piece = self.0.take()?;
        // SAFETY: `push` wrote it, and it is read once.
        self.0 = unsafe { piece.0.cast::<Option<Piece>>().read() };
        Some(piece)
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

/// Names a thread's arena. Two arenas never share a name, but a large one has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arena(usize);

impl Arena {
    /// The calling thread's. `None` if it cannot be swept: `malloc` is not glibc's, memory is
    /// locked, or the program has added a seccomp filter.
    pub fn current() -> Option<Self> {
        if !cfg!(target_env = "gnu") || KEEPS_MEMORY.load(Relaxed) || !sandbox::may_read_files() {
            return None;
        }
        // Allocators that replace glibc's round to a power of two here, or not at all.
        if Piece::new(1)?.len() != 3 * WORD {
            return None;
        }
        let piece = Piece::new(2 * page_size() + LINKS)?;
        (piece.release(piece.pages())).then(|| Self(piece.start() / HEAP_BYTES))
    }
}

/// One pass over an arena. What it holds takes address space but next to no memory.
#[derive(Debug)]
pub struct Sweep {
    held: Pieces,
    /// Of the next piece. Zero once all that is left to do is to free them.
    size: usize,
    /// Where the last piece of this size ended.
    last_end: Option<usize>,
    /// The pages of the newest piece that are still to be released.
    unreleased: Range<usize>,
    /// How many of the newest pieces came from the top of the heap.
    from_top: usize,
    /// How many more bytes it may take, which ends it even if no size is ever used up.
    allowance: u64,
    retries: u32,
}

impl Sweep {
    /// Begins to sweep the calling thread's arena. `None` if a limit on the address space is so
    /// near that the program's own allocations could fail meanwhile.
    pub fn new(_: Arena) -> Option<Self> {
        let sizes = sandbox::open("/proc/self/statm").and_then(super::procfs::read_numbers);
        let sizes = sizes.map(|sizes: [u64; 6]| sizes.map(|pages| pages * page_size() as u64));
        let [mapped, .., data] = sizes.unwrap_or([BLIND_LIMIT; 6]);
        // At worst the program allocates anew all that the sweep holds.
        let has_room = |resource, used: u64| {
            let needed = used + data + 4 * HEAP_BYTES as u64;
            getrlimit(resource).is_ok_and(|(limit, _)| limit >= needed as libc::rlim_t)
        };
        let safe = has_room(Resource::RLIMIT_AS, mapped) && has_room(Resource::RLIMIT_DATA, data);
        safe.then(|| Self {
            held: Pieces::default(),
            size: LARGEST,
            last_end: None,
            unreleased: 0..0,
            from_top: 0,
            allowance: data,
            retries: MAX_RETRIES,
        })
    }

    /// Works until `deadline`, and says whether more is left. It belongs on the thread that began
    /// the sweep, unless that has been [abandoned](Self::abandon).
    pub fn step(&mut self, deadline: Instant) -> bool {
        if self.size > 0 && !sandbox::may_read_files() {
            self.abandon();
        }
        loop {
            if !self.unreleased.is_empty() {
                self.release_some();
            } else if self.from_top > 0 {
                self.from_top -= 1;
                self.held.pop();
            } else if self.size > 0 {
                self.take();
            } else if !self.free_some() {
                return false;
            }
            if Instant::now() >= deadline {
                return true;
            }
        }
    }

    /// Leaves the remaining steps only to free what it holds.
    pub fn abandon(&mut self) {
        (self.size, self.unreleased) = (0, 0..0);
    }

    fn take(&mut self) {
        let (began, old_break) = (Instant::now(), program_break());
        let Some(piece) = Piece::new(self.size) else {
            return self.abandon();
        };
        let was_slow = began.elapsed() >= SORTING_TIME;
        // Sizes are whole pages, so a mapping has nearly a page more.
        if piece.len() >= self.size + page_size() / 2 {
            piece.unmap();
            return self.end_size(was_slow);
        }
        let (start, end) = (piece.start(), piece.start() + piece.len());
        if self.size == LARGEST && (old_break + 1..=program_break()).contains(&end) {
            KEEPS_MEMORY.store(true, Relaxed);
            return self.abandon();
        }
        self.unreleased = piece.pages();
        self.held.push(piece);
        let follows = (self.last_end.replace(end)).is_some_and(|last| last + WORD == start);
        if follows && self.size < LARGEST {
            self.from_top = 2;
            self.allowance += self.size as u64;
            self.end_size(was_slow);
        } else if let Some(left) = self.allowance.checked_sub(self.size as u64) {
            self.allowance = left;
        } else {
            self.size = 0;
        }
    }

    fn end_size(&mut self, was_slow: bool) {
        self.last_end = None;
        if was_slow && self.retries > 0 {
            self.retries -= 1;
            return;
        }
        // Each piece keeps a page for its header, so small sizes are closer together.
        let page = page_size();
        self.size = match self.size / page {
            ..=2 => 0,
            pages @ ..=16 => pages * 3 / 4 * page,
            pages => pages / 2 * page,
        };
    }

    fn release_some(&mut self) {
        let Range { start, end } = self.unreleased;
        self.unreleased.start = end.min(start + RELEASE_BYTES);
        let newest = self.held.0.as_ref();
        if !newest.is_some_and(|piece| piece.release(start..self.unreleased.start)) {
            self.abandon();
        }
    }

    /// False once nothing is held.
    fn free_some(&mut self) -> bool {
        let mut bytes = 0;
        for _ in 0..FREES_PER_SORT {
            bytes += self.held.pop().map_or(0, |piece| piece.len());
            // Freeing may unmap a heap, which takes time for its page tables.
            if bytes >= LARGEST {
                break;
            }
        }
        // Too large for the thread's cache, so it searches the arena.
        drop(Piece::new(page_size()));
        self.held.0.is_some()
    }
}

/// The end of the main arena.
fn program_break() -> usize {
    // SAFETY: an increment of zero changes nothing.
    unsafe { libc::sbrk(0) }.addr()
}
