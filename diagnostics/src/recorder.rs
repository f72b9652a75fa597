//! What one thread is doing, timed by that thread.
//!
//! Its time is cut into spans, one for each activity. A nested activity, such as a task of a
//! `LocalSet` or a `block_in_place`, ends the outer span, and a new one begins after it. So each
//! moment is charged to one poll at most. The thread judges a span as it ends, which makes records
//! exact however late any other thread is.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use unstall_os::Thread;
use unstall_os::ThreadState;
use unstall_primitives::Mutex;

use crate::observer::Observer;
use crate::sys::{Sampler, Stack};
use crate::timeline::Slice;
use crate::{Response, Stall, StallKind};
use unstall_executor::Id;
use unstall_executor::{Limit, inspect};
use unstall_primitives::unwind::OnDrop;
use unstall_primitives::{Scoped, per_thread, with_local};

/// Each look at a stalled stack comes this many times later than the last.
const SAMPLE_BACK_OFF: u32 = 3;
/// Slices that a thread gathers before it takes the timeline's lock.
const SLICE_BATCH: usize = 256;
/// What sysmon can do to a poll, the weightiest first.
const NOTES: [Response; 2] = [Response::HandedOff, Response::AtCap];

#[derive(Clone)]
pub(crate) enum Activity {
    /// In the scheduler, or idle.
    Between,
    /// In a poll, waiting for other tasks or threads.
    Waiting,
    /// In `block_in_place`.
    InPlace(&'static Location<'static>),
    Poll(Subject),
}

/// Whose poll it is. Without a task, that of `block_on`.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) task: Option<Id>,
    pub(crate) location: &'static Location<'static>,
    pub(crate) name: Option<Arc<str>>,
}

impl Activity {
    pub(crate) fn poll(task: Option<Id>, location: &'static Location<'static>) -> Self {
        Self::Poll(Subject {
            task,
            location,
            name: None,
        })
    }
}

/// A stall whose stack has not been resolved yet.
#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) stall: Stall,
    /// The wall time, less what was spent waiting for a CPU.
    pub(crate) at_fault: Duration,
    /// No later record will be about this poll.
    pub(crate) last: bool,
    pub(crate) start: Instant,
    pub(crate) samples: Vec<Stack>,
}

struct Span {
    activity: Activity,
    start: Instant,
    /// The P that the thread had at the start.
    proc: Option<usize>,
    pinned: bool,
    /// An address on the stack, above every frame of the activity.
    floor: usize,
    /// How often its stack has been asked for.
    looks: u32,
    reported: bool,
}

/// The kernel's counts for a thread. They cost microseconds to read, so polls share a reading.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    cpu: Duration,
    queued: Duration,
    sleeps: i64,
}

struct State {
    span: Span,
    /// Read at most `Recorder::staleness` before the span began.
    baseline: Option<Reading>,
    spans: u64,
    samples: Vec<Stack>,
    slices: Vec<Slice>,
}

pub(crate) struct Recorder {
    pub(crate) observer: Arc<Observer>,
    pub(crate) thread: Thread,
    thread_name: Arc<str>,
    pub(crate) sampler: Sampler,
    /// Sysmon never takes this lock.
    state: Mutex<State>,
    born: Instant,
    /// When sysmon last did each of `NOTES`, in nanoseconds since `born`.
    notes: [AtomicU64; NOTES.len()],
    /// Why the last handoff was refused. Held only to copy it.
    limit: Mutex<Option<Limit>>,
}

per_thread! {
    static CURRENT: Scoped<Recorder> = Scoped::new();
}

impl Recorder {
    /// Lends `f` the calling thread's recorder, if it has one.
    pub(crate) fn with_current<R>(f: impl FnOnce(Option<&Self>) -> R) -> R {
        with_local(&CURRENT, |current| current.with(f))
    }

