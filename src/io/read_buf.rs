//! A borrowed buffer that readers fill without its having to be zeroed first.

use std::fmt;
use std::mem::MaybeUninit;
use std::ptr;
use std::slice;

/// The destination of a read: a byte slice that knows how much of it holds data (is *filled*)
/// and how much has ever been written (is *initialized*).
///
/// Both are prefixes, and `filled <= initialized <= capacity` always holds.
///
/// It lets a reader fill memory that was never zeroed. In `poll_read`, append with
/// [`put_slice`](Self::put_slice). For a function that wants a `&mut [u8]`, call
/// [`initialize_unfilled`](Self::initialize_unfilled) and then [`advance`](Self::advance).
///
/// ```
/// use unstall::io::ReadBuf;
///
/// # #[unstall::main]
/// # async fn main() {
/// let mut memory = [std::mem::MaybeUninit::uninit(); 8];
/// let mut buf = ReadBuf::uninit(&mut memory);
/// buf.put_slice(b"ab");
///
/// buf.initialize_unfilled()[0] = b'c';
/// buf.advance(1);
/// assert_eq!(buf.filled(), b"abc");
/// assert_eq!(buf.remaining(), 5);
/// # }
/// ```
pub struct ReadBuf<'a> {
    bytes: &'a mut [MaybeUninit<u8>],
    filled: usize,
    initialized: usize,
}

impl<'a> ReadBuf<'a> {
    /// Borrows an ordinary slice. Nothing is filled and everything is initialized.
    #[inline]
    pub fn new(buf: &'a mut [u8]) -> ReadBuf<'a> {
        let initialized = buf.len();
        // SAFETY: the layouts match, and no safe method makes a byte uninitialized again.
        let bytes = unsafe { slice::from_raw_parts_mut(buf.as_mut_ptr().cast(), initialized) };
        Self {
            initialized,
            ..Self::uninit(bytes)
        }
    }

    /// Borrows raw memory. Nothing is filled or initialized.
    #[inline]
    pub fn uninit(buf: &'a mut [MaybeUninit<u8>]) -> ReadBuf<'a> {
        Self {
            bytes: buf,
            filled: 0,
            initialized: 0,
        }
    }

    /// The length of the whole slice.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes.len()
    }

    /// How many more bytes fit.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.bytes.len() - self.filled
    }

    /// The data.
    #[inline]
    pub fn filled(&self) -> &[u8] {
        &self.initialized()[..self.filled]
    }

    /// The data, for changing in place.
    #[inline]
    pub fn filled_mut(&mut self) -> &mut [u8] {
        let end = self.filled;
        &mut self.initialized_mut()[..end]
    }

    /// The initialized prefix, which begins with the data.
    #[inline]
    pub fn initialized(&self) -> &[u8] {
        // SAFETY: that many bytes are in bounds and initialized.
        unsafe { slice::from_raw_parts(self.bytes.as_ptr().cast(), self.initialized) }
    }

    /// The initialized prefix, for changing in place.
    #[inline]
    pub fn initialized_mut(&mut self) -> &mut [u8] {
        // SAFETY: that many bytes are in bounds and initialized.
        unsafe { slice::from_raw_parts_mut(self.bytes.as_mut_ptr().cast(), self.initialized) }
    }

