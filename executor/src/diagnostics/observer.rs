//! An executor's diagnostics: their start and end, and the calls that the schedulers make.

use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock, PoisonError, Weak};
use std::task::Context;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use unstall_os::{Sampler, SignalFlag, sandbox, signals};
use unstall_primitives::{Condvar, Mutex};

use super::dump::Directory;
use super::histogram::{Buckets, Stamp};
use super::ledger::print;
use super::recorder::{Activity, Record, Recorder};
use super::reporter::Reporter;
use super::strict::Strict;
use super::timeline::Timeline;
use super::watchdog::{self, Watchdog};
use super::{Options, Watched};
use crate::config::BuildError;
use crate::context;
use crate::handle::{ExecutorId, Handle};
use crate::park::Step;
use crate::task::Id;
use crate::unwind::{self, OnDrop};

/// Records that may wait for the reporter, and how many of those may carry stacks.
const MAX_RECORDS: usize = 4096;
const MAX_WITH_STACKS: usize = 1024;
/// How long an exiting process waits for its last reports. Stderr may be a full pipe.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);
/// How long shutdown waits for one callback, subscriber or write, which may in turn be waiting for
/// a lock that the dropping thread holds.
const CALL_PATIENCE: Duration = Duration::from_secs(5);

/// The process is in `exit`, which must not wait for hooks or thread-local destructors.
pub(super) static EXITING: AtomicBool = AtomicBool::new(false);

/// What every executor has.
pub(crate) struct Diagnostics {
    /// Scheduling delays in microseconds, by P.
    pub(super) delays: Box<[CachePadded<Buckets>]>,
    pub(crate) directory: Directory,
    pub(super) observer: OnceLock<Arc<Observer>>,
}

/// What an executor has if any report is on.
pub(super) struct Observer {
    pub(super) executor: ExecutorId,
    pub(super) options: Options,
    pub(super) threshold: Option<Duration>,
    pub(super) timeline: Option<Arc<Timeline>>,
    pub(super) watchdog: Watchdog,
    strict: Option<Strict>,
    recorders: Mutex<Vec<Arc<Recorder>>>,
    inbox: Mutex<Inbox>,
    changed: Condvar,
    pub(super) stalls: AtomicU64,
    pub(super) dropped: AtomicU64,
}

#[derive(Default)]
struct Inbox {
    mail: Mail,
    /// The reporter has nothing more to say.
    done: bool,
    /// When the reporter began the call that it is in.
    calling_since: Option<Instant>,
    threads: Vec<JoinHandle<()>>,
    /// Until closed, since it leads back here.
    handle: Option<Handle>,
}

/// What the reporter wakes up to.
#[derive(Default)]
pub(super) struct Mail {
    pub(super) records: Vec<Record>,
    pub(super) shutdown_began: Option<Instant>,
    /// Shutdown did not wait for every thread.
    pub(super) abandoned: bool,
    pub(super) closed: bool,
}

impl Diagnostics {
    pub(crate) fn new(shards: usize) -> Self {
        Self {
            delays: (0..shards).map(|_| CachePadded::default()).collect(),
            directory: Directory::default(),
            observer: OnceLock::new(),
        }
    }

