//! The writes that have been accepted but have not reached their files, for the whole process.
//!
//! Each is numbered and filed under its inode. Before a call touches a file, it
//! [finishes](Backlog::finish) that inode's earlier writes, in order. It makes those that have not
//! begun itself, and waits only for one that is under way. So it never needs a second thread from a
//! full pool, and never waits for another file. A write's own job does the same, up to its number.
//!
//! All state is under one lock. A thread sleeps only while its inode's first write is under way.
//! Whoever changes that wakes the sleepers that have nothing left to wait for, and one more if the
//! next write has nobody to make it. Waking them all would take quadratic time on a busy log.
//!
//! The inode of an adopted descriptor is unknown until its first write's job asks, since asking may
//! wait for a server. Until then that write is set apart, and each call checks whether it is one of
//! its own file's.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use unstall_primitives::{Condvar, Mutex};

use super::inode::{self, Inode, Links};

static BACKLOG: LazyLock<Backlog> = LazyLock::new(Backlog::default);

type Write = Box<dyn FnOnce() + Send>;

/// The inode of an open file, once it has been asked for. `None` if its writes need no order.
#[derive(Default)]
pub(super) struct Identity(OnceLock<Option<Inode>>);

impl Identity {
    pub(super) fn known(inode: Inode) -> Self {
        Self(Some(inode).into())
    }

    /// May block.
    pub(super) fn learn(&self, file: &File) -> Option<Inode> {
        self.0.get().copied().unwrap_or_else(|| {
            // Not inside `get_or_init`, where other threads would wait for it.
            let inode = Inode::of_file(file);
            *self.0.get_or_init(|| inode)
        })
    }

    /// Blocks until the file has every write accepted so far.
    pub(super) fn catch_up(&self, file: &File) {
        catch_up_with(|| self.learn(file));
    }
}

/// Whether no write is outstanding, to any file.
pub(super) fn is_empty() -> bool {
    // Pairs with the `Release` in `Backlog::finish`, after which the file has the bytes.
    BACKLOG.len.load(Acquire) == 0
}

/// Whether `inode` may lack a write that has been accepted. Does not block.
pub(super) fn is_behind(inode: Inode) -> bool {
    !is_empty() && {
        let state = BACKLOG.state.lock();
        !state.unidentified.is_empty() || state.first(inode).is_some()
    }
}

/// Blocks until the file at `path` has every write accepted so far.
pub(super) fn catch_up(path: &Path, links: Links) {
    catch_up_with(|| Inode::at(path, links));
}

/// Calls `describe` once the file that it describes has every write accepted so far. Blocks.
pub(super) fn caught_up(describe: impl Fn() -> io::Result<Metadata>) -> io::Result<Metadata> {
    catch_up_with(|| Inode::of(&describe().ok()?));
    describe()
}

fn catch_up_with(identify: impl FnOnce() -> Option<Inode>) {
    if is_empty() {
        return;
    }
    let last = BACKLOG.state.lock().last_number;
    if let Some(inode) = identify() {
        BACKLOG.finish(inode, last);
    }
}

/// Files `write`, and returns the blocking job that yields its outcome. Dropping the job withdraws
/// the write, unless it has begun.
pub(super) fn accept<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    file: &Arc<File>,
    identity: &Arc<Identity>,
    write: W,
) -> impl FnOnce() -> T + Send + use<T, W> {
    let outcome = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&outcome);
    let write = Box::new(move || {
        let made = write();
        *slot.lock() = Some(made);
    });
    let mut ticket = Ticket::new(file, identity, write);
    move || {
        ticket.redeem();
        outcome.lock().take().expect("the write has been made")
    }
}

/// A write's place in the backlog.
struct Ticket {
    number: u64,
    place: Place,
}

enum Place {
    Under(Inode),
    Apart(Arc<Unidentified>),
    Finished,
}

/// The file of a write that is set apart.
struct Unidentified {
    /// Others use it only under the read lock, and the write's job takes it away. So no reference
    /// outlasts the job, which `File::into_std` relies on.
    file: RwLock<Option<Arc<File>>>,
    identity: Arc<Identity>,
}

impl Unidentified {
    fn file(&self) -> RwLockReadGuard<'_, Option<Arc<File>>> {
        self.file.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn let_go(&self) {
        *self.file.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// May block, but only on a server that `inode` is likely to be on.
    fn is(&self, inode: Inode) -> bool {
        if let Some(&known) = self.identity.0.get() {
            return known == Some(inode);
        }
        let file = self.file();
        let learnt = match &*file {
            Some(file) if inode::may_be(file, inode) => self.identity.learn(file),
            Some(_) => None,
            None => self.identity.0.get().copied().flatten(),
        };
        learnt == Some(inode)
    }
}

impl Ticket {
    fn new(file: &Arc<File>, identity: &Arc<Identity>, write: Write) -> Self {
        let mut state = BACKLOG.state.lock();
        let number = BACKLOG.next_number(&mut state);
        let place = if let Some(known) = identity.0.get() {
            let inode = known.unwrap_or(Inode::alone(number));
            state.writes.insert((inode, number), Some(write));
            Place::Under(inode)
        } else {
            let target = Arc::new(Unidentified {
                file: RwLock::new(Some(Arc::clone(file))),
                identity: Arc::clone(identity),
            });
            state
                .unidentified
                .insert(number, (Arc::clone(&target), write));
            Place::Apart(target)
        };
        Self { number, place }
    }

