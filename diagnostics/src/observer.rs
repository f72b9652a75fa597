//! What an executor's diagnostics share: their threads, their queue of records, and their end.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use unstall_executor::{BuildError, ExecutorId, Handle, inspect};
use unstall_os::{Thread, sandbox, signals};
use unstall_primitives::unwind::{self, OnDrop};
use unstall_primitives::{Condvar, Mutex};

use crate::Options;
use crate::ledger::print;
use crate::recorder::{Record, Recorder};
use crate::reporter::Reporter;
use crate::strict::Strict;
use crate::sys::{Sampler, SignalFlag};
use crate::timeline::Timeline;
use crate::watchdog::{self, Watchdog};

/// Records that may wait for the reporter, and how many of those may carry stacks.
const MAX_RECORDS: usize = 4096;
const MAX_WITH_STACKS: usize = 1024;
/// How long an exiting process waits for its last reports. Stderr may be a full pipe.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);
/// How long shutdown waits for one callback, subscriber or write, which may in turn be waiting for
/// a lock that the dropping thread holds.
const CALL_PATIENCE: Duration = Duration::from_secs(5);

/// The process is in `exit`, which must not wait for hooks or thread-local destructors.
pub(crate) static EXITING: AtomicBool = AtomicBool::new(false);

/// What an executor has if any report is on.
pub(crate) struct Observer {
    pub(crate) executor: ExecutorId,
    pub(crate) options: Options,
    pub(crate) threshold: Option<Duration>,
    pub(crate) timeline: Option<Arc<Timeline>>,
    pub(crate) watchdog: Watchdog,
    pub(crate) strict: Option<Strict>,
    /// Calls of `block_on` in progress.
    pub(crate) blocked_on: AtomicUsize,
    recorders: Mutex<Vec<Arc<Recorder>>>,
    inbox: Mutex<Inbox>,
    changed: Condvar,
    pub(crate) stalls: AtomicU64,
    pub(crate) dropped: AtomicU64,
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
pub(crate) struct Mail {
    pub(crate) records: Vec<Record>,
    pub(crate) shutdown_began: Option<Instant>,
    /// Shutdown did not wait for every thread.
    pub(crate) abandoned: bool,
    pub(crate) closed: bool,
}

impl Observer {
    /// Starts the threads that `options` ask for.
    pub(crate) fn start(handle: &Handle, options: &Options) -> Result<Arc<Self>, BuildError> {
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
        close_at_exit(&observer);
        if let Some(threshold) = observer.threshold {
            let watch = move |observer: &Self| watchdog::run(observer, threshold);
            let thread = (observer.start_thread("unstall-watch", watch))
                .inspect_err(|_| observer.close(false))?;
            // From here, so that the call cannot meet a filter that is installed once `build` returns.
            thread.inspect(Thread::shorten_slice);
        }
        Ok(observer)
    }

    /// Goes on reporting while `join` waits for the executor's threads, and then stops. `join`
    /// returns how much longer shutdown may take.
    pub(crate) fn outlast(&self, join: impl FnOnce() -> Option<Duration>) {
        self.change(|inbox| inbox.mail.shutdown_began = Some(Instant::now()));
        let patience = join();
        self.close(patience == Some(Duration::ZERO));
        self.wait_until_done(patience);
    }

    pub(crate) fn new(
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
            blocked_on: AtomicUsize::new(0),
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
    ) -> Result<Option<Thread>, BuildError> {
        let observer = Arc::clone(self);
        let builder = thread::Builder::new().name(name.into());
        let thread = signals::with_all_blocked(|| builder.spawn(move || body(&observer)));
        let thread = thread.map_err(BuildError::os("start a thread"))?;
        let started = Thread::of(&thread);
        self.inbox.lock().threads.push(thread);
        Ok(started)
    }

    /// Gives the calling thread a recorder while `f` runs.
    pub(crate) fn record<R>(self: &Arc<Self>, f: impl FnOnce(&Arc<Recorder>) -> R) -> R {
        let recorder = Arc::new(Recorder::new(Arc::clone(self)));
        self.recorders.lock().push(Arc::clone(&recorder));
        let _leave = OnDrop(|| {
            recorder.flush_slices();
            self.recorders
                .lock()
                .retain(|other| !Arc::ptr_eq(other, &recorder));
        });
        let serve = || recorder.sampler.serve(|| f(&recorder));
        recorder.enter(serve)
    }

    pub(crate) fn recorders(&self) -> Vec<Arc<Recorder>> {
        self.recorders.lock().clone()
    }

    /// Lends `f` the recorder of a thread, by the kernel's id for it.
    pub(crate) fn with_recorder_of(&self, thread: i32, f: impl FnOnce(&Recorder)) {
        let recorders = self.recorders.lock();
        (recorders
            .iter()
            .find(|recorder| recorder.thread.id() == thread))
        .inspect(|recorder| f(recorder));
    }

    fn change(&self, f: impl FnOnce(&mut Inbox)) {
        f(&mut self.inbox.lock());
        self.changed.notify_all();
    }

    /// Passes a stall on to the reporter, without waiting for it.
    pub(crate) fn submit(&self, mut record: Record) {
        let violates = (self.strict.as_ref()).is_some_and(|strict| strict.judge(&record));
        self.stalls.fetch_add(u64::from(record.last), Relaxed);
        self.change(|inbox| {
            if let Some(handle) = inbox.handle.as_ref().filter(|_| violates && !record.last) {
                // Or the failed test would hang in the executor's drop.
                inspect::abandon_threads(handle);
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
    pub(crate) fn call_out(&self, call: impl FnOnce()) {
        self.inbox.lock().calling_since = Some(Instant::now());
        unwind::contain(call);
        self.inbox.lock().calling_since = None;
    }

    /// For the reporter. It may return early with nothing.
    pub(crate) fn wait_for_mail(&self, deadline: Option<Instant>) -> Mail {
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

    pub(crate) fn is_closed(&self) -> bool {
        self.inbox.lock().mail.closed
    }

    /// Reports the polls that are still stalled, and tells both threads to finish.
    pub(crate) fn close(&self, abandoned: bool) {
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
