//! An executor's clock: the system's, until a test pauses it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use unstall_primitives::Mutex;

use super::tick::{self, Tick};

static ANY_PAUSED: AtomicBool = AtomicBool::new(false);

/// Whether any clock of this process has ever been paused. Until then all show the system's time.
#[inline]
pub fn any_clock_was_paused() -> bool {
    ANY_PAUSED.load(Relaxed)
}

/// How an executor's clock starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockMode {
    /// Running, for good.
    Real,
    /// Running until it is paused.
    Pausable,
    /// Standing still.
    Paused,
}

/// Why a clock could not be paused, resumed or advanced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockError {
    /// Its mode is [`ClockMode::Real`].
    NotPausable,
    /// It is paused already.
    Paused,
    /// It is running.
    Running,
}

impl fmt::Display for ClockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotPausable => "`time::pause()` requires the `current_thread` runtime",
            Self::Paused => "time is already frozen",
            Self::Running => "time is not frozen",
        })
    }
}

impl std::error::Error for ClockError {}

#[derive(Debug)]
pub(super) struct Clock {
    origin: Instant,
    pausable: bool,
    /// Set by the first pause. It publishes nothing: it only says that `state` must be consulted.
    detached: AtomicBool,
    state: Mutex<ClockState>,
}

#[derive(Clone, Copy, Debug)]
struct ClockState {
    /// The time since the origin when the clock last stopped or started.
    shown: Duration,
    running_since: Option<Instant>,
}

/// One look at a clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClockReading {
    pub(super) since_origin: Duration,
    pub(super) paused: bool,
}

impl ClockReading {
    /// The latest deadline that has come. On a paused clock timers go off at whole milliseconds,
    /// as they do in tokio, since tests assert the exact times.
    pub(super) fn due(self) -> Tick {
        let now = tick::floor(self.since_origin);
        let step = if self.paused { tick::PER_MILLI } else { 1 };
        now & !(step - 1)
    }
}

impl ClockState {
    fn read(self) -> ClockReading {
        let run = self.running_since.map(|start| start.elapsed());
        ClockReading {
            since_origin: self.shown + run.unwrap_or_default(),
            paused: run.is_none(),
        }
    }
}

impl Clock {
    pub(super) fn new(mode: ClockMode) -> Self {
        let origin = Instant::now();
        let paused = mode == ClockMode::Paused;
        if paused {
            ANY_PAUSED.store(true, Relaxed);
        }
        Self {
            origin,
            pausable: mode != ClockMode::Real,
            detached: AtomicBool::new(paused),
            state: Mutex::new(ClockState {
                shown: Duration::ZERO,
                running_since: (!paused).then_some(origin),
            }),
        }
    }

    #[inline]
    pub(super) fn now(&self) -> Instant {
        if self.detached.load(Relaxed) {
            self.origin + self.read_dial().since_origin
        } else {
            Instant::now()
        }
    }

    #[inline]
    pub(super) fn read(&self) -> ClockReading {
        if self.detached.load(Relaxed) {
            return self.read_dial();
        }
        ClockReading {
            since_origin: self.origin.elapsed(),
            paused: false,
        }
    }

    #[cold]
    fn read_dial(&self) -> ClockReading {
        self.state.lock().read()
    }

    #[inline]
    pub(super) fn since_origin(&self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.origin)
    }

    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.detached.load(Relaxed) && self.read_dial().paused
    }

    pub(super) fn pause(&self) -> Result<(), ClockError> {
        if !self.pausable {
            return Err(ClockError::NotPausable);
        }
        let mut state = self.state.lock();
        let start = state.running_since.take().ok_or(ClockError::Paused)?;
        ANY_PAUSED.store(true, Relaxed);
        self.detached.store(true, Relaxed);
        state.shown += start.elapsed();
        Ok(())
    }

    pub(super) fn resume(&self) -> Result<(), ClockError> {
        self.while_paused(|state| state.running_since = Some(Instant::now()))
    }

    /// # Panics
    ///
    /// If an `Instant` cannot hold the new time. The clock is then unchanged.
    pub(super) fn advance(&self, by: Duration) -> Result<(), ClockError> {
        self.while_paused(|state| state.shown = self.origin + state.shown + by - self.origin)
    }

    /// Moves forward to the moment at which a paused clock fires `deadline`.
    pub(super) fn advance_to(&self, deadline: Tick) -> Result<(), ClockError> {
        let time = tick::to_duration(deadline.next_multiple_of(tick::PER_MILLI));
        self.while_paused(|state| state.shown = state.shown.max(time))
    }

    fn while_paused(&self, change: impl FnOnce(&mut ClockState)) -> Result<(), ClockError> {
        let mut state = self.state.lock();
        if state.running_since.is_some() {
            return Err(ClockError::Running);
        }
        change(&mut state);
        Ok(())
    }
}