    /// Blocks until the write has been made.
    fn redeem(&mut self) {
        if let Place::Apart(target) = &self.place {
            let file = target.file().clone();
            let learnt = file.and_then(|file| target.identity.learn(&file));
            let inode = learnt.unwrap_or(Inode::alone(self.number));
            BACKLOG.state.lock().file_under(inode, self.number);
            target.let_go();
            self.place = Place::Under(inode);
        }
        if let Place::Under(inode) = self.place {
            BACKLOG.finish(inode, self.number);
        }
        self.place = Place::Finished;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let inode = match &self.place {
            Place::Finished => return,
            Place::Under(inode) => Some(*inode),
            Place::Apart(target) => {
                target.let_go();
                target.identity.0.get().copied().flatten()
            }
        };
        BACKLOG.withdraw(inode.unwrap_or(Inode::alone(self.number)), self.number);
    }
}

#[derive(Default)]
struct Backlog {
    state: Mutex<State>,
    /// The number of writes in `state`.
    len: AtomicUsize,
}

#[derive(Default)]
struct State {
    last_number: u64,
    /// By inode and number. `None` is a write that is under way.
    writes: BTreeMap<(Inode, u64), Option<Write>>,
    unidentified: BTreeMap<u64, (Arc<Unidentified>, Write)>,
    /// By inode, the last write that each waits for, and its place among the sleeps so far.
    sleepers: BTreeMap<(Inode, u64, u64), Arc<Condvar>>,
    sleeps: u64,
}

impl State {
    /// The number of the inode's first write, and whether it is under way.
    fn first(&self, inode: Inode) -> Option<(u64, bool)> {
        let (&(_, number), write) = self.writes.range((inode, 0)..(inode, u64::MAX)).next()?;
        Some((number, write.is_none()))
    }

    /// Moves a write that is set apart, unless another thread has.
    fn file_under(&mut self, inode: Inode, number: u64) {
        if let Some((_, write)) = self.unidentified.remove(&number) {
            self.writes.insert((inode, number), Some(write));
        }
    }

    fn wake(&mut self, inode: Inode) {
        let (next, mut has_maker) = self.first(inode).unwrap_or((u64::MAX, true));
        while let Some((&key, _)) = self
            .sleepers
            .range((inode, 0, 0)..(inode, u64::MAX, 0))
            .next()
        {
            if key.1 >= next && std::mem::replace(&mut has_maker, true) {
                return;
            }
            self.sleepers.remove(&key).inspect(|it| it.notify_one());
        }
    }
}

impl Backlog {
    fn next_number(&self, state: &mut State) -> u64 {
        self.len.fetch_add(1, Relaxed);
        state.last_number += 1;
        state.last_number
    }

    /// Blocks until `inode` has every write up to the number `last`.
    fn finish(&self, inode: Inode, last: u64) {
        let mut state = self.state.lock();
        let apart = state.unidentified.range(..=last);
        let mut apart: Vec<_> = apart.map(|(&n, (it, _))| (n, Arc::clone(it))).collect();
        if !apart.is_empty() {
            drop(state);
            apart.retain(|(_, target)| target.is(inode));
            state = self.state.lock();
            apart.iter().for_each(|&(n, _)| state.file_under(inode, n));
        }
        while let Some((&key, write)) = state.writes.range_mut((inode, 0)..=(inode, last)).next() {
            if let Some(write) = write.take() {
                state.wake(inode);
                drop(state);
                write();
                state = self.state.lock();
                state.writes.remove(&key);
                self.len.fetch_sub(1, Release);
            } else {
                let woken = Arc::new(Condvar::default());
                state.sleeps += 1;
                let sleeper = (inode, last, state.sleeps);
                state.wake(inode);
                state.sleepers.insert(sleeper, Arc::clone(&woken));
                state = woken.wait(state, None);
                state.sleepers.remove(&sleeper);
            }
        }
        state.wake(inode);
    }

    fn withdraw(&self, inode: Inode, number: u64) {
        let mut state = self.state.lock();
        state.file_under(inode, number);
        if let Some(write) = state
            .writes
            .get_mut(&(inode, number))
            .and_then(Option::take)
        {
            state.writes.remove(&(inode, number));
            self.len.fetch_sub(1, Release);
            state.wake(inode);
            // Before the write, which may close its file.
            drop(state);
            drop(write);
        }
    }
}

#[cfg(all(test, unstall_loom))]
mod loom_backlog {
    use super::{Arc, Backlog, Inode, Mutex};

    #[test]
    fn loom_backlog_each_caller_sees_earlier_writes_in_order() {
        loom::model(|| {
            let (backlog, inode) = (Arc::new(Backlog::default()), Inode::alone(0));
            let file = Arc::new(Mutex::new(Vec::new()));
            for _ in 0..2 {
                let (mut state, file) = (backlog.state.lock(), Arc::clone(&file));
                let number = backlog.next_number(&mut state);
                let write = Box::new(move || file.lock().push(number));
                state.writes.insert((inode, number), Some(write));
            }
            let callers = [1, 2, 2].map(|last| {
                let (backlog, file) = (Arc::clone(&backlog), Arc::clone(&file));
                loom::thread::spawn(move || {
                    backlog.finish(inode, last);
                    assert!(file.lock().starts_with(&[1, 2][..last as usize]));
                })
            });
            callers.into_iter().for_each(|it| it.join().unwrap());
        });
    }
}
