//! The polls that run without a P, and the tasks that wait to.
//!
//! Each kind of stall has a lane: a queue, and as many threads as its [`Lane`] allows. A poll enters one
//! when sysmon evicts it, and a task that is expected to stall is queued in one instead of being polled.
//! One lock guards it all.
//!
//! A queued task is never forgotten. Whoever queues one starts a thread for the lane if that is allowed
//! and one is idle, and a thread leaves the lane only when the lane is empty or refuses it another poll.
//! While any task waits, sysmon looks at the lanes too. It starts new threads, widens a lane that is
//! stuck, and sends the tasks back to the Ps if no thread can be had.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use unstall_primitives::atomic::AtomicUsize;
use unstall_primitives::{Mutex, MutexGuard};
use unstall_sysmon::{Demand, Lane, Limit, Stall};
use unstall_task::Runnable;

use super::{Multi, Remote};

pub(super) const STALLS: [Stall; 3] = [Stall::Blocked, Stall::Locked, Stall::Long];

/// The limit that a poll without a P counts against.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Allowance {
    Lane(Stall),
    /// That on blocked threads alone: for a nested `block_on`, and for a stall during shutdown.
    Waiting,
    /// That of `block_in_place`, which it shares with `spawn_blocking`.
    InPlace,
}

impl Allowance {
    pub(crate) fn is_long(self) -> bool {
        self == Self::Lane(Stall::Long)
    }
}

/// A poll without a P.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) remote: Arc<Remote>,
    pub(super) allowance: Allowance,
    since: Duration,
    /// Sysmon lists a poll before it evicts it, while the thread may be listing it too.
    is_evicted: bool,
}

struct Queue {
    policy: Lane,
    tasks: VecDeque<Runnable>,
    /// Tasks that a poll in this lane woke, as run-next holds them on a P. They get every other turn.
    next: VecDeque<Runnable>,
    took_next: bool,
    /// Threads that have been admitted, and have yet to take a task.
    starting: usize,
}

impl Queue {
    fn len(&self) -> usize {
        self.tasks.len() + self.next.len()
    }

    fn pop(&mut self) -> Option<Runnable> {
        self.took_next = !self.next.is_empty() && (!self.took_next || self.tasks.is_empty());
        match self.took_next {
            true => self.next.pop_front(),
            false => self.tasks.pop_front(),
        }
    }
}

struct State {
    queues: [Queue; 3],
    /// In the order in which they began.
    polls: Vec<Entry>,
    waiting: usize,
    /// Why no thread may be added for now. Tasks then stay on the Ps.
    shortage: Option<Limit>,
    last_refusal: Option<Limit>,
}

impl State {
    fn queue(&mut self, stall: Stall) -> &mut Queue {
        &mut self.queues[stall as usize]
    }

    fn blocked(&self) -> usize {
        let lane = |stall: Stall| self.queues[stall as usize].policy.in_flight();
        lane(Stall::Blocked) + lane(Stall::Locked) + self.waiting
    }
}

pub(crate) struct Lanes {
    state: Mutex<State>,
    /// Tasks in all the queues.
    queued: AtomicUsize,
    /// In nanoseconds, as [`Lane::long_from`] gives it. Zero while no task waits in the long lane.
    long_from: AtomicU32,
    long_polls: AtomicUsize,
    /// A socket has woken a task since a long poll last finished.
    serves_io: AtomicBool,
}

impl Default for Lanes {
    fn default() -> Self {
        let queue = |stall| Queue {
            policy: Lane::new(stall),
            tasks: VecDeque::new(),
            next: VecDeque::new(),
            took_next: false,
            starting: 0,
        };
        Self {
            state: Mutex::new(State {
                queues: STALLS.map(queue),
                polls: Vec::new(),
                waiting: 0,
                shortage: None,
                last_refusal: None,
            }),
            queued: AtomicUsize::new(0),
            long_from: AtomicU32::new(0),
            long_polls: AtomicUsize::new(0),
            serves_io: AtomicBool::new(false),
        }
    }
}

