//! What the policy is told, and what it answers.

/// The scheduler at one moment.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// The number of Ps in use.
    pub procs: usize,
    /// One entry for each P, including any that are being retired.
    pub seats: Vec<Seat>,
    /// Tasks wait in a queue that all Ps share.
    pub shared_backlog: bool,
    /// A thread waits in the poller, so I/O and timers will be noticed.
    pub poller_attended: bool,
    /// Grows whenever a worker polls the network.
    pub netpolls: u64,
    /// I/O or timers have woken tasks lately, so the program cares about latency.
    pub responsive: bool,
    /// Threads that are finishing a blocked poll without a P.
    pub blocked_threads: usize,
    /// Threads that are finishing a long poll without a P.
    pub long_threads: usize,
    /// How many more calls of `block_in_place` may lose their P. They have a limit of their own.
    pub in_place_room: usize,
    /// Tasks are being dropped, and one may wait for another, so handoff is on whatever the limits.
    pub shutting_down: bool,
}

/// One P.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seat {
    /// A thread holds the P.
    pub held: bool,
    /// The poll that its thread is inside.
    pub poll: Option<Poll>,
    /// Tasks wait in its run queue or run-next slot.
    pub backlog: bool,
    /// What the poll has said about itself.
    pub intent: Intent,
    /// The poll is inside `block_in_place`, at any depth.
    pub in_place: bool,
}

/// Names one poll among all that an executor ever makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Poll {
    /// Stands for the polling thread.
    pub thread: u64,
    /// That thread's count of polls.
    pub sequence: u64,
}

/// What a poll has said about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Intent {
    /// Nothing: it should return soon.
    #[default]
    Async,
    /// It is inside `block_in_place`.
    Blocking,
    /// It is inside a nested `block_on`, perhaps waiting for a task queued behind it.
    Waiting,
}

/// Why a poll has not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stall {
    /// Its thread is asleep in the kernel.
    Blocked,
    /// Its thread is computing.
    Long,
}

/// A decision of the policy. A `usize` is an index into [`Observation::seats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Give the P to another thread.
    HandOff(usize, Stall),
    /// The P would be handed off, but too many threads are already without one.
    AtCap(usize),
    /// Poll for I/O and timers, because no worker has.
    PollNetwork,
}
