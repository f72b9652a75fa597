//! Has threads take turns to sweep their arenas of the C allocator.
//!
//! The heap belongs to the process, so all executors share this state. After a [`request`], each
//! thread that calls [`step`] sweeps its arena once, unless another thread of that arena has. One
//! sweep runs at a time and pauses between its steps, so it takes half a CPU at most.
//!
//! | Thread | Steps | Is woken by |
//! |---|---|---|
//! | A worker | as it parks or polls for events | the timekeeper, for as long as [`tend`] says |
//! | The driver of a current-thread executor | as the timekeeper | its own timeout |
//! | A thread in `block_on` | while it is parked | `request`, then its own timeout |
//! | A thread of the blocking pool | between jobs | its own timeout |
//! | A thread that retires | until it has finished | its own timeout |
//!
//! No thread waits for another here: the state is behind a lock that is only ever tried, and the
//! atomics are hints. A thread that misses its turn leaves its pages for the next scavenge.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use unstall_os::{Arena, Resident, Sweep};

use super::Host;
use super::plan::MIN_BYTES;
use super::{PAUSE, STEP};
use crate::threads::Parker;
use unstall_primitives::Mailbox;

/// How soon a thread asks again for its turn.
const RETRY: Duration = Duration::from_millis(10);
/// A request has been served when no step has come for this long.
const QUIET: Duration = Duration::from_millis(30);
/// A sweep whose thread has made no step for this long is abandoned.
const PATIENCE: Duration = Duration::from_secs(1);
/// A thread that first sees a request later than this ignores it. A pool thread that was idle
/// for so long has retired, with the default keep-alive.
const EXPIRY: Duration = Duration::from_secs(15);

static REQUESTS: AtomicU64 = AtomicU64::new(0);
/// Whether `SweepState::sweep` is set.
static SWEEPING: AtomicBool = AtomicBool::new(false);
static STATE: Mutex<SweepState> = Mutex::new(SweepState {
    sweep: None,
    begun: 0,
    requested_at: None,
    stepped_at: None,
    swept: Vec::new(),
});
static PARKERS: Mutex<Vec<Weak<Parker>>> = Mutex::new(Vec::new());

struct SweepState {
    sweep: Option<Sweep>,
    /// Numbers the sweeps. It also goes up when one is abandoned, which leaves that to `tend`.
    begun: u64,
    requested_at: Option<Instant>,
    stepped_at: Option<Instant>,
    /// When each arena's last sweep began.
    swept: Vec<(Arena, Instant)>,
}

std::thread_local! {
    /// The last request that this thread has served.
    static SERVED: Cell<u64> = const { Cell::new(0) };
    /// The number of the sweep that it has begun.
    static OWN: Cell<Option<u64>> = const { Cell::new(None) };
}

impl SweepState {
    fn has_stepped_within(&self, time: Duration) -> bool {
        self.stepped_at.is_some_and(|at| at.elapsed() < time)
    }

    /// Begins a sweep, unless this thread's arena has had one after `since`.
    fn begin(&mut self, since: Instant) -> Option<()> {
        let (arena, now) = (Arena::current()?, Instant::now());
        let covers = |&(swept, at): &(Arena, Instant)| swept == arena && at >= since;
        if self.swept.iter().any(covers) {
            return None;
        }
        self.swept.retain(|(swept, _)| *swept != arena);
        self.swept.push((arena, now));
        self.sweep = Some(Sweep::new(arena)?);
        self.begun += 1;
        self.stepped_at = Some(now);
        SWEEPING.store(true, Relaxed);
        OWN.set(Some(self.begun));
        Some(())
    }

    /// False once the sweep has ended.
    fn advance(&mut self) -> bool {
        (self.sweep).take_if(|sweep| !sweep.step(Instant::now() + STEP));
        SWEEPING.store(self.sweep.is_some(), Relaxed);
        self.sweep.is_some()
    }
}

/// Asks for every arena to be swept. False if that must be tried again.
pub(super) fn request() -> bool {
    let (Ok(mut state), Ok(parkers)) = (STATE.try_lock(), PARKERS.try_lock()) else {
        return false;
    };
    state.requested_at = Some(Instant::now());
    REQUESTS.fetch_add(1, Relaxed);
    let parkers: Vec<_> = { parkers }.iter().filter_map(Weak::upgrade).collect();
    drop(state);
    parkers.iter().for_each(|parker| parker.interrupt());
    true
}