impl Lanes {
    fn unlock(&self, mut state: MutexGuard<'_, State>) {
        self.queued
            .store(state.queues.iter().map(Queue::len).sum(), Relaxed);
        let long = state.queue(Stall::Long);
        let from = (long.len() > long.starting).then(|| long.policy.long_from().as_nanos() as u32);
        self.long_from.store(from.unwrap_or(0), Relaxed);
        self.long_polls.store(long.policy.in_flight(), Relaxed);
    }

    pub(super) fn is_ramping(&self) -> bool {
        self.state.lock().queue(Stall::Blocked).policy.is_ramping()
    }

    pub(super) fn long_polls(&self) -> usize {
        self.long_polls.load(Relaxed)
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued.load(Relaxed)
    }

    /// The CPU time from which a poll on a P belongs in the long lane, if tasks wait there.
    #[inline]
    pub(super) fn long_from(&self) -> Option<Duration> {
        let nanos = self.long_from.load(Relaxed);
        (nanos != 0).then(|| Duration::from_nanos(nanos.into()))
    }

    #[inline]
    pub(super) fn note_io(&self) {
        if !self.serves_io.load(Relaxed) {
            self.serves_io.store(true, Relaxed);
        }
    }

    /// How many polls run without a P, in the allowances that `counts`.
    pub(crate) fn count(&self, counts: impl Fn(Allowance) -> bool) -> usize {
        let state = self.state.lock();
        state
            .polls
            .iter()
            .filter(|poll| counts(poll.allowance))
            .count()
    }

    /// The polls in a lane, the oldest first.
    pub(super) fn polls(&self, stall: Stall) -> Vec<Entry> {
        let state = self.state.lock();
        let is_in_lane = |poll: &&Entry| poll.allowance == Allowance::Lane(stall);
        state.polls.iter().filter(is_in_lane).cloned().collect()
    }

    /// The latest poll in a lane, and how many threads are on their way to it.
    pub(super) fn latest(&self, stall: Stall) -> (Option<Arc<Remote>>, usize) {
        let mut state = self.state.lock();
        let latest = (state.polls.iter()).rfind(|poll| poll.allowance == Allowance::Lane(stall));
        (
            latest.map(|poll| Arc::clone(&poll.remote)),
            state.queue(stall).starting,
        )
    }

    /// For how long the poll on `remote` has been without a P.
    pub(super) fn age_of(&self, remote: &Arc<Remote>, now: Duration) -> Duration {
        let state = self.state.lock();
        let poll = (state.polls.iter()).rfind(|poll| Arc::ptr_eq(&poll.remote, remote));
        poll.map_or(Duration::ZERO, |poll| now.saturating_sub(poll.since))
    }

    pub(crate) fn last_refusal(&self) -> Option<Limit> {
        self.state.lock().last_refusal
    }

    pub(super) fn set_shortage(&self, shortage: Option<Limit>) {
        let mut state = self.state.lock();
        state.shortage = shortage;
        state.last_refusal = shortage.or(state.last_refusal);
    }

    /// `f` runs under the lock.
    pub(super) fn for_each_queued(&self, f: impl FnMut(&Runnable)) {
        let state = self.state.lock();
        let tasks = (state.queues.iter()).flat_map(|queue| queue.next.iter().chain(&queue.tasks));
        tasks.for_each(f);
    }

    pub(super) fn take_queued(&self) -> Vec<Runnable> {
        let mut state = self.state.lock();
        let all = |queue: &mut Queue| {
            std::mem::take(&mut queue.next)
                .into_iter()
                .chain(std::mem::take(&mut queue.tasks))
        };
        let tasks = state.queues.iter_mut().flat_map(all).collect();
        self.unlock(state);
        tasks
    }
}

impl Multi {
    fn admit(&self, state: &mut State, stall: Stall, holds_proc: bool) -> Result<(), Limit> {
        let demand = Demand {
            procs: self.procs.count(),
            holds_proc,
            serves_io: self.lanes.serves_io.load(Relaxed),
        };
        let is_at_cap =
            stall != Stall::Long && state.blocked() >= self.shared.config.max_blocked_threads;
        let admitted = match state.shortage {
            Some(limit) => Err(limit),
            None if is_at_cap => Err(Limit::Threads),
            None => state.queue(stall).policy.admit(self.now(), demand),
        };
        admitted.inspect_err(|limit| state.last_refusal = Some(*limit))
    }