    /// A separate, empty buffer over at most `n` of the unfilled bytes. Filling it does not
    /// advance this one.
    #[inline]
    pub fn take(&mut self, n: usize) -> ReadBuf<'_> {
        let len = n.min(self.remaining());
        ReadBuf::uninit(&mut self.bytes[self.filled..][..len])
    }

    /// The whole slice.
    ///
    /// # Safety
    ///
    /// No byte that was initialized may be made uninitialized.
    #[inline]
    pub unsafe fn inner_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        self.bytes
    }

    /// The room after the data.
    ///
    /// # Safety
    ///
    /// No byte that was initialized may be made uninitialized.
    #[inline]
    pub unsafe fn unfilled_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.bytes[self.filled..]
    }

    /// The room after the data, zeroed where it was uninitialized.
    #[inline]
    pub fn initialize_unfilled(&mut self) -> &mut [u8] {
        self.initialize_unfilled_to(self.remaining())
    }

    /// The first `n` bytes of room after the data, zeroed where they were uninitialized.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`remaining`](Self::remaining).
    #[inline]
    #[track_caller]
    pub fn initialize_unfilled_to(&mut self, n: usize) -> &mut [u8] {
        assert!(n <= self.remaining(), "n overflows remaining");
        let wanted = self.filled..self.filled + n;
        if let Some(raw) = self.bytes.get_mut(self.initialized..wanted.end) {
            raw.fill(MaybeUninit::new(0));
            self.initialized = wanted.end;
        }
        &mut self.initialized_mut()[wanted]
    }

    /// Forgets the data. What was initialized stays so.
    #[inline]
    pub fn clear(&mut self) {
        self.filled = 0;
    }

    /// Counts the next `n` bytes as data.
    ///
    /// # Panics
    ///
    /// If they are not all initialized.
    #[inline]
    #[track_caller]
    pub fn advance(&mut self, n: usize) {
        self.set_filled(self.filled.saturating_add(n));
    }

    /// Counts exactly the first `n` bytes as data, which may be fewer than before.
    ///
    /// # Panics
    ///
    /// If they are not all initialized.
    #[inline]
    #[track_caller]
    pub fn set_filled(&mut self, n: usize) {
        let fits = n <= self.initialized;
        assert!(fits, "filled must not become larger than initialized");
        self.filled = n;
    }

    /// Records that at least `n` bytes after the data are initialized.
    ///
    /// # Safety
    ///
    /// Those bytes must exist and have been written.
    #[inline]
    pub unsafe fn assume_init(&mut self, n: usize) {
        self.initialized = self.initialized.max(self.filled + n);
    }

    /// Appends `buf` to the data.
    ///
    /// # Panics
    ///
    /// If it is longer than [`remaining`](Self::remaining).
    #[inline]
    #[track_caller]
    pub fn put_slice(&mut self, buf: &[u8]) {
        let (len, room) = (buf.len(), self.remaining());
        assert!(
            len <= room,
            "buf.len() must fit in remaining(); buf.len() = {len}, remaining() = {room}"
        );
        // SAFETY: `len` bytes fit after the data, an exclusive borrow cannot overlap `buf`, and
        // the copy initializes them.
        unsafe {
            let end = self.bytes.as_mut_ptr().add(self.filled);
            ptr::copy_nonoverlapping(buf.as_ptr(), end.cast(), len);
            self.assume_filled(len);
        }
    }

    /// Appends as much of `data` as fits, and returns how much that was.
    #[inline]
    pub(crate) fn put_prefix(&mut self, data: &[u8]) -> usize {
        // When the room is the limit its size is often a constant, which makes the copy a move.
        let room = self.remaining();
        if let Some(prefix) = data.get(..room) {
            self.put_slice(prefix);
            return room;
        }
        self.put_slice(data);
        data.len()
    }

    /// Counts the next `n` bytes as initialized and as data.
    ///
    /// # Safety
    ///
    /// Those bytes must exist and have been written.
    #[inline]
    pub(crate) unsafe fn assume_filled(&mut self, n: usize) {
        self.filled += n;
        self.initialized = self.initialized.max(self.filled);
    }
}

// SAFETY: `chunk_mut` is exactly the room that `remaining_mut` counts and `advance_mut` uses up.
#[cfg(feature = "io-util")]
unsafe impl bytes::BufMut for ReadBuf<'_> {
    fn remaining_mut(&self) -> usize {
        self.remaining()
    }

    unsafe fn advance_mut(&mut self, cnt: usize) {
        assert!(cnt <= self.remaining(), "advanced past the buffer's end");
        // SAFETY: the bytes exist, and the caller has written them.
        unsafe { self.assume_filled(cnt) }
    }

    fn chunk_mut(&mut self) -> &mut bytes::buf::UninitSlice {
        // `UninitSlice` never lets safe code write uninitialized bytes.
        bytes::buf::UninitSlice::uninit(&mut self.bytes[self.filled..])
    }
}

impl fmt::Debug for ReadBuf<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("ReadBuf");
        out.field("filled", &self.filled);
        out.field("initialized", &self.initialized);
        out.field("capacity", &self.bytes.len()).finish()
    }
}