/// Has `parker` interrupted at each request. If it gains no weak reference, try again later.
pub(crate) fn enlist(parker: &Arc<Parker>) {
    let (false, Ok(mut parkers)) = (cfg!(unstall_loom), PARKERS.try_lock()) else {
        return;
    };
    if parkers.len() == parkers.capacity() {
        parkers.retain(|parker| parker.strong_count() > 0);
    }
    parkers.push(Arc::downgrade(parker));
}

/// Does a little of this thread's share, if it has one. Returns how soon to call again.
#[inline]
pub(crate) fn step() -> Option<Duration> {
    let request = REQUESTS.load(Relaxed);
    if SERVED.get() == request {
        return None;
    }
    let pause = take_turn(|state| state.requested_at.filter(|at| at.elapsed() < EXPIRY));
    if pause.is_none() {
        SERVED.set(request);
    }
    pause
}

/// `since` gives the time after which another thread's sweep makes this one unnecessary, or `None`
/// if none is needed.
#[cold]
fn take_turn(since: impl FnOnce(&SweepState) -> Option<Instant>) -> Option<Duration> {
    if OWN.get().is_none() && SWEEPING.load(Relaxed) {
        return Some(RETRY);
    }
    let Ok(mut state) = STATE.try_lock() else {
        return Some(PAUSE);
    };
    match OWN.get() {
        None if state.sweep.is_some() => return Some(RETRY),
        None => {
            let since = since(&state)?;
            state.begin(since)?;
        }
        Some(own) if own == state.begun && state.has_stepped_within(STEP) => {}
        Some(own) if own == state.begun && state.advance() => {
            state.stepped_at = Some(Instant::now());
        }
        Some(_) => {
            OWN.set(None);
            state.stepped_at = Some(Instant::now());
            return None;
        }
    }
    Some(PAUSE)
}

/// Whether a sweep is under way.
#[inline]
pub(super) fn is_sweeping() -> bool {
    SWEEPING.load(Relaxed)
}

/// For a timekeeper: finishes a sweep whose thread has stopped making steps. Returns how soon to
/// call again and wake the workers, or `None` once the last request has been served.
pub(super) fn tend() -> Option<Duration> {
    let Ok(mut state) = STATE.try_lock() else {
        return Some(PAUSE);
    };
    let is_attended = state.has_stepped_within(PATIENCE);
    let Some(sweep) = &mut state.sweep else {
        let is_new = state.requested_at.is_some_and(|at| at.elapsed() < QUIET);
        return (is_new || state.has_stepped_within(QUIET)).then_some(RETRY);
    };
    if !is_attended {
        sweep.abandon();
        state.begun += 1;
        state.advance();
    }
    Some(PAUSE)
}

/// For a timekeeper that stops, and may be the last: frees what the sweep holds.
pub(super) fn cancel() {
    if let Ok(mut state) = STATE.try_lock() {
        state.sweep = None;
        state.begun += 1;
        SWEEPING.store(false, Relaxed);
    }
}

/// For an idle thread: does its share, unless a message comes first. True if it took one.
pub(crate) fn sweep_until_called(mailbox: &Mailbox<()>) -> bool {
    std::iter::from_fn(step).any(|pause| mailbox.receive(Some(pause)).is_some())
}

/// For a thread that is about to exit after its keep-alive. No other may ever use its arena.
pub(crate) fn sweep_before_retiring(host: &impl Host) {
    let config = host.config();
    let is_small = || Resident::now().is_some_and(|resident| resident.private < MIN_BYTES);
    if cfg!(unstall_loom) || !config.upkeep.scavenge || is_small() {
        return;
    }
    // A short keep-alive must not lead to one sweep after another.
    let idle = config.keep_alive.max(config.upkeep.interval);
    let since = Instant::now().checked_sub(idle);
    let timer = Mailbox::<()>::default();
    while let Some(pause) = take_turn(|_| since) {
        if host.is_shutting_down() {
            return cancel();
        }
        timer.receive(Some(pause));
    }
}
