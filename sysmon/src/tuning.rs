//! Every number that the scheduler's heuristics use, each with its reason.

use std::time::Duration;

/// Between sysmon's looks while workers are busy. Two looks confirm a stall, so this bounds the first
/// one at 1.5 ms. A look costs up to 50 µs of CPU, which rules out a much shorter one.
pub const TICK: Duration = Duration::from_micros(750);

/// Between looks at a suspect, and just after a handoff, when the next task often blocks too. It is
/// also the shortest sleep that counts as blocking: a shorter one ends before a handoff would.
pub const FAST_TICK: Duration = Duration::from_micros(100);

/// Between looks when nothing can be done. A stall that delays nobody keeps its P for this long, and a
/// look that is later than this shows that the whole process was kept off the CPU.
pub const SLOW_TICK: Duration = Duration::from_millis(10);

/// The CPU time from which a poll is long. It is the delay that one task may cause its neighbours.
pub const LONG: Duration = Duration::from_millis(1);

/// A lane in which nothing has finished for this long may be waiting for a task that is queued behind
/// it. It is well above the usual blocking call, so that a slow lock is not taken for that.
pub const STUCK_AFTER: Duration = Duration::from_millis(250);

/// The most long polls in flight for each P, once they have proved stuck. More would starve each other.
pub const MAX_LONG_PER_PROC: usize = 16;

/// A new lane of blocked polls doubles this often while none finishes. It is longer than a commit or a
/// query on a local database, so a queue for one is seen before it has many threads.
pub const RAMP_STEP: Duration = Duration::from_millis(4);

/// It stops at this width. More would cost too much memory if they all wait for one slow resource.
pub const MAX_RAMP_WIDTH: usize = 32;

/// One rate or wait must be this many times another to count as larger. Less than that is noise.
pub const MARGIN: f64 = 1.25;

/// A busy worker looks at I/O, timers and the other queues this often. A look costs about 1 µs.
pub const TURN: Duration = Duration::from_micros(400);

/// About what it takes to wake a thread. No less work is moved to an idle worker, and no wait spins
/// for longer.
pub const WAKE_COST: Duration = Duration::from_micros(20);

/// A poll this short costs less than the cache misses of moving its task to another CPU. A spinning
/// thief pauses for as long, so that its victim keeps its cache lines.
pub const TINY_POLL: Duration = Duration::from_nanos(500);

/// Polls in a row from the run-next slot. Two tasks that wake each other delay the rest by this many.
pub const MAX_NEXT_STREAK: u32 = 8;

/// The most tasks that are moved between queues at once, so that the move is itself a short step.
pub const MAX_BATCH: usize = 256;

/// Short polls that clear a task of a stall, and stalls that convict a type of future. One would be
/// fooled by a task that alternates, or by chance.
pub const EVIDENCE: u8 = 2;

/// The most that a type's stalls can outnumber its short polls, so that it is soon forgiven.
pub const MAX_TYPE_SCORE: u8 = 8;

/// The most times that a thief passes over a worker, or that a lane keeps its width, after tries that
/// did not pay. Loads change, so both try again in the end.
pub const MAX_BACK_OFF: u8 = 63;
