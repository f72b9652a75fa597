//! How a worker divides its time, and when it takes tasks from another.

use std::time::Duration;

use crate::History;
use crate::tuning::{MARGIN, MAX_BACK_OFF, SLOW_TICK, TINY_POLL, TURN, WAKE_COST};

/// A worker's queue, as any thread can see it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Tasks in it.
    pub queued: usize,
    /// How long the worker's polls have lately taken.
    pub poll_time: Duration,
    /// How long ago that was measured. It grows while a poll is stalled.
    pub age: Duration,
}

impl Load {
    /// How many of its polls fit in a [`TURN`], from 1 to `most`.
    #[inline]
    pub fn polls_per_turn(&self, most: u32) -> u32 {
        let fit = TURN.as_nanos() as u64 / (self.poll_time.as_nanos() as u64).max(1);
        fit.clamp(1, u64::from(most)) as u32
    }

    /// How long the last task in the queue will wait, at a guess.
    fn wait(&self) -> Duration {
        self.poll_time * self.queued as u32 + self.age
    }

    /// Whether a busy worker with this load should spend a turn on `other`'s oldest tasks. So tasks
    /// wait about as long on every worker, even one that is stalled or whose tasks are much slower.
    pub fn should_help(&self, other: &Self) -> bool {
        other.queued > 0 && other.wait() > self.wait().mul_f64(MARGIN) + TURN
    }

    /// Whether the worker races through a short queue of tiny polls.
    fn is_racing(&self) -> bool {
        self.poll_time < TINY_POLL && self.wait() < WAKE_COST
    }
}

/// Whether P number `index` should keep tasks that yielded off its CPU for a while. Long polls run
/// beside the Ps, and would otherwise get less CPU than the worker that each would have kept on tokio.
/// The first P never rests, so those tasks go on.
pub fn rests_for_long_polls(index: usize, procs: usize, long_polls: usize) -> bool {
    index >= procs.saturating_sub(long_polls).max(1)
}

/// When new tasks wait in the global queue, so that work in progress does not queue behind them.
///
/// Under overload a request would otherwise wait for the whole backlog at each `await`. The children
/// of a new task are part of its work. Those of an old one, such as an accept loop, are new work.
#[derive(Debug, Default)]
pub struct Intake {
    is_holding_back: bool,
}

impl Intake {
    /// For a task that `parent` spawns on a worker with `load`, with `shared` tasks in the global queue.
    pub fn holds_back(&mut self, parent: History, load: &Load, shared: usize) -> bool {
        if parent.is_new() {
            return false;
        }
        // It goes on until those have started, so that new tasks keep their order.
        self.is_holding_back = load.wait() > SLOW_TICK || self.is_holding_back && shared > 0;
        self.is_holding_back
    }
}

/// A thief's counters at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The time since any fixed start.
    pub now: Duration,
    /// Its polls so far.
    pub polls: u64,
    /// The tasks that it has finished.
    pub finished: u64,
}

/// When an idle worker leaves a busy one alone.
///
/// Tiny tasks that all wake each other run several times slower when split between CPUs, because each
/// wake is then a cache miss. Independent groups of them run faster. The two look alike from outside,
/// so a thief tries. If the tasks that it took soon stop to wait for the others, it waits longer
/// before the next try.
#[derive(Debug, Default)]
pub struct StealBackOff {
    /// It has decided on a try, and has no task from it yet.
    is_trying: bool,
    /// How many tasks the last try took and when, until it is judged.
    last: Option<(u64, Progress)>,
    /// How often to pass before the next try, and how often it has.
    passes: u8,
    passed: u8,
}

impl StealBackOff {
    /// Whether to leave `victim` its tasks for now.
    pub fn spares(&mut self, thief: Progress, victim: &Load) -> bool {
        if let Some((taken, then)) = self.last.take() {
            // Tasks that each led to several polls and ran to their end were independent too.
            let ran_to_the_end =
                thief.finished - then.finished >= taken && thief.polls - then.polls >= 4 * taken;
            self.passes = match ran_to_the_end || thief.now - then.now >= TURN / 2 {
                true => self.passes / 4,
                false => (4 * self.passes + 3).min(MAX_BACK_OFF),
            };
        }
        if self.is_trying || !victim.is_racing() {
            return false;
        }
        self.is_trying = self.passed >= self.passes;
        self.passed = if self.is_trying { 0 } else { self.passed + 1 };
        !self.is_trying
    }

    /// The thief has found `tasks` to run.
    pub fn note_found(&mut self, tasks: usize, thief: impl FnOnce() -> Progress) {
        if std::mem::take(&mut self.is_trying) {
            self.last = Some((tasks as u64, thief()));
        }
    }
}

/// Whether a worker's next task is one that was woken or one that yielded, when it has both kinds.
///
/// Tasks that yielded wait for those that were woken before them, as in a single queue. Tasks that
/// are woken later may pass them, for up to a quarter of the time. So a request is answered beside
/// thousands of tasks that yield, and those still get their turns beside a flood of requests.
#[derive(Debug, Default)]
pub struct YieldOrder {
    /// The yielded tasks of this round, and the woken ones that go before them.
    round: usize,
    ahead: usize,
    passing_since: Option<Duration>,
    next_pass: Duration,
}

impl YieldOrder {
    /// Whether a woken task goes next. Both counts are above zero.
    pub fn woken_goes_next(
        &mut self,
        woken: usize,
        yielded: usize,
        now: impl FnOnce() -> Duration,
    ) -> bool {
        if self.round == 0 {
            (self.round, self.ahead) = (yielded, woken);
        }
        if self.ahead > 0 {
            self.ahead -= 1;
            return true;
        }
        let now = now();
        self.end_pass(|| now);
        if now >= self.next_pass {
            self.passing_since = Some(now);
            return true;
        }
        self.round -= 1;
        false
    }

    /// A yielded task runs because no other is queued.
    #[inline]
    pub fn note_unopposed(&mut self, now: impl FnOnce() -> Duration) {
        (self.round, self.ahead) = (self.round.saturating_sub(1), 0);
        self.end_pass(now);
    }

    /// No yielded task is queued.
    #[inline]
    pub fn note_none_yielded(&mut self) {
        (self.round, self.passing_since) = (0, None);
    }

    #[inline]
    fn end_pass(&mut self, now: impl FnOnce() -> Duration) {
        if let Some(since) = self.passing_since.take() {
            let now = now();
            // The clock may not have moved, and a yielded task must get its turn even then.
            self.next_pass = now + 3 * (now - since).max(TINY_POLL);
        }
    }
}
