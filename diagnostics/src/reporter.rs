//! The thread that does whatever may be slow: symbols, callbacks, stderr and the timeline's file.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use unstall_os::Resident;

use crate::Stall;
use crate::frames::Resolver;
use crate::ledger::{Sink, print};
use crate::observer::{EXITING, Observer};
use crate::recorder::{Activity, Record};
use crate::sys::SignalFlag;
use unstall_executor::{Handle, TaskState, inspect};

/// How often to look for a dump signal or a deadlock, and to rewrite the timeline. Also how long
/// shutdown may take before it is explained.
const ROUND: Duration = Duration::from_secs(1);

impl Record {
    pub(crate) fn resolve(self, resolver: &mut Resolver) -> Stall {
        Stall {
            stack: resolver.heaviest(&self.samples, self.start, self.start + self.stall.wall),
            ..self.stall
        }
    }
}

/// Something that is done again and again, or never.
struct Every(Option<(Duration, Instant)>);

impl Every {
    fn new(period: Option<Duration>) -> Self {
        Self(period.map(|period| (period, Instant::now() + period)))
    }

    fn next(&self) -> Option<Instant> {
        self.0.map(|(_, next)| next)
    }

    /// Turns that were missed are not made up for.
    fn is_due(&mut self) -> bool {
        let due = self.next().is_some_and(|next| next <= Instant::now());
        if due {
            *self = Self::new(self.0.map(|(period, _)| period));
        }
        due
    }
}

pub(crate) struct Reporter {
    handle: Handle,
    observer: Arc<Observer>,
    sinks: Vec<Sink>,
    dump_signal: Option<SignalFlag>,
    resolver: Resolver,
    started: Instant,
    /// It has called the thread start hook.
    is_prepared: Cell<bool>,
    /// The count of spans while nothing could happen, and whether that has been reported.
    standstill: Option<(u64, bool)>,
}

impl Reporter {
    pub(crate) fn new(
        handle: Handle,
        observer: Arc<Observer>,
        dump_signal: Option<SignalFlag>,
    ) -> Self {
        let sinks = observer.options.sinks();
        sinks.iter().for_each(|sink| sink.ledger().join());
        Self {
            handle,
            observer,
            sinks,
            dump_signal,
            resolver: Resolver::default(),
            started: Instant::now(),
            is_prepared: Cell::new(false),
            standstill: None,
        }
    }

    pub(crate) fn run(mut self) {
        let (handle, observer) = (self.handle.clone(), Arc::clone(&self.observer));
        let _entered = handle.enter();
        let options = &observer.options;
        let has_rounds =
            self.dump_signal.is_some() || options.checks_deadlocks() || options.timeline.is_some();
        let mut round = Every::new(has_rounds.then_some(ROUND));
        let mut trace = Every::new(options.schedtrace);
        let (mut notices_at, mut explain_at) = (None, None);
        loop {
            let times = [
                round.next(),
                trace.next(),
                notices_at,
                explain_at,
                self.resolver.release_at,
            ];
            let mail = observer.wait_for_mail(times.into_iter().flatten().min());
            for record in mail.records {
                self.report(record);
            }
            notices_at = self.give_notices();
            if mail.closed {
                if mail.abandoned {
                    self.name_stuck_work("shutdown did not wait for");
                }
                return self.write_timeline();
            }
            explain_at = explain_at.or(mail.shutdown_began.map(|began| began + ROUND));
            if explain_at.take_if(|time| *time <= Instant::now()).is_some() {
                self.name_stuck_work("shutdown is waiting for");
            }
            self.resolver.release_if_due();
            if trace.is_due() {
                self.trace();
            }
            if round.is_due() {
                if self.dump_signal.as_ref().is_some_and(SignalFlag::take) {
                    self.print(&format!("{}: {}", self.label(), handle.dump()));
                }
                self.check_for_deadlock();
                self.write_timeline();
            }
        }
    }

    /// Runs user code. The start hook waits until then, so that a healthy executor calls it only
    /// for its workers.
    fn call_user(&self, call: impl FnOnce()) {
        if !self.is_prepared.replace(true) {
            self.observer
                .call_out(|| inspect::run_start_hook(&self.handle));
        }
        self.observer.call_out(call);
    }

    fn call_sink(&self, sink: Sink, call: impl FnOnce()) {
        if sink == Sink::Stderr {
            self.observer.call_out(call);
        } else {
            self.call_user(call);
        }
    }

    fn label(&self) -> String {
        match self.handle.name() {
            Some(name) => format!("executor {} {name:?}", self.handle.id()),
            None => format!("executor {}", self.handle.id()),
        }
    }