    /// Starts what the options ask for, before any poll. On failure the caller shuts down.
    pub(crate) fn start(&self, handle: &Handle) -> Result<(), BuildError> {
        let options = &handle.shared().config.diagnostics;
        if !options.needs_recorders() && options.schedtrace.is_none() {
            return Ok(());
        }
        let is_sandboxed = !sandbox::may_read_files();
        if is_sandboxed {
            print(
                "under the program's seccomp filter there are no lines, timelines or reports of \
                 blocked polls",
            );
        }
        if options.lines() && !is_sandboxed {
            Sampler::install().map_err(BuildError::os("prepare to read stacks"))?;
        }
        let dump_signal = options.dump_signal.map(SignalFlag::new).transpose();
        let dump_signal = dump_signal.map_err(BuildError::os("listen for the dump signal"))?;
        let timeline = (options.timeline.as_deref().filter(|_| !is_sandboxed))
            .map(|path| Timeline::open(path, options.timeline_polls()));
        let observer = Observer::new(handle.id(), options.clone(), timeline.transpose()?);
        let observer = Arc::new(observer);
        let reporter = Reporter::new(handle.clone(), Arc::clone(&observer), dump_signal);
        observer.start_thread("unstall-report", move |observer| {
            let _done = OnDrop(|| observer.change(|inbox| inbox.done = true));
            reporter.run();
        })?;
        observer.inbox.lock().handle = Some(handle.clone());
        self.observer.get_or_init(|| Arc::clone(&observer));
        close_at_exit(&observer);
        observer.threshold.map_or(Ok(()), |threshold| {
            observer.start_thread("unstall-watch", move |observer| {
                watchdog::run(observer, threshold)
            })
        })
    }

    /// Runs the duties of a worker thread.
    pub(crate) fn serve<W: Watched + 'static>(&self, thread: &Arc<W>, duties: impl FnOnce()) {
        self.directory.add_thread(thread, false);
        match self.recording() {
            Some(observer) => observer.record(|recorder| {
                thread.watch().report_to(Arc::downgrade(recorder));
                duties();
            }),
            None => duties(),
        }
    }

    fn recording(&self) -> Option<&Arc<Observer>> {
        let observer = self.observer.get();
        observer.filter(|observer| observer.options.needs_recorders())
    }

    /// Goes on reporting while `join` waits for the executor's threads, and then stops. `join`
    /// returns how much longer shutdown may take.
    pub(crate) fn outlast(&self, join: impl FnOnce() -> Option<Duration>) {
        let Some(observer) = self.observer.get() else {
            join();
            return;
        };
        observer.change(|inbox| inbox.mail.shutdown_began = Some(Instant::now()));
        let patience = join();
        observer.close(patience == Some(Duration::ZERO));
        observer.wait_until_done(patience);
    }

    /// The last step of shutdown, since it may panic.
    pub(crate) fn enforce_strict_mode(&self) {
        let strict = self
            .observer
            .get()
            .and_then(|observer| observer.strict.as_ref());
        strict.inspect(|strict| strict.enforce_once());
    }
}

impl Observer {
    pub(super) fn new(
        executor: ExecutorId,
        options: Options,
        timeline: Option<Arc<Timeline>>,
    ) -> Self {
        Self {
            executor,
            threshold: options.threshold(),
            timeline,
            watchdog: Watchdog::default(),
            strict: options.strict.map(Strict::new),
            options,
            recorders: Mutex::default(),
            inbox: Mutex::default(),
            changed: Condvar::default(),
            stalls: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
        }
    }

