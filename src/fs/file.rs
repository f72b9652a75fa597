//! An open file.

use std::fmt;
use std::fs::{self, Metadata, Permissions};
use std::future::poll_fn;
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use unstall_executor::{is_shut_down, yield_now};
use unstall_os::sandbox::is_harmless;

use super::backlog::{self, Identity};
use super::inode::Inode;
use super::loss::Loss;
use super::path_ops::cached_or_on_pool;
use super::sys::{self, Cached, INLINE_LIMIT};
use super::{FileTimes, OpenOptions, on_pool};
use crate::io::chunk::MAX_CHUNK;
use crate::io::offload::{Kind, Offload, OwedYield, write_out};
use crate::io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};
use crate::sync::{Mutex, MutexGuard, RwLock};

/// An open file, which can be read, written and moved about in.
///
/// A write returns once its bytes are queued on the blocking pool. Its error comes with the next
/// write, flush or sync, so flush before dropping the file: the write still happens otherwise, but
/// nobody learns whether it failed. Every other operation waits for the writes before it, through
/// whichever `File` they were made.
///
/// Once bytes have failed to reach the file, every flush and sync fails, on its clones too, until
/// [`set_len`](Self::set_len) cuts the file off before them. Later writes are still made.
///
/// It has no buffer, so put a `BufReader` or a `BufWriter` around it for many small calls.
///
/// ```
/// use unstall::fs::File;
/// use unstall::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
///
/// # #[unstall::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// let mut file = File::create_new(folder.path().join("journal")).await?;
/// file.write_all(b"entry 1").await?;
/// file.flush().await?;
///
/// let mut text = String::new();
/// file.rewind().await?;
/// file.read_to_string(&mut text).await?;
/// assert_eq!(text, "entry 1");
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// A write that has returned is carried out even if the file is dropped. The bytes of a cancelled
/// read go to the next read.
pub struct File {
    std: Arc<fs::File>,
    identity: Arc<Identity>,
    loss: Arc<Loss>,
    /// Locked only by the methods that take `&self`.
    state: Mutex<State>,
    max_buf_size: usize,
}

// The locks lack this only because they could guard anything.
impl std::panic::UnwindSafe for File {}

#[derive(Default)]
struct State {
    offload: Offload,
    /// Where the latest seek ended.
    position: u64,
    /// The file [is local](sys::local_inode), and its position is not shared with another
    /// descriptor, whose slow read would hold the kernel's lock on it.
    local: Option<Inode>,
    /// The task yields once before a read that may skip the pool, and after a seek that did.
    owed_by_read: OwedYield,
    owed_by_seek: OwedYield,
    nowait_refused: bool,
    /// Shared by the jobs of `File::beside`, which outlive their callers if those are cancelled.
    side_jobs: Option<Arc<RwLock<()>>>,
}

impl State {
    /// Whether a call may skip the pool.
    fn may_skip_pool(&self) -> bool {
        self.local
            .is_some_and(|inode| !is_shut_down() && !backlog::is_behind(inode))
    }

    /// Drops the bytes that a cancelled read left, and returns the offset that takes the kernel's
    /// position back to the caller's.
    fn discard_unread(&mut self) -> i64 {
        let unread = self.offload.chunk.unread().len();
        self.offload.chunk.reset();
        -(unread as i64)
    }

    /// Waits for the job in progress, and says whether it was of `kind`. Only then is its error
    /// passed on.
    #[inline]
    fn poll_settle(&mut self, cx: &mut Context<'_>, kind: Kind) -> Poll<io::Result<bool>> {
        let settled = ready!(self.offload.poll_settle(cx));
        if let Some((Kind::Seek, Ok(position))) = settled {
            self.position = position;
        }
        let relevant = settled.filter(|(finished, _)| *finished == kind);
        Poll::Ready(relevant.map_or(Ok(false), |(_, outcome)| outcome.map(|_| true)))
    }
}

