//! The latest polls and handoffs, as a file in the Trace Event Format that Perfetto opens.
//!
//! The file is replaced whole about once a second, so it is valid however the process ends. Each
//! executor is a process in it, with a track for each P and each thread.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use tinyjson::JsonValue;
use unstall_primitives::Mutex;

use crate::ledger::print;
use crate::recorder::Activity;
use unstall_executor::BuildError;
use unstall_executor::ExecutorId;
use unstall_executor::inspect::TaskLabel;
use unstall_executor::inspect::site;

/// A poll this long is kept after the polls around it have been forgotten.
const NOTABLE: Duration = Duration::from_millis(1);
/// A P's track needs a thread id. Linux gives none this high.
const PROC_TRACKS: i64 = 10_000_000;

/// A span of one thread's time.
#[derive(Clone)]
pub(crate) struct Slice {
    pub(crate) executor: ExecutorId,
    pub(crate) thread: i32,
    pub(crate) thread_name: Arc<str>,
    pub(crate) proc: Option<usize>,
    pub(crate) activity: Activity,
    pub(crate) start: Instant,
    /// When it lost its P.
    pub(crate) handoff: Option<Instant>,
    pub(crate) end: Instant,
}

pub(crate) struct Timeline {
    path: PathBuf,
    start: Instant,
    limit: usize,
    kept: Mutex<Kept>,
    /// Held while the file is written. True if the last write failed.
    writing: Mutex<bool>,
}

#[derive(Clone, Default)]
struct Kept {
    latest: VecDeque<Slice>,
    notable: VecDeque<Slice>,
    unfinished: HashMap<ExecutorId, Vec<Slice>>,
    changed: bool,
}

