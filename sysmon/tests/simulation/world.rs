//! An executor as the policy meets it: one queue, Ps, lanes, and CPUs that computing polls share.

use std::collections::VecDeque;
use std::time::Duration;

use unstall_os::{Probe, ThreadState};
use unstall_sysmon::{
    Demand, History, Intent, Lane, Observation, Policy, PollId, ProcView, Rest, Scheduler, Stall,
    TypeRecord,
};

pub const MS: Duration = Duration::from_millis(1);
const STEP: Duration = Duration::from_micros(50);
const STALLS: [Stall; 3] = [Stall::Blocked, Stall::Locked, Stall::Long];
const MAX_BLOCKED: usize = 512;

/// What a task does in its only poll.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Short,
    Compute(Duration),
    Sleep(Duration),
    /// Sleeps while it holds one of the world's `permits`.
    Hold(Duration),
    /// Waits until this many polls do.
    Barrier(usize),
    /// Wants a CPU, and never gets one.
    Starve,
}

#[derive(Clone, Copy)]
struct Task {
    number: u64,
    work: Work,
    history: History,
    queued_at: Duration,
}

struct Poll {
    task: Task,
    /// Its P, or else its lane and since when it has been there.
    place: Result<usize, (Stall, Duration)>,
    cpu: Duration,
    slept: Duration,
    has_verdict: bool,
}

pub struct World {
    pub now: Duration,
    pub permits: usize,
    /// Whether a wait for a permit or the barrier looks like one for a lock.
    pub waits_are_locks: bool,
    pub has_procfs: bool,
    pub handoff: bool,
    pub intent: Intent,
    pub poller_attended: bool,
    /// Added to each of the monitor's sleeps.
    pub lateness: Duration,
    pub most_in_flight: usize,
    /// Each finished task's number, work and latency.
    pub finished: Vec<(u64, Work, Duration)>,
    pub handoffs: Vec<Duration>,
    pub rests: Vec<Rest>,
    pub netpolls: usize,
    procs: usize,
    spawned: u64,
    serves_io: bool,
    queue: VecDeque<Task>,
    polls: Vec<Poll>,
    lanes: [(Lane, VecDeque<Task>); 3],
    /// Short tasks have one type, and all others another.
    records: [TypeRecord; 2],
    policy: Option<Policy>,
    next_look: Duration,
}

impl World {
    pub fn new(procs: usize) -> Self {
        Self {
            now: Duration::ZERO,
            permits: 1,
            waits_are_locks: false,
            has_procfs: true,
            handoff: true,
            intent: Intent::Async,
            poller_attended: false,
            lateness: Duration::ZERO,
            most_in_flight: 0,
            finished: Vec::new(),
            handoffs: Vec::new(),
            rests: Vec::new(),
            netpolls: 0,
            procs,
            spawned: 0,
            serves_io: false,
            queue: VecDeque::new(),
            polls: Vec::new(),
            lanes: STALLS.map(|stall| (Lane::new(stall), VecDeque::new())),
            records: Default::default(),
            policy: Some(Policy::default()),
            next_look: Duration::ZERO,
        }
    }

    pub fn spawn(&mut self, count: usize, work: Work) -> &mut Self {
        self.add(count, work, History::default())
    }

    /// As requests on connections, of which their type says nothing.
    pub fn request(&mut self, count: usize, work: Work) -> &mut Self {
        self.serves_io = true;
        self.add(count, work, History::default().woken_by_io())
    }

    fn add(&mut self, count: usize, work: Work, history: History) -> &mut Self {
        for _ in 0..count {
            self.queue.push_back(Task {
                number: self.spawned,
                work,
                history,
                queued_at: self.now,
            });
            self.spawned += 1;
        }
        self
    }

    pub fn in_flight(&self) -> usize {
        self.polls.len()
    }

    pub fn run(&mut self, span: Duration) -> &mut Self {
        (0..span.as_nanos() / STEP.as_nanos()).for_each(|_| self.step());
        self
    }

    /// Runs until every task has finished, and returns how long that took.
    #[track_caller]
    pub fn finish_within(&mut self, limit: Duration) -> Duration {
        let start = self.now;
        while self.finished.len() as u64 != self.spawned {
            assert!(
                self.now - start <= limit,
                "{} of {} with {} Ps",
                self.finished.len(),
                self.spawned,
                self.procs
            );
            self.step();
        }
        self.now - start
    }

    fn step(&mut self) {
        self.start_polls();
        self.most_in_flight = self.most_in_flight.max(self.polls.len());
        if self.now >= self.next_look {
            self.look();
        }
        self.now += STEP;
        self.advance_polls();
    }

    fn record(&mut self, task: &Task) -> &mut TypeRecord {
        &mut self.records[usize::from(task.work == Work::Short)]
    }

    fn note(&mut self, task: &Task, outcome: Option<Stall>) {
        if task.history.is_new() {
            let record = self.record(task);
            *record = record.after(outcome);
        }
    }

    fn admit(&mut self, stall: Stall, holds_proc: bool) -> bool {
        let blocked = self.lanes[0].0.in_flight() + self.lanes[1].0.in_flight();
        let demand = Demand {
            procs: self.procs,
            holds_proc,
            serves_io: self.serves_io,
        };
        (stall == Stall::Long || blocked < MAX_BLOCKED)
            && self.lanes[stall as usize].0.admit(self.now, demand).is_ok()
    }