/// A file, as a job on the pool holds it.
struct ForJob(Arc<fs::File>, Arc<Identity>);

impl ForJob {
    fn new(file: &Arc<fs::File>, identity: &Arc<Identity>) -> Self {
        Self(Arc::clone(file), Arc::clone(identity))
    }

    /// Blocks until the file has every write accepted so far.
    fn caught_up(&self) -> &fs::File {
        self.1.catch_up(&self.0);
        &self.0
    }
}

fn step_back(mut file: &fs::File, offset: i64) -> io::Result<()> {
    // Without this check a pipe would fail, since it cannot seek at all.
    if offset == 0 {
        Ok(())
    } else {
        file.seek_relative(offset)
    }
}

impl File {
    /// Opens a file for reading.
    ///
    /// ```
    /// use std::io::ErrorKind;
    /// use unstall::fs::File;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let folder = tempfile::tempdir()?;
    /// let error = File::open(folder.path().join("missing")).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::NotFound);
    /// # Ok(()) }
    /// ```
    pub async fn open(path: impl AsRef<Path>) -> io::Result<File> {
        let cached =
            |path: &Path| Some(sys::open(path)?.map(|(file, inode)| Self::new(file, Some(inode))));
        cached_or_on_pool(path, cached, |path| fs::File::open(path).map(Self::examine)).await
    }

    /// Opens a file for writing, creating it or emptying it.
    pub async fn create(path: impl AsRef<Path>) -> io::Result<File> {
        let mut options = Self::options();
        options.write(true).create(true).truncate(true);
        options.open(path).await
    }

    /// Creates a file for reading and writing. It fails if anything has that name, and no other
    /// process can come between that check and the creation.
    pub async fn create_new<P: AsRef<Path>>(path: P) -> io::Result<File> {
        let mut options = Self::options();
        options.read(true).write(true).create_new(true);
        options.open(path).await
    }

    /// The same as [`OpenOptions::new`].
    #[must_use]
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Takes over an open file. All its operations use the blocking pool.
    pub fn from_std(std: fs::File) -> File {
        Self::new(std, None)
    }

    /// Wraps a file that has just been opened. May block.
    pub(super) fn examine(std: fs::File) -> File {
        let local = sys::local_inode(&std);
        Self::new(std, local)
    }

    /// Learns the file's inode ahead of its first write. May block.
    pub(super) fn identify(&self) {
        self.identity.learn(&self.std);
    }

    fn new(std: fs::File, local: Option<Inode>) -> File {
        let mut state = State {
            local,
            ..State::default()
        };
        state.owed_by_read.set(true);
        File {
            std: Arc::new(std),
            identity: Arc::new(local.map(Identity::known).unwrap_or_default()),
            loss: Arc::default(),
            state: Mutex::new(state),
            max_buf_size: MAX_CHUNK,
        }
    }

    /// Locks the state, once the read, write or seek in progress has ended.
    async fn settled(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().await;
        // If that was a cancelled resize, nobody is left to hear of its failure.
        let _ = poll_fn(|cx| state.poll_settle(cx, Kind::Resize)).await;
        state
    }

    /// Runs `call` on the pool, after what came before but without holding up what comes next.
    async fn beside<T: Send + 'static>(
        &self,
        mut state: MutexGuard<'_, State>,
        call: impl FnOnce(&fs::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let side_jobs = Arc::clone(state.side_jobs.get_or_insert_default());
        drop(state);
        let share = side_jobs.read_owned().await;
        // A tuple drops its fields in order, so the share outlasts the reference to the file.
        let held = (ForJob::new(&self.std, &self.identity), share);
        on_pool(move || call({ held }.0.caught_up())).await
    }

    async fn sync(&self, call: fn(&fs::File) -> io::Result<()>) -> io::Result<()> {
        let mut state = self.settled().await;
        poll_fn(|cx| state.offload.poll_flush(cx)).await?;
        let loss = Arc::clone(&self.loss);
        self.beside(state, move |file| {
            call(file).inspect_err(|error| loss.note_failed_sync(error))?;
            loss.check()
        })
        .await
    }