impl Timeline {
    /// The process's timeline at `path`, which starts out as an empty trace.
    pub(crate) fn open(path: &Path, limit: usize) -> Result<Arc<Self>, BuildError> {
        static OPEN: std::sync::Mutex<Vec<Arc<Timeline>>> = std::sync::Mutex::new(Vec::new());
        let open = || {
            // A trace replaces the file, which must not happen to a device or a link.
            if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
                return Err(io::Error::other("it is not a regular file"));
            }
            File::options().append(true).create(true).open(path)?;
            let path = path.canonicalize()?;
            let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(timeline) = open.iter().find(|timeline| timeline.path == path) {
                return Ok(Arc::clone(timeline));
            }
            let timeline = Arc::new(Self {
                path,
                start: Instant::now(),
                limit,
                kept: Mutex::default(),
                writing: Mutex::default(),
            });
            timeline.replace_file(Vec::new())?;
            open.push(Arc::clone(&timeline));
            Ok(timeline)
        };
        open().map_err(BuildError::os(&format!(
            "write the timeline {}",
            path.display()
        )))
    }

    pub(crate) fn extend(&self, slices: impl Iterator<Item = Slice>) {
        let kept = &mut *self.kept.lock();
        for slice in slices {
            kept.changed = true;
            let full = kept.latest.len() >= self.limit;
            let oldest = full.then(|| kept.latest.pop_front()).flatten();
            kept.latest.push_back(slice);
            if let Some(old) =
                oldest.filter(|old| old.handoff.is_some() || old.end - old.start >= NOTABLE)
            {
                if kept.notable.len() >= self.limit.div_ceil(10) {
                    kept.notable.pop_front();
                }
                kept.notable.push_back(old);
            }
        }
    }

    /// Rewrites the file if anything has changed. `unfinished` is what `executor` is doing now.
    pub(crate) fn write(&self, executor: ExecutorId, unfinished: Vec<Slice>) {
        let mut failed = self.writing.lock();
        let mut kept = self.kept.lock();
        kept.unfinished.remove(&executor);
        if !unfinished.is_empty() {
            kept.unfinished.insert(executor, unfinished);
            kept.changed = true;
        }
        if !std::mem::take(&mut kept.changed) && !*failed {
            return;
        }
        let ended = kept.notable.iter().chain(&kept.latest);
        let slices = ended
            .chain(kept.unfinished.values().flatten())
            .cloned()
            .collect();
        drop(kept);
        let outcome = self.replace_file(slices);
        if let (false, Err(error)) = (std::mem::replace(&mut *failed, outcome.is_err()), outcome) {
            print(&format!(
                "could not write the timeline {}: {error}",
                self.path.display()
            ));
        }
    }

    fn replace_file(&self, mut slices: Vec<Slice>) -> io::Result<()> {
        let check_sandbox = || match unstall_os::sandbox::may_read_files() {
            true => Ok(()),
            false => Err(io::Error::other("the program has added a seccomp filter")),
        };
        slices.sort_by_key(|slice| slice.start);
        check_sandbox()?;
        let mut draft = self.path.clone().into_os_string();
        draft.push(format!(".{}.tmp", std::process::id()));
        let mut trace = Trace {
            out: BufWriter::new(File::create(&draft)?),
            start: self.start,
            tracks: BTreeMap::new(),
        };
        let written = trace.write(&slices);
        // Writing is slow, and a filter may have come meanwhile.
        check_sandbox()?;
        let written = written.and_then(|()| fs::rename(&draft, &self.path));
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

fn quoted(text: String) -> String {
    JsonValue::String(text).stringify().unwrap_or_default()
}

struct Trace {
    out: BufWriter<File>,
    start: Instant,
    /// The name of each track, by executor and number.
    tracks: BTreeMap<(u64, i64), String>,
}

impl Trace {
    fn write(&mut self, slices: &[Slice]) -> io::Result<()> {
        write!(
            self.out,
            r#"{{"traceEvents":[{{"ph":"M","name":"unstall","pid":0}}"#
        )?;
        // By executor and P: the arrow of a handoff, which ends at that P's next poll.
        let mut arrows = HashMap::new();
        for (index, slice) in slices.iter().enumerate() {
            let executor = slice.executor.get();
            let thread = (executor, i64::from(slice.thread));
            (self.tracks.entry(thread)).or_insert_with(|| slice.thread_name.to_string());
            self.slice(thread, slice, slice.end)?;
            let Some(proc) = slice.proc else { continue };
            let track = (executor, PROC_TRACKS + proc as i64);
            self.tracks
                .entry(track)
                .or_insert_with(|| format!("P{proc}"));
            self.slice(track, slice, slice.handoff.unwrap_or(slice.end))?;
            if let Some(id) = arrows.remove(&track) {
                let fields =
                    format!(r#""ph":"f","bp":"e","cat":"handoff","name":"handoff","id":{id}"#);
                self.event(thread, slice.start, &fields)?;
            }
            if let Some(time) = slice.handoff {
                let name = format!(r#""cat":"handoff","name":"handoff of P{proc}""#);
                self.event(thread, time, &format!(r#""ph":"X","dur":0,{name}"#))?;
                let fields = format!(r#""ph":"s","cat":"handoff","name":"handoff","id":{index}"#);
                self.event(thread, time, &fields)?;
                arrows.insert(track, index);
            }
        }
        for ((executor, number), name) in std::mem::take(&mut self.tracks) {
            for (kind, name) in [("process", "executor".into()), ("thread", name)] {
                let name = quoted(name);
                let fields = format!(r#""ph":"M","name":"{kind}_name","args":{{"name":{name}}}"#);
                self.event((executor, number), self.start, &fields)?;
            }
        }
        writeln!(self.out, "\n]}}")?;
        self.out.flush()
    }

    fn slice(&mut self, track: (u64, i64), slice: &Slice, end: Instant) -> io::Result<()> {
        let (name, detail) = match &slice.activity {
            Activity::Poll(subject) => {
                let name = match (&subject.name, subject.task) {
                    (Some(name), _) => name.to_string(),
                    (None, None) => "block_on".into(),
                    (None, Some(_)) => site(subject.location),
                };
                (
                    name,
                    format!(
                        "{} from {}",
                        TaskLabel(subject.task, None),
                        subject.location
                    ),
                )
            }
            Activity::InPlace(location) => ("block_in_place".into(), location.to_string()),
            Activity::Waiting | Activity::Between => ("waiting".into(), String::new()),
        };
        let (name, detail, length) = (quoted(name), quoted(detail), micros(end - slice.start));
        let fields = format!(r#""ph":"X","name":{name},"dur":{length},"args":{{"what":{detail}}}"#);
        self.event(track, slice.start, &fields)
    }

    fn event(&mut self, (pid, tid): (u64, i64), time: Instant, fields: &str) -> io::Result<()> {
        let time = micros(time - self.start);
        write!(
            self.out,
            ",\n{{{fields},\"pid\":{pid},\"tid\":{tid},\"ts\":{time}}}"
        )
    }
}

fn micros(time: Duration) -> String {
    format!("{}.{:03}", time.as_micros(), time.subsec_nanos() % 1000)
}
