//! Small programs whose outcome on tokio does not depend on timing.
//!
//! Tasks share locks and channels, but record only what no order of theirs can change: sums, each
//! sender's own order, and whether exclusion held. Steps that depend on the budget run in a task
//! of their own, on private channels, from the start of a poll.

use std::time::Duration;

use fastrand::Rng;

/// What a program observed, one line for each task or shared value.
pub type Outcome = Vec<String>;

#[derive(Debug)]
pub struct Program {
    /// `None` is a current-thread runtime.
    pub workers: Option<usize>,
    pub capacity: usize,
    pub tasks: Vec<(Place, Vec<Step>)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Spawned,
    Local,
    /// Inside the future given to `block_on`.
    Main,
}

#[derive(Clone, Debug)]
pub enum Step {
    Hold(Work),
    Yield,
    Sleep(Duration),
    Ticks(Duration, usize),
    /// Updates a shared counter, with an await between the read and the write.
    Mutex(Work),
    RwLock {
        write: bool,
        work: Work,
    },
    Semaphore(Work),
    /// Sends this many numbers to the program's one bounded channel.
    Send(usize),
    /// Waits for every other top-level task.
    Barrier,
    /// Polls each operation once, and records whether it was ready.
    NowOrNever(Vec<(Work, Ready, usize)>),
    /// Locks a private mutex both inside and outside `buffer_unordered`.
    Unordered {
        items: usize,
        width: usize,
        work: Work,
    },
    /// Drains two channels with `select!`, beside a timer that never fires.
    Select {
        items: usize,
        work: Work,
    },
    /// A short timeout around a message that is already there.
    TimeoutOfReady(Work),
    TimeoutOfPending(Duration),
    /// Passes values to a child and back, through `watch`, `broadcast`, `Notify` and `oneshot`.
    Converse(usize),
    SpawnBlocking(Work),
    BlockInPlace(Work),
    Abort,
    Panic,
    /// Leaves a task behind for shutdown.
    Linger(Lingerer),
    Spawn(Vec<Step>),
    JoinSet(Vec<Vec<Step>>),
    Join(Vec<Step>, Vec<Step>),
    LongTimeout(Vec<Step>),
}

/// Time spent without yielding.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    None,
    Compute(Duration),
    Block(Duration),
}

/// An operation that only the budget can hold up.
#[derive(Clone, Copy, Debug)]
pub enum Ready {
    Receive,
    Send,
    Lock,
    Oneshot,
    Watch,
    ClosedSemaphore,
    Unconstrained,
}

#[derive(Clone, Copy, Debug)]
pub enum Lingerer {
    Asleep,
    Yielding,
    Receiving,
    /// A blocking job that has started.
    Job(Work),
}

impl Work {
    pub fn run(self) {
        match self {
            Self::None => {}
            Self::Block(length) => std::thread::sleep(length),
            Self::Compute(length) => {
                let start = std::time::Instant::now();
                while start.elapsed() < length {}
            }
        }
    }
}

impl Program {
    pub fn generate(seed: u64) -> Self {
        let mut maker = Maker(Rng::with_seed(seed));
        let workers = maker.pick([None, Some(1), Some(2), Some(4)]);
        let barriers = maker.0.usize(..3);
        let task = |_| {
            let place = maker.pick([Place::Spawned, Place::Spawned, Place::Local, Place::Main]);
            let may_block = workers.is_some() && matches!(place, Place::Spawned);
            let mut steps = maker.steps(2, may_block);
            for _ in 0..barriers {
                steps.insert(maker.0.usize(..=steps.len()), Step::Barrier);
            }
            (place, steps)
        };
        let tasks = (0..2 + seed % 5).map(task).collect();
        Self {
            workers,
            capacity: maker.pick([1, 4, 200]),
            tasks,
        }
    }
}

struct Maker(Rng);

impl Maker {
    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.0.usize(..N)]
    }

    /// The longest is past the point at which sysmon takes a poll for stalled.
    fn length(&mut self) -> Duration {
        Duration::from_micros(self.pick([0, 30, 400, 3000]))
    }

    fn work(&mut self) -> Work {
        let length = self.length();
        self.pick([
            Work::None,
            Work::Compute(length),
            Work::Compute(length),
            Work::Block(length),
        ])
    }

    fn steps(&mut self, depth: u32, may_block: bool) -> Vec<Step> {
        (0..self.0.u32(1..=2 + 2 * depth))
            .map(|_| self.step(depth, may_block))
            .collect()
    }

    fn ready(&mut self) -> (Work, Ready, usize) {
        use Ready::*;
        let kind = self.pick([
            Receive,
            Send,
            Lock,
            Oneshot,
            Watch,
            ClosedSemaphore,
            Unconstrained,
        ]);
        (self.work(), kind, self.pick([1, 3, 70]))
    }

    fn step(&mut self, depth: u32, may_block: bool) -> Step {
        let (work, length) = (self.work(), self.length());
        let few = self.0.usize(1..6);
        let many = self.pick([1, 10, 300]);
        match self.0.u32(..if depth == 0 { 21 } else { 25 }) {
            0 => Step::Yield,
            1 => Step::Sleep(length),
            2 => Step::Ticks(length + Duration::from_micros(1), few),
            3 => Step::Mutex(work),
            4 => Step::RwLock {
                write: self.0.bool(),
                work,
            },
            5 => Step::Semaphore(work),
            6 => Step::Send(many),
            7 | 8 => Step::NowOrNever((0..few).map(|_| self.ready()).collect()),
            9 | 10 => Step::Unordered {
                items: 2 * few,
                width: self.0.usize(1..5),
                work,
            },
            11 => Step::Select { items: many, work },
            12 => Step::TimeoutOfReady(work),
            13 => Step::TimeoutOfPending(length),
            14 => Step::Converse(few),
            15 => Step::SpawnBlocking(work),
            16 if may_block => Step::BlockInPlace(work),
            16 | 17 => Step::Hold(work),
            18 => Step::Abort,
            19 => Step::Panic,
            20 => {
                use Lingerer::*;
                Step::Linger(self.pick([Asleep, Yielding, Receiving, Job(work)]))
            }
            21 => Step::Spawn(self.steps(depth - 1, may_block)),
            22 => Step::JoinSet((0..few).map(|_| self.steps(0, may_block)).collect()),
            23 => Step::Join(self.steps(depth - 1, false), self.steps(depth - 1, false)),
            _ => Step::LongTimeout(self.steps(depth - 1, may_block)),
        }
    }
}