    /// Waits until the contents and the metadata are on the storage device.
    ///
    /// A flush only hands them to the kernel.
    ///
    /// ```
    /// use unstall::fs::File;
    /// use unstall::io::AsyncWriteExt;
    ///
    /// # #[unstall::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let folder = tempfile::tempdir()?;
    /// let mut file = File::create(folder.path().join("ledger")).await?;
    /// file.write_all(b"paid").await?;
    /// file.sync_all().await?;
    /// assert_eq!(file.metadata().await?.len(), 4);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the sync fails, or an earlier write did.
    pub async fn sync_all(&self) -> io::Result<()> {
        self.sync(fs::File::sync_all).await
    }

    /// Like [`sync_all`](Self::sync_all), but may leave out metadata that reading does not need.
    pub async fn sync_data(&self) -> io::Result<()> {
        self.sync(fs::File::sync_data).await
    }

    /// Cuts the file to `size` bytes, or pads it with zeros. The position does not move.
    pub async fn set_len(&self, size: u64) -> io::Result<()> {
        let mut state = self.settled().await;
        let (file, back) = (
            ForJob::new(&self.std, &self.identity),
            state.discard_unread(),
        );
        let loss = Arc::clone(&self.loss);
        state.offload.start(Kind::Resize, move |_| {
            let file = file.caught_up();
            step_back(file, back)?;
            file.set_len(size)?;
            loss.note_resize(size);
            Ok(size)
        });
        let resized = poll_fn(|cx| state.poll_settle(cx, Kind::Resize)).await;
        resized.map(drop)
    }

    /// Describes the file.
    pub async fn metadata(&self) -> io::Result<Metadata> {
        let state = self.settled().await;
        if state.may_skip_pool() {
            drop(state);
            let about = self.std.metadata();
            yield_now().await;
            return about;
        }
        self.beside(state, fs::File::metadata).await
    }

    /// Makes another handle to the same open file. The two share one position, and from now on
    /// both use the blocking pool for everything.
    pub async fn try_clone(&self) -> io::Result<File> {
        let mut state = self.settled().await;
        state.local = None;
        let mut clone = Self::from_std(self.beside(state, fs::File::try_clone).await?);
        clone.identity = Arc::clone(&self.identity);
        clone.loss = Arc::clone(&self.loss);
        clone.max_buf_size = self.max_buf_size;
        Ok(clone)
    }

    /// Sets the file's permissions.
    pub async fn set_permissions(&self, perm: Permissions) -> io::Result<()> {
        let state = self.settled().await;
        self.beside(state, |file| file.set_permissions(perm)).await
    }

    /// Sets the file's times.
    pub async fn set_times(&self, times: FileTimes) -> io::Result<()> {
        let state = self.settled().await;
        self.beside(state, move |file| file.set_times(times.0))
            .await
    }

    /// Sets when the file was last written.
    pub async fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.set_times(FileTimes::new().set_modified(time)).await
    }

    /// Unwraps the file, once every operation on it has ended.
    pub async fn into_std(self) -> fs::File {
        let side_jobs = self.settled().await.side_jobs.take();
        if let Some(side_jobs) = side_jobs {
            drop(side_jobs.write().await);
        }
        Arc::into_inner(self.std).expect("no job is left to share the file")
    }

    /// Unwraps the file, or gives it back if an operation is in progress.
    #[allow(clippy::result_large_err, reason = "the signature is tokio's")]
    pub fn try_into_std(self) -> Result<fs::File, Self> {
        Arc::try_unwrap(self.std).map_err(|std| Self { std, ..self })
    }

    /// Limits how many bytes one read or write moves. The default is 2 MiB.
    ///
    /// # Panics
    ///
    /// If `max_buf_size` is zero.
    #[track_caller]
    pub fn set_max_buf_size(&mut self, max_buf_size: usize) {
        assert!(max_buf_size > 0, "`max_buf_size` must be greater than 0");
        self.max_buf_size = max_buf_size;
    }

    /// The most bytes that one read or write moves.
    pub fn max_buf_size(&self) -> usize {
        self.max_buf_size
    }
}

