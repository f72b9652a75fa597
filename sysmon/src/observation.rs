//! What the policy is told.

/// The scheduler at one moment.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// One entry for each P, including any that are being retired.
    pub procs: Vec<ProcView>,
    /// Tasks wait in a queue that all Ps share.
    pub shared_backlog: bool,
    /// A thread waits in the poller, so I/O and timers will be noticed.
    pub poller_attended: bool,
    /// Grows whenever a worker polls the network.
    pub netpolls: u64,
    /// If false, only polls that declared an [`Intent`] lose their P.
    pub handoff: bool,
}

/// One P.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProcView {
    /// It is in use and not idle.
    pub busy: bool,
    /// The poll that its thread is inside.
    pub poll: Option<PollId>,
    /// Tasks wait in its run queue.
    pub backlog: bool,
    /// What the poll has said about itself.
    pub intent: Intent,
}

/// Names one poll among all that an executor ever makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollId {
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