    fn start_polls(&mut self) {
        let mut is_free = vec![true; self.procs];
        (self.polls.iter().filter_map(|poll| poll.place.ok()))
            .for_each(|proc| is_free[proc] = false);
        for proc in (0..self.procs).filter(|proc| is_free[*proc]) {
            while let Some(task) = self.queue.pop_front() {
                let record = *self.record(&task);
                match task.history.expects(|| record) {
                    Some(stall) => self.lanes[stall as usize].1.push_back(task),
                    None => {
                        self.start(task, Ok(proc));
                        break;
                    }
                }
            }
        }
        for stall in STALLS {
            while !self.lanes[stall as usize].1.is_empty() && self.admit(stall, false) {
                let task = self.lanes[stall as usize].1.pop_front().unwrap();
                self.start(task, Err((stall, self.now)));
            }
        }
    }

    fn start(&mut self, task: Task, place: Result<usize, (Stall, Duration)>) {
        self.polls.push(Poll {
            task,
            place,
            cpu: Duration::ZERO,
            slept: Duration::ZERO,
            has_verdict: false,
        });
    }

    fn advance_polls(&mut self) {
        let count =
            |of: fn(&Work) -> bool| self.polls.iter().filter(|poll| of(&poll.task.work)).count();
        let computing = count(|work| matches!(work, Work::Compute(_))).max(self.procs);
        let at_barrier = count(|work| matches!(work, Work::Barrier(_)));
        let (share, mut permits) = (STEP * self.procs as u32 / computing as u32, self.permits);
        let mut ended = Vec::new();
        self.polls.retain_mut(|poll| {
            let is_done = match poll.task.work {
                Work::Short => true,
                Work::Compute(time) => {
                    poll.cpu += share;
                    poll.cpu >= time
                }
                Work::Hold(_) if permits == 0 => false,
                Work::Sleep(time) | Work::Hold(time) => {
                    permits -= usize::from(poll.task.work == Work::Hold(time));
                    poll.slept += STEP;
                    poll.slept >= time
                }
                Work::Barrier(all) => at_barrier >= all,
                Work::Starve => false,
            };
            ended.extend(is_done.then_some((poll.task, poll.place, poll.cpu, poll.has_verdict)));
            !is_done
        });
        for (task, place, cpu, has_verdict) in ended {
            if let Err((stall, since)) = place {
                self.lanes[stall as usize].0.finish(
                    self.now,
                    since,
                    (!has_verdict).then_some(cpu),
                    self.procs,
                );
                self.serves_io &= stall != Stall::Long;
            }
            if !has_verdict {
                self.note(&task, place.err().map(|(stall, _)| stall));
            }
            self.finished
                .push((task.number, task.work, self.now - task.queued_at));
        }
    }

    fn look(&mut self) {
        let mut procs = vec![ProcView::default(); self.procs];
        for poll in &self.polls {
            if let Ok(proc) = poll.place {
                procs[proc] = ProcView {
                    busy: true,
                    poll: Some(PollId {
                        thread: 0,
                        sequence: poll.task.number,
                    }),
                    backlog: false,
                    intent: self.intent,
                };
            }
        }
        let seen = Observation {
            procs,
            shared_backlog: !self.queue.is_empty(),
            poller_attended: self.poller_attended,
            netpolls: 0,
            handoff: self.handoff,
        };
        let mut policy = self.policy.take().unwrap();
        let rest = policy.step(self.now, &seen, self);
        self.policy = Some(policy);
        self.rests.push(rest);
        self.next_look = match rest {
            Rest::For(tick) => self.now + tick + self.lateness,
            // The next poll on a P would wake it.
            Rest::UntilNeeded => self.now + MS,
        };
    }

    fn on(&self, proc: usize) -> usize {
        (self.polls.iter().position(|poll| poll.place == Ok(proc))).unwrap()
    }
}

impl Scheduler for World {
    fn probe(&mut self, index: usize) -> Option<Probe> {
        let poll = &self.polls[self.on(index)];
        let state = match poll.task.work {
            _ if !self.has_procfs => ThreadState::Unknown,
            Work::Compute(_) | Work::Starve | Work::Short => ThreadState::Runnable,
            _ => ThreadState::Asleep,
        };
        Some(Probe {
            cpu: poll.cpu,
            state,
        })
    }

    fn waits_for_lock(&mut self, index: usize) -> bool {
        self.waits_are_locks && self.polls[self.on(index)].slept.is_zero()
    }

    fn hand_off(&mut self, index: usize, stall: Stall, past_limits: bool) -> bool {
        let place = self.on(index);
        if !std::mem::replace(&mut self.polls[place].has_verdict, true) {
            self.note(&self.polls[place].task.clone(), Some(stall));
        }
        if past_limits {
            self.lanes[stall as usize].0.add(self.now);
        } else if !self.admit(stall, true) {
            return false;
        }
        self.polls[place].place = Err((stall, self.now));
        self.handoffs.push(self.now);
        true
    }

    fn poll_network(&mut self) {
        self.netpolls += 1;
    }
}