    /// Counts the poll on `remote`, which is about to lose its P, if its allowance has room.
    /// `past_limits` overrides the limits on threads that wait, and not those of a lane.
    pub(super) fn enlist(
        &self,
        remote: &Arc<Remote>,
        allowance: Allowance,
        is_evicted: bool,
        past_limits: bool,
    ) -> Result<(), Limit> {
        let has_room =
            allowance != Allowance::InPlace || self.shared.blocking.begin_in_place(past_limits);
        let mut state = self.lanes.state.lock();
        match allowance {
            Allowance::Lane(stall) => self.admit(&mut state, stall, true)?,
            Allowance::InPlace if has_room => {}
            Allowance::Waiting
                if past_limits || state.blocked() < self.shared.config.max_blocked_threads =>
            {
                state.waiting += 1;
            }
            _ => return Err(*state.last_refusal.insert(Limit::Threads)),
        }
        state.polls.push(Entry {
            remote: Arc::clone(remote),
            allowance,
            since: self.now(),
            is_evicted,
        });
        self.lanes.unlock(state);
        Ok(())
    }

    /// Takes back an eviction that did not happen.
    pub(super) fn withdraw(&self, remote: &Arc<Remote>) {
        let mut state = self.lanes.state.lock();
        let is_it = |poll: &Entry| poll.is_evicted && Arc::ptr_eq(&poll.remote, remote);
        let place = state
            .polls
            .iter()
            .rposition(is_it)
            .expect("it was enlisted");
        let allowance = state.polls.remove(place).allowance;
        if let Allowance::Lane(stall) = allowance {
            state.queue(stall).policy.cancel();
        }
        self.release_allowance(state, allowance);
    }

    /// For the allowances that are no lane's.
    fn release_allowance(&self, mut state: MutexGuard<'_, State>, allowance: Allowance) {
        state.waiting -= usize::from(allowance == Allowance::Waiting);
        self.lanes.unlock(state);
        if allowance == Allowance::InPlace && self.shared.blocking.end_in_place() {
            self.wake_sysmon();
        }
    }

    /// Ends the poll on `remote`, which used `cpu` if that is known. If `goes_on`, returns the next
    /// task of its lane, which counts as its poll from then on.
    pub(super) fn finish_stalled(
        &self,
        remote: &Arc<Remote>,
        was_evicted: bool,
        cpu: Option<Duration>,
        goes_on: bool,
    ) -> (Allowance, Option<Runnable>) {
        let mut state = self.lanes.state.lock();
        let is_it =
            |poll: &Entry| poll.is_evicted == was_evicted && Arc::ptr_eq(&poll.remote, remote);
        let place = state.polls.iter().position(is_it).expect("it was enlisted");
        let Entry {
            allowance, since, ..
        } = state.polls.remove(place);
        let mut next = None;
        if let Allowance::Lane(stall) = allowance {
            if stall == Stall::Long {
                self.lanes.serves_io.store(false, Relaxed);
            }
            (state.queue(stall).policy).finish(self.now(), since, cpu, self.procs.count());
            if goes_on && self.admit_for_queued(&mut state, stall) {
                next = self.take_queued(&mut state, remote, stall);
            }
        }
        self.release_allowance(state, allowance);
        (allowance, next)
    }

    /// Admits a thread if a queued task has none coming. It must call [`begin_queued`](Self::begin_queued).
    fn admit_for_queued(&self, state: &mut State, stall: Stall) -> bool {
        let queue = state.queue(stall);
        let admitted = queue.len() > queue.starting && self.admit(state, stall, false).is_ok();
        state.queue(stall).starting += usize::from(admitted);
        admitted
    }