    fn report(&mut self, record: Record) {
        let last = record.last;
        let stall = record.resolve(&mut self.resolver);
        for sink in &self.sinks {
            sink.ledger().enter(&stall, last);
        }
        if let Some(callback) = &self.observer.options.on_stall {
            self.call_user(|| callback(&stall));
        }
    }

    /// Returns when more may be given.
    fn give_notices(&mut self) -> Option<Instant> {
        let mut next = None;
        for sink in &self.sinks {
            let (notices, again) = sink.ledger().due(Instant::now());
            for notice in &notices {
                self.call_sink(*sink, || sink.tell(notice));
            }
            next = next.into_iter().chain(again).min();
        }
        next
    }

    fn say(&self, text: &str) {
        for sink in &self.sinks {
            self.call_sink(*sink, || sink.say(text));
        }
    }

    fn print(&self, text: &str) {
        self.observer.call_out(|| print(text));
    }

    fn name_stuck_work(&self, what: &str) {
        let mut dump = self.handle.dump();
        dump.tasks
            .retain(|task| matches!(task.state, TaskState::Running | TaskState::Blocking));
        dump.unlisted = 0;
        if !dump.tasks.is_empty() {
            self.say(&format!("{}: {what} {dump}", self.label()));
        }
    }

    fn trace(&self) {
        let now = self.handle.metrics().snapshot();
        let resident = Resident::now().map(|resident| resident.total as f64 / f64::from(1 << 20));
        let resident = resident.map_or("?".into(), |mebibytes| format!("{mebibytes:.1}MiB"));
        self.print(&format!(
            "{} at {}ms: procs={} idle={} spinning={} threads={} blocked={} long={} spare={} \
             pool={}/{}+{} tasks={} global={} local={:?} polls={} handoffs={}/{}/{} rss={resident}",
            self.label(),
            self.started.elapsed().as_millis(),
            now.procs,
            now.idle_procs,
            now.spinning_procs,
            now.threads,
            now.blocked_threads,
            now.long_threads,
            now.spare_threads,
            now.blocking_threads - now.idle_blocking_threads,
            now.blocking_threads,
            now.queued_blocking_jobs,
            now.alive_tasks,
            now.global_queue,
            now.local_queues,
            now.polls,
            now.handoffs_blocked,
            now.handoffs_long,
            now.handoffs_voluntary,
        ));
    }

    /// The count of spans so far, if nothing in the executor could end the wait of a `block_on`.
    fn spans_at_standstill(&self) -> Option<u64> {
        let mut spans = 0;
        for recorder in self.observer.recorders() {
            let (activity, begun) = recorder.activity();
            matches!(activity, Activity::Between | Activity::Waiting).then(|| spans += begun)?;
        }
        let now = self.handle.metrics().snapshot();
        let standstill = self.observer.blocked_on.load(Relaxed) > 0
            && now.global_queue + now.local_queues.iter().sum::<usize>() == 0
            && !inspect::expects_events(&self.handle);
        standstill.then_some(spans)
    }

    /// One look can fall between a wake-up and its poll, so it takes two with no poll between.
    fn check_for_deadlock(&mut self) {
        let options = &self.observer.options;
        let spans = options
            .checks_deadlocks()
            .then(|| self.spans_at_standstill())
            .flatten();
        let earlier = self
            .standstill
            .filter(|(earlier, _)| Some(*earlier) == spans);
        self.standstill = spans.map(|spans| (spans, earlier.is_some()));
        if earlier.is_none_or(|(_, reported)| reported) {
            return;
        }
        let dump = self.handle.dump();
        if options.prints_deadlocks() {
            self.print(&format!(
                "{}: possible deadlock: block_on is waiting, and no task is runnable, no timer \
                 set, no I/O awaited and no blocking job running. Only another thread can wake \
                 it. It has {dump}",
                self.label()
            ));
        }
        if let Some(callback) = &options.on_deadlock {
            self.call_user(|| callback(&dump));
        }
    }

    fn write_timeline(&self) {
        if let Some(timeline) = &self.observer.timeline {
            let recorders = self.observer.recorders();
            let unfinished = recorders
                .iter()
                .filter_map(|recorder| recorder.flush_slices());
            self.observer
                .call_out(|| timeline.write(self.handle.id(), unfinished.collect()));
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        let _entered = self.handle.enter();
        let dropped = self.observer.dropped.load(Relaxed);
        if dropped > 0 {
            self.say(&format!("{dropped} stalls came too fast to be reported"));
        }
        for sink in &self.sinks {
            let summary = sink.ledger().leave();
            if let Some(summary) = summary {
                self.call_sink(*sink, || sink.say(&summary));
            }
        }
        if self.is_prepared.get() && !EXITING.load(Relaxed) {
            self.observer
                .call_out(|| inspect::run_stop_hook(&self.handle));
        }
    }
}