    /// Makes this the calling thread's recorder while `f` runs.
    pub(crate) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        with_local(&CURRENT, |current| current.set(self, f))
    }

    /// For the calling thread.
    pub(crate) fn new(observer: Arc<Observer>) -> Self {
        let born = Instant::now();
        Self {
            observer,
            thread: Thread::current(),
            thread_name: std::thread::current().name().unwrap_or("thread").into(),
            sampler: Sampler::default(),
            state: Mutex::new(State {
                span: Span::new(Activity::Between, born),
                baseline: None,
                spans: 0,
                samples: Vec::new(),
                slices: Vec::new(),
            }),
            born,
            notes: Default::default(),
            limit: Mutex::default(),
        }
    }

    /// Charges the time that `f` takes to `activity`.
    pub(crate) fn during<R>(&self, activity: Activity, f: impl FnOnce() -> R) -> R {
        let mut outer = Some(self.switch(activity));
        let _resume = OnDrop(|| drop(outer.take().map(|outer| self.switch(outer))));
        f()
    }

    /// Ends the span and begins another. Returns the activity that ended.
    fn switch(&self, activity: Activity) -> Activity {
        let observer = &*self.observer;
        let polls = matches!(activity, Activity::Poll(_));
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let mut now = Instant::now();
        let record = self.judge(state, now, true, |then| {
            unstall_os::sleeps_for_reports() > then
        });
        if state.span.looks > 0 {
            state.samples.clear();
        }
        if let Some(timeline) = &observer.timeline {
            state.slices.extend(self.slice(&state.span, now));
            if state.slices.len() >= SLICE_BATCH {
                timeline.extend(state.slices.drain(..));
            }
        }
        if let Some(threshold) = observer.threshold.filter(|_| polls) {
            let staleness = (threshold / 4).min(Duration::from_millis(1));
            if state
                .baseline
                .is_none_or(|usage| now - usage.at > staleness)
            {
                let usage = self.usage(unstall_os::sleeps_for_reports());
                (state.baseline, now) = (Some(usage), usage.at);
            }
        }
        state.spans += 1;
        let ended = std::mem::replace(&mut state.span, Span::new(activity, now));
        drop(guard);
        if polls {
            observer.watchdog.alert();
        }
        if let Some(record) = record {
            observer.submit(record);
        }
        ended.activity
    }

    fn usage(&self, sleeps: i64) -> Reading {
        Reading {
            queued: self.thread.time_queued().unwrap_or_default(),
            cpu: self.thread.cpu_time().unwrap_or_default(),
            sleeps,
            at: Instant::now(),
        }
    }

    /// The span's record, if it is a stall by `now`. `slept` is given the baseline's count.
    #[inline]
    fn judge(
        &self,
        state: &mut State,
        now: Instant,
        finished: bool,
        slept: impl FnOnce(i64) -> bool,
    ) -> Option<Record> {
        let span = &state.span;
        let Activity::Poll(subject) = &span.activity else {
            return None;
        };
        let wall = now - span.start;
        let threshold = self.observer.threshold.filter(|limit| wall >= *limit)?;
        let (then, usage) = (state.baseline?, self.usage(0));
        let cpu = usage.cpu.saturating_sub(then.cpu).min(wall);
        let queued = match slept(then.sleeps) {
            true => usage.queued.saturating_sub(then.queued),
            // A thread that never slept was kept off the CPU, by a quota or a hypervisor.
            false => wall - cpu,
        };
        let spent = unstall_sysmon::Usage { wall, cpu, queued };
        let at_fault = Some(cpu + spent.asleep()).filter(|time| *time >= threshold)?;
        state.samples.extend(self.sampler.take());
        state
            .samples
            .retain(|stack| (span.start..=now).contains(&stack.taken()));
        let response = self.response(span);
        let stall = Stall {
            executor: self.observer.executor,
            task: subject.task,
            name: subject.name.clone(),
            spawned_at: subject.location,
            kind: match spent.classify(Duration::ZERO, Duration::ZERO) {
                Some(unstall_sysmon::Stall::Long) => StallKind::Long,
                _ => StallKind::Blocked,
            },
            wall,
            cpu,
            response,
            limit: self.limit.lock().filter(|_| response == Response::AtCap),
            finished,
            stack: Vec::new(),
        };
        Some(Record {
            stall,
            at_fault,
            last: finished,
            start: span.start,
            samples: state.samples.clone(),
        })
    }

    /// Notes what is being done to the poll in progress, or takes that back.
    pub(crate) fn note(&self, response: Response, done: bool) {
        let time = if done {
            self.born.elapsed().as_nanos() as u64
        } else {
            0
        };
        if let Some(index) = NOTES.iter().position(|note| *note == response) {
            self.notes[index].store(time, Relaxed);
        }
    }

    pub(crate) fn note_refusal(&self, limit: Limit) {
        *self.limit.lock() = Some(limit);
        self.note(Response::AtCap, true);
    }

    /// The weightiest thing that was done during `span`, and when.
    fn noted(&self, span: &Span) -> Option<(Response, Instant)> {
        let times =
            (self.notes.iter()).map(|time| self.born + Duration::from_nanos(time.load(Relaxed)));
        NOTES
            .into_iter()
            .zip(times)
            .find(|(_, time)| *time > span.start)
    }

    fn response(&self, span: &Span) -> Response {
        match self.noted(span) {
            _ if span.pinned => Response::Pinned,
            _ if span.proc.is_none() => Response::NoProc,
            noted => noted.map_or(Response::Nothing, |(response, _)| response),
        }
    }

    fn slice(&self, span: &Span, end: Instant) -> Option<Slice> {
        if matches!(span.activity, Activity::Between) {
            return None;
        }
        let handoff = self
            .noted(span)
            .filter(|(response, _)| *response == Response::HandedOff);
        Some(Slice {
            executor: self.observer.executor,
            thread: self.thread.id(),
            thread_name: Arc::clone(&self.thread_name),
            proc: span.proc,
            activity: span.activity.clone(),
            start: span.start,
            handoff: handoff.map(|(_, time)| time.min(end)),
            end,
        })
    }

    pub(crate) fn name_poll(&self, name: &Arc<str>) {
        if let Activity::Poll(subject) = &mut self.state.lock().span.activity {
            subject.name = Some(Arc::clone(name));
        }
    }

    /// What the thread is doing, and how many spans it has begun.
    pub(crate) fn activity(&self) -> (Activity, u64) {
        let state = self.state.lock();
        (state.span.activity.clone(), state.spans)
    }

    /// Gives the timeline the slices that have ended, and returns the one that has not.
    pub(crate) fn flush_slices(&self) -> Option<Slice> {
        let mut state = self.state.lock();
        self.observer
            .timeline
            .as_ref()?
            .extend(state.slices.drain(..));
        self.slice(&state.span, Instant::now())
    }

    /// From another thread: the record of a poll that has not returned.
    pub(crate) fn unfinished(&self) -> Option<Record> {
        self.judge_from_outside(&mut self.state.lock())
    }

    fn judge_from_outside(&self, state: &mut State) -> Option<Record> {
        let is_asleep =
            |_| (self.thread.probe()).is_some_and(|probe| probe.state != ThreadState::Runnable);
        self.judge(state, Instant::now(), false, is_asleep)
    }

    /// For the watchdog: samples or reports the poll in progress, if it is time to. Returns how
    /// long it may wait before it calls again, or `None` if there is nothing to wait for.
    pub(crate) fn inspect(&self, threshold: Duration, stuck_after: Duration) -> Option<Duration> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if !matches!(state.span.activity, Activity::Poll(_)) || state.span.reported {
            return None;
        }
        let age = state.span.start.elapsed();
        let mut due = stuck_after;
        if self.observer.options.lines() {
            let look_at = |looks| threshold.saturating_mul(SAMPLE_BACK_OFF.saturating_pow(looks));
            if age >= look_at(state.span.looks) && look_at(state.span.looks) < stuck_after {
                // Under the lock, so that the thread is still in this poll.
                state.samples.extend(self.sampler.take());
                self.sampler.request(&self.thread, state.span.floor);
                while age >= look_at(state.span.looks) {
                    state.span.looks += 1;
                }
                // Leaves time for the answer, even if the poll is stuck by now.
                let next = look_at(state.span.looks).min(stuck_after);
                return Some(next.saturating_sub(age).max(threshold / 2));
            }
            due = due.min(look_at(state.span.looks));
        }
        if age < stuck_after {
            return Some(due.saturating_sub(age));
        }
        // A poll that was starved so far may yet become a stall.
        let record = self.judge_from_outside(state);
        let Some(record) = record.filter(|record| record.at_fault >= stuck_after / 2) else {
            return Some(stuck_after);
        };
        state.span.reported = true;
        drop(guard);
        self.observer.submit(record);
        None
    }
}

impl Span {
    /// On the thread itself.
    #[inline]
    fn new(activity: Activity, start: Instant) -> Self {
        let (proc, pinned) = (inspect::held_proc(), inspect::is_pinned());
        Self {
            activity,
            floor: (&raw const start).addr(),
            start,
            proc,
            pinned,
            looks: 0,
            reported: false,
        }
    }
}