impl AsyncRead for File {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let state = this.state.get_mut();
        let len = buf.remaining().min(this.max_buf_size);
        if len == 0 {
            return Poll::Ready(Ok(()));
        }
        loop {
            let has_read = ready!(state.poll_settle(cx, Kind::Read))?;
            if has_read || !state.offload.chunk.unread().is_empty() {
                state.offload.chunk.deliver(buf);
                return Poll::Ready(Ok(()));
            }
            if !state.nowait_refused && len <= INLINE_LIMIT && state.may_skip_pool() {
                ready!(state.owed_by_read.poll_pay(cx));
                state.owed_by_read.set(true);
                let cached = if is_harmless() {
                    sys::read_cached(&this.std, buf.initialize_unfilled_to(len))?
                } else {
                    Cached::Unsupported
                };
                match cached {
                    Cached::Read(count) => {
                        buf.advance(count);
                        return Poll::Ready(Ok(()));
                    }
                    Cached::Missing => {}
                    Cached::Unsupported => state.nowait_refused = true,
                }
            }
            let file = ForJob::new(&this.std, &this.identity);
            state.offload.start(Kind::Read, move |chunk| {
                chunk.read_from(file.caught_up(), len).map(|()| 0)
            });
        }
    }
}

impl AsyncSeek for File {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        let this = self.get_mut();
        let state = this.state.get_mut();
        if state.offload.is_busy() {
            let advice = "other file operation is pending, call poll_complete before start_seek";
            return Err(io::Error::other(advice));
        }
        // A separate step, so that the position is the caller's even if the seek is refused.
        let back = state.discard_unread();
        let seek =
            move |mut file: &fs::File| step_back(file, back).and_then(|()| file.seek(position));
        if state.may_skip_pool() {
            state.position = seek(&this.std)?;
            state.owed_by_seek.set(true);
        } else {
            let file = ForJob::new(&this.std, &this.identity);
            state
                .offload
                .start(Kind::Seek, move |_| seek(file.caught_up()));
        }
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        let state = self.get_mut().state.get_mut();
        ready!(state.poll_settle(cx, Kind::Seek))?;
        ready!(state.owed_by_seek.poll_pay(cx));
        Poll::Ready(Ok(state.position))
    }
}

impl AsyncWrite for File {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let state = this.state.get_mut();
        ready!(state.offload.poll_flush(cx))?;
        let (file, loss) = (Arc::clone(&this.std), Arc::clone(&this.loss));
        let back = state.discard_unread();
        let write = move |bytes: &[u8]| {
            let written = step_back(&file, back).and_then(|()| (&*file).write_all(bytes));
            written.inspect_err(|error| loss.note_failed_write(error, &file))
        };
        let prepare =
            |chunk| backlog::accept(&this.std, &this.identity, move || write_out(chunk, write));
        Poll::Ready(state.offload.start_write(bufs, this.max_buf_size, prepare))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.state.get_mut().offload.poll_flush(cx))?;
        Poll::Ready(this.loss.check())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl From<fs::File> for File {
    fn from(std: fs::File) -> Self {
        Self::from_std(std)
    }
}

impl From<OwnedFd> for File {
    fn from(fd: OwnedFd) -> Self {
        Self::from_std(fd.into())
    }
}

impl FromRawFd for File {
    unsafe fn from_raw_fd(fd: RawFd) -> Self {
        // SAFETY: the caller gives up an open descriptor.
        unsafe { OwnedFd::from_raw_fd(fd) }.into()
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.std.as_fd()
    }
}

impl AsRawFd for File {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("tokio::fs::File");
        out.field("std", &self.std).finish()
    }
}