    pub(super) fn admit_thread(&self, stall: Stall) -> bool {
        let mut state = self.lanes.state.lock();
        let admitted = self.admit_for_queued(&mut state, stall);
        self.lanes.unlock(state);
        admitted
    }

    /// Takes back an admission, for want of a thread.
    pub(super) fn cancel_thread(&self, stall: Stall) {
        let mut state = self.lanes.state.lock();
        state.queue(stall).starting -= 1;
        state.queue(stall).policy.cancel();
        self.lanes.unlock(state);
    }

    /// Gives a thread that was admitted its first task, if one is left.
    pub(super) fn begin_queued(&self, remote: &Arc<Remote>, stall: Stall) -> Option<Runnable> {
        let mut state = self.lanes.state.lock();
        let task = self.take_queued(&mut state, remote, stall);
        self.lanes.unlock(state);
        task
    }

    fn take_queued(
        &self,
        state: &mut State,
        remote: &Arc<Remote>,
        stall: Stall,
    ) -> Option<Runnable> {
        let queue = state.queue(stall);
        queue.starting -= 1;
        let Some(task) = queue.pop() else {
            queue.policy.cancel();
            return None;
        };
        state.polls.push(Entry {
            remote: Arc::clone(remote),
            allowance: Allowance::Lane(stall),
            since: self.now(),
            is_evicted: false,
        });
        Some(task)
    }

    /// Whether the limit on blocked threads leaves the lanes fewer than there are Ps. A task could then
    /// wait in one where tokio would run it.
    fn leaves_little_room(&self, state: &State) -> bool {
        self.shared.config.max_blocked_threads < self.procs.count() + state.waiting
    }

    /// Whether that has come about since a blocking task was queued.
    pub(super) fn has_starved_lane(&self) -> bool {
        let mut state = self.lanes.state.lock();
        self.leaves_little_room(&state)
            && state.queue(Stall::Blocked).len() + state.queue(Stall::Locked).len() > 0
    }

    /// Queues a task that is expected to stall, or returns it if it is better polled on a P.
    /// `is_next` is for one that a poll in its lane woke, and `proc_is_free` says that no other task
    /// would wait for it.
    pub(super) fn queue_in_lane(
        &self,
        task: Runnable,
        stall: Stall,
        is_next: bool,
        proc_is_free: bool,
    ) -> Option<Runnable> {
        let procs = self.procs.count();
        let mut state = self.lanes.state.lock();
        let is_narrow = stall != Stall::Long && self.leaves_little_room(&state);
        let is_short = state.shortage.is_some();
        let queue = state.queue(stall);
        if is_narrow
            || is_short
            || proc_is_free && stall == Stall::Long && queue.policy.in_flight() == 0
        {
            return Some(task);
        }
        match is_next && queue.next.len() < procs {
            true => queue.next.push_back(task),
            false => queue.tasks.push_back(task),
        }
        self.lanes.unlock(state);
        None
    }

    /// Moves a poll to the lane of what it has turned out to be doing, if that has room. A poll that
    /// waits for a lock goes in any case, with the queued tasks of its type: they would join it.
    pub(super) fn change_lane(&self, remote: &Arc<Remote>, from: Stall, to: Stall) {
        let mut state = self.lanes.state.lock();
        let is_it = |poll: &Entry| {
            poll.allowance == Allowance::Lane(from) && Arc::ptr_eq(&poll.remote, remote)
        };
        let Some(place) = state.polls.iter().position(is_it) else {
            return;
        };
        if from == Stall::Blocked {
            state.queue(to).policy.add(self.now());
            let key = remote.status.type_key();
            let queued = std::mem::take(&mut state.queue(from).tasks);
            let (alike, others): (VecDeque<_>, _) =
                queued.into_iter().partition(|task| task.type_key() == key);
            state.queue(from).tasks = others;
            state.queue(to).tasks.extend(alike);
        } else if self.admit(&mut state, to, true).is_err() {
            return;
        }
        state.queue(from).policy.cancel();
        state.polls[place].allowance = Allowance::Lane(to);
        state.polls[place].since = self.now();
        self.lanes.unlock(state);
    }
}