    fn start_thread(
        self: &Arc<Self>,
        name: &str,
        body: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<(), BuildError> {
        let observer = Arc::clone(self);
        let builder = thread::Builder::new().name(name.into());
        let thread = signals::with_all_blocked(|| builder.spawn(move || body(&observer)));
        let thread = thread.map_err(BuildError::os("start a thread"))?;
        self.inbox.lock().threads.push(thread);
        Ok(())
    }

    /// Gives the calling thread a recorder while `f` runs.
    pub(super) fn record<R>(self: &Arc<Self>, f: impl FnOnce(&Arc<Recorder>) -> R) -> R {
        let recorder = Arc::new(Recorder::new(Arc::clone(self)));
        self.recorders.lock().push(Arc::clone(&recorder));
        let _leave = OnDrop(|| {
            recorder.flush_slices();
            self.recorders
                .lock()
                .retain(|other| !Arc::ptr_eq(other, &recorder));
        });
        let serve = || recorder.sampler.serve(|| f(&recorder));
        context::with(|thread| thread.recorder.set(&recorder, serve))
    }

    pub(super) fn recorders(&self) -> Vec<Arc<Recorder>> {
        self.recorders.lock().clone()
    }

    fn change(&self, f: impl FnOnce(&mut Inbox)) {
        f(&mut self.inbox.lock());
        self.changed.notify_all();
    }

    /// Passes a stall on to the reporter, without waiting for it.
    pub(super) fn submit(&self, mut record: Record) {
        let violates = (self.strict.as_ref()).is_some_and(|strict| strict.judge(&record));
        self.stalls.fetch_add(u64::from(record.last), Relaxed);
        self.change(|inbox| {
            if let Some(handle) = inbox.handle.as_ref().filter(|_| violates && !record.last) {
                // Or the failed test would hang in the executor's drop.
                handle.shared().threads.limit_wait(Duration::ZERO);
            }
            let waiting = inbox.mail.records.len();
            if waiting >= MAX_WITH_STACKS {
                record.samples = Vec::new();
            }
            if waiting >= MAX_RECORDS {
                self.dropped.fetch_add(1, Relaxed);
            } else if !inbox.mail.closed {
                inbox.mail.records.push(record);
            }
        });
    }

    /// For the reporter: runs user code or a write, either of which may never return.
    pub(super) fn call_out(&self, call: impl FnOnce()) {
        self.inbox.lock().calling_since = Some(Instant::now());
        unwind::contain(call);
        self.inbox.lock().calling_since = None;
    }

    /// For the reporter. It may return early with nothing.
    pub(super) fn wait_for_mail(&self, deadline: Option<Instant>) -> Mail {
        let mut inbox = self.inbox.lock();
        let mail = &inbox.mail;
        if mail.records.is_empty() && !mail.closed && mail.shutdown_began.is_none() {
            let timeout = deadline.map(|deadline| deadline - Instant::now());
            inbox = self.changed.wait(inbox, timeout);
        }
        Mail {
            records: std::mem::take(&mut inbox.mail.records),
            shutdown_began: inbox.mail.shutdown_began.take(),
            ..inbox.mail
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.inbox.lock().mail.closed
    }

    /// Reports the polls that are still stalled, and tells both threads to finish.
    pub(super) fn close(&self, abandoned: bool) {
        for recorder in self.recorders().iter().filter(|_| !self.is_closed()) {
            if let Some(record) = recorder.unfinished() {
                self.submit(Record {
                    last: true,
                    ..record
                });
            }
        }
        let mut handle = None;
        self.change(|inbox| {
            inbox.mail.abandoned |= abandoned;
            inbox.mail.closed = true;
            handle = inbox.handle.take();
        });
        self.watchdog.ring();
    }

    /// A callback that drops the executor or exits cannot wait for itself.
    fn wait_until_done(&self, patience: Option<Duration>) {
        let start = Instant::now();
        let here = thread::current().id();
        let mut inbox = self.inbox.lock();
        while !inbox.done {
            let in_call = inbox.calling_since.map(|since| since.max(start).elapsed());
            let left = CALL_PATIENCE.saturating_sub(in_call.unwrap_or_default());
            let left = left.min(patience.map_or(left, |all| all.saturating_sub(start.elapsed())));
            if left.is_zero() || inbox.threads.iter().any(|t| t.thread().id() == here) {
                return;
            }
            inbox = self.changed.wait(inbox, Some(left));
        }
        let threads = std::mem::take(&mut inbox.threads);
        drop(inbox);
        if !EXITING.load(Relaxed) {
            threads.into_iter().for_each(|thread| drop(thread.join()));
        }
    }
}

/// Has the last reports written even if the process exits without dropping the executor.
fn close_at_exit(observer: &Arc<Observer>) {
    static OPEN: std::sync::Mutex<Vec<Weak<Observer>>> = std::sync::Mutex::new(Vec::new());
    static PROCESS: OnceLock<u32> = OnceLock::new();
    static REGISTER: Once = Once::new();
    extern "C" fn close_all() {
        // A forked child has the list, but not the threads.
        if PROCESS.get() != Some(&std::process::id()) {
            return;
        }
        EXITING.store(true, Relaxed);
        let open = std::mem::take(&mut *OPEN.lock().unwrap_or_else(PoisonError::into_inner));
        let open: Vec<_> = open.iter().filter_map(Weak::upgrade).collect();
        let deadline = Instant::now() + EXIT_PATIENCE;
        open.iter().for_each(|observer| observer.close(false));
        for observer in open {
            observer.wait_until_done(Some(deadline - Instant::now()));
        }
    }
    PROCESS.get_or_init(std::process::id);
    REGISTER.call_once(|| unstall_os::at_exit(close_all));
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|observer| observer.strong_count() > 0);
    open.push(Arc::downgrade(observer));
}

/// Runs a task's code on a thread that has a recorder, or for a task that was sampled.
pub(crate) fn observed<R>(
    task: Id,
    location: &'static Location<'static>,
    queued: Stamp,
    code: impl FnOnce() -> R,
) -> R {
    if let Some(delay) = queued.elapsed() {
        let _ = Handle::try_with_current(|handle| {
            let delays = &handle.shared().diagnostics.delays;
            let shard = crate::worker_index().unwrap_or(0) % delays.len();
            delays[shard].add(delay.as_nanos().div_ceil(1000) as u64);
        });
    }
    context::with_recorder(|recorder| match recorder {
        Some(recorder) => recorder.during(Activity::poll(Some(task), location), code),
        None => code(),
    })
}

/// Runs `f`, which is meant to block and so is no stall.
#[inline(always)]
pub(crate) fn exempt<R>(activity: Activity, f: impl FnOnce() -> R) -> R {
    #[cold]
    fn recorded<R>(recorder: &Recorder, activity: Activity, f: impl FnOnce() -> R) -> R {
        match recorder.activity().0 {
            Activity::Poll(_) => recorder.during(activity, f),
            _ => f(),
        }
    }
    context::with_recorder(|recorder| match recorder {
        Some(recorder) => recorded(recorder, activity, f),
        None => f(),
    })
}

/// Has `drive` run the future of a `block_on` that was called at `location`.
pub(crate) fn block_on(
    handle: &Handle,
    location: &'static Location<'static>,
    step: Step<'_>,
    drive: &dyn Fn(Step<'_>),
) {
    let mut step = |cx: &mut Context<'_>| {
        handle.note_use();
        step(cx)
    };
    let Some(observer) = handle.shared().diagnostics.recording() else {
        return drive(&mut step);
    };
    // In a task, the panic would reach only its handle.
    let strict = (observer.strict.as_ref()).filter(|_| context::current_task().is_none());
    let mut run = |recorder: &Recorder| {
        let activity = match recorder.activity().0 {
            declared @ Activity::InPlace(_) => declared,
            _ => Activity::poll(None, location),
        };
        let mut parker = None;
        drive(&mut |cx: &mut Context<'_>| {
            if let Some(strict) = strict {
                if parker.is_none() {
                    strict.subscribe(parker.insert(cx.waker().clone()));
                }
                strict.enforce();
            }
            recorder.during(activity.clone(), || step(cx))
        });
        if let Some((strict, parker)) = strict.zip(parker) {
            strict.unsubscribe(&parker);
            strict.enforce();
        }
    };
    let waiting = &handle.shared().diagnostics.directory.blocked_on;
    waiting.fetch_add(1, Relaxed);
    let _leave = OnDrop(|| _ = waiting.fetch_sub(1, Relaxed));
    context::with_recorder(|outer| match outer {
        Some(outer) if Arc::ptr_eq(&outer.observer, observer) => run(outer),
        _ => exempt(Activity::Waiting, || {
            observer.record(|recorder| run(recorder))
        }),
    });
}
